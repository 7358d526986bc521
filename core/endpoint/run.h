// SPDX-License-Identifier: GPL-2.0
// What lasts for one run of a QP: the time, a budget, held regions, the open train and unpublished completions.
#pragma once

#include "core/endpoint/completion_batch.h"
#include "core/memory/memory_access.h"
#include "core/wire/train_reader.h"
#include "core/wire/train_writer.h"

namespace softhca {

// A packet's ICRC as it stood before its data and after, by which it can be told later whether the memory has changed.
struct Seal {
    u32 before, after;
};

struct Sealing {
    enum class Use : bool { kRecord, kVerify };

    Seal* seal = nullptr;
    Use use = Use::kRecord;
};

// What a packet carries: `bytes` from our own memory, and then `length` bytes of a buffer.
struct Payload {
    std::span<const u8> bytes;
    Buffer buffer{};
    u32 offset = 0;
    u32 length = 0;
    Sealing sealing{};  // For those of the buffer.
};

enum class [[nodiscard]] Sent : u8{
    kYes,
    kLater,       // The network has no room.
    kAbsent,      // A page of the buffer is on its way.
    kUnreadable,  // The buffer's key does not open it.
    kChanged,     // The data does not match its seal.
};

class Run : Immovable {
public:
    // A packet costs about this much work, whatever it carries.
    static constexpr u32 kLeastCharge = 512;

    Run(Endpoint& endpoint, const hca_run& given);

    // Asking when the budget is spent has the QP run again.
    [[nodiscard]] bool may_work()
    {
        cut_short_ |= budget_ == 0;
        return budget_ != 0;
    }
    void charge(u32 bytes = 0) { budget_ -= min(budget_, max(bytes, kLeastCharge)); }
    // A packet that waits for a page is free, or trying it could take the budget of every run until the page came.
    void charge(u32 bytes, Sent sent)
    {
        if (sent != Sent::kAbsent)
            charge(bytes);
    }
    // Whether a packet of this size would be the last that the budget covers.
    bool is_spent_by(u32 bytes) const { return budget_ <= max(bytes, kLeastCharge); }
    bool cut_short() const { return cut_short_; }
    void run_again() { cut_short_ = true; }

    // Arrivals have a budget of their own, which the packets that were held back share.
    bool may_receive() const { return receive_budget_ != 0; }
    void charge_received(u32 bytes, u32 packets = 1)
    {
        receive_budget_ -= min(receive_budget_, max(bytes, packets * kLeastCharge));
    }

    // Something must wait for another QP's run to let go of a region. This QP runs again shortly.
    void wait_for_holds() { waits_for_holds_ = true; }
    // Whether work is waiting for something that will not wake the QP.
    bool blocked() const { return waits_for_holds_ || writer.stalled() || memory.starved(); }

    // Whether a request may still stay parked for this fault, and whether it has had to give up.
    bool is_parked(const PageFault& fault) const { return fault.pending() && now < fault.since() + ep.page_patience(); }
    bool is_overdue(const PageFault& fault) const { return fault.pending() && !is_parked(fault); }
    // While a page that the QP is to write is on its way, it leaves its arrivals in the inbox.
    bool arrivals_parked() const { return is_parked(ep.paging.writing); }
    // The packet that is being received has had no effect. It goes back to the inbox, with the rest of its arrival.
    void put_back() { puts_back_ = true; }
    bool puts_back() const { return puts_back_; }

    Sent send(const Packet& packet, const Payload& payload = {});

    // If the packet just sent was a middle one, sends up to `most` more like it, with a buffer's data from `offset` on.
    // They leave budget for one packet more, and `sealed` hears of each. Returns how many it sent.
    template <typename Sealed>
    u32 send_middles(const Buffer& buffer, u32 offset, u32 most, Sealed sealed)
    {
        const u32 mtu = ep.mtu();
        const u32 each = max(mtu, kLeastCharge);
        most = min(min(most, writer.room_for_more()), (max(budget_, 1) - 1) / each);
        if (most == 0 || faulty || memory.lacks_page(buffer, offset, (most + 1) * mtu))
            return 0;
        u32 sent = 0, left = 0, crc_before = 0;
        (void)memory.for_each_piece(buffer, offset, most * mtu, [&](std::span<const u8> piece) {
            for (u32 bytes; !piece.empty(); piece = piece.subspan(bytes)) {
                if (left == 0) {
                    writer.open_next();
                    crc_before = writer.crc();
                    left = mtu;
                }
                bytes = min<size_t>(left, piece.size());
                writer.append(piece.data(), bytes);
                if ((left -= bytes) == 0) {
                    sealed(sent++, Seal{crc_before, writer.crc()});
                    writer.close();
                }
            }
        });
        budget_ -= sent * each;
        return sent;
    }

    void count(hca_counter counter, u64 amount = 1) const { counters.add(counter, amount); }
    void trace_retry(const char* cause, u32 psn) const
    {
        if (tracing) [[unlikely]]
            env_trace_retry(ep.owner, cause, psn);
    }
    // Rules do not see TID's negotiation, whose packets come when they will and would make them unrepeatable.
    bool rules_see(const Packet& packet) const { return faulty && !ep.is_negotiation(packet); }
    // Counts a fault that is about to be acted on.
    Fault injected(Fault fault) const
    {
        count(hca_injected_faults, fault ? 1 : 0);
        return fault;
    }
    // Makes sure that a receive is held. A corrupt ring fails the QP.
    [[nodiscard]] bool take_receive();

    TrainReader::Bounce& bounce() { return scratch_.bounce; }

    Endpoint& ep;
    const Instant now;
    const bool tracing;
    const bool would_overtake;  // See struct hca_run.
    const bool faulty;          // Whether the device has fault rules.
    const Counters counters;

private:
    struct Scratch {
        TrainReader::Bounce bounce;
        CompletionBatch::Items completions;
    };
    static_assert(sizeof(Scratch) <= HCA_SCRATCH_BYTES);

    Sent build(const Packet& packet, const Payload& payload);
    bool matches(const Seal& seal, u32 bytes);
    Sent send_with_fault(const Packet& packet, const Payload& payload, Fault fault);

    Scratch& scratch_;
    u32 budget_;
    u32 receive_budget_;
    bool cut_short_ = false;
    bool waits_for_holds_ = false;
    bool puts_back_ = false;

public:
    VectorUnit vector;
    MemoryAccess memory;
    TrainWriter writer;
    CompletionBatch completions;
};

}  // namespace softhca
