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
    bool blocked() const { return waits_for_holds_ || writer.stalled(); }

    Sent send(const Packet& packet, const Payload& payload = {});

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
    const bool faulty;  // Whether the device has fault rules.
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

public:
    VectorUnit vector;
    MemoryAccess memory;
    TrainWriter writer;
    CompletionBatch completions;
};

}  // namespace softhca
