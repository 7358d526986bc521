// SPDX-License-Identifier: GPL-2.0
// One QP's way to the network: it builds packets into trains, and takes the trains that have arrived.
#pragma once

#include "core/qp/transport.h"
#include "core/roce/wire/train_reader.h"
#include "core/roce/wire/train_writer.h"

namespace softhca::roce {

// A packet's running ICRC before its data and after it. They show later whether that memory has changed.
struct DataCrc {
    u32 before, after;
};

struct CrcUse {
    enum Purpose : bool { kRecord, kVerify };

    DataCrc* crc = nullptr;
    Purpose purpose = kRecord;
};

enum class [[nodiscard]] Sent : u8{
    kYes,
    kLater,       // The network has no room.
    kAbsent,      // A page of the buffer is on its way.
    kUnreadable,  // The buffer's key does not open it.
    kChanged,     // The data does not match the CRC that was recorded.
};

class Port : Immovable {
public:
    // Opens the port for one run. All its other calls need that.
    class Session : Immovable {
    public:
        Session(Port& port, const hca_run& conditions, Transport::Scratch& scratch);
        ~Session();

    private:
        friend class Port;
        friend class Incoming;

        Port& port_;
        VectorUnit vector_;
        TrainWriter writer_;
        TrainReader::Bounce& bounce_;
        const bool would_overtake_;
        bool puts_back_ = false;
    };

    Port(const QpParts& qp, bool batching)
        : qp_(qp.state), memory_(qp.memory), budget_(qp.budget), monitor_(qp.monitor), batching_(batching)
    {
    }

    // Whether a train may have more than one packet.
    bool batching() const { return batching_; }

    // ---- Sending ----

    // Sends what has been built, and addresses what follows. `av` must stay as it is until the next flush().
    void aim(const hca_av& av, u16 source_port) { session_->writer_.aim(av, source_port); }
    void flush() { session_->writer_.flush(); }

    // This is free, as acknowledgements are.
    Sent send(const Packet& packet, const Payload& payload = {}, CrcUse use = {});
    // This is paid for from the run's budget.
    Sent send_data(const Packet& packet, const Payload& payload, CrcUse use = {})
    {
        const Sent sent = send(packet, payload, use);
        // Otherwise trying a packet that waits for a page could take the budget of every run until the page came.
        if (sent != Sent::kAbsent)
            budget_.charge(payload.bytes.size() + payload.length);
        return sent;
    }

    // If the packet just sent was a middle one, sends up to `most` more like it, each with the next `mtu` bytes of a
    // buffer. They leave budget for one packet more, and `record` hears of each. Returns how many it sent.
    template <typename Record>
    u32 send_middles(const Buffer& buffer, u32 offset, u32 mtu, u32 most, Record record)
    {
        TrainWriter& writer = session_->writer_;
        most = min(min(most, writer.room_for_more()), budget_.covers(mtu));
        if (most == 0 || monitor_.has_fault_rules() || memory_.lacks_page(buffer, offset, (most + 1) * mtu))
            return 0;
        u32 sent = 0, left = 0, crc_before = 0;
        (void)memory_.for_each_piece(buffer, offset, most * mtu, [&](std::span<const u8> piece) {
            for (u32 bytes; !piece.empty(); piece = piece.subspan(bytes)) {
                if (left == 0) {
                    writer.open_next();
                    crc_before = writer.crc();
                    left = mtu;
                }
                bytes = min<size_t>(left, piece.size());
                writer.append(piece.data(), bytes);
                if ((left -= bytes) == 0) {
                    record(sent++, DataCrc{crc_before, writer.crc()});
                    writer.close();
                }
            }
        });
        budget_.charge(mtu, sent);
        return sent;
    }

    // Whether the network has had no room for a packet in this run.
    bool stalled() const { return session_->writer_.stalled(); }
    // See struct hca_run.
    bool would_overtake() const { return session_->would_overtake_; }
    // See env_queued_bytes().
    u32 queued_bytes() const { return env_queued_bytes(qp_.owner()); }
    // Too large for a kernel stack, and free once arrivals have been read.
    std::span<u8> spare_bytes() const { return session_->bounce_; }

    // ---- Receiving ----

    bool next_arrival(hca_arrival& arrival)
    {
        return budget_.may_receive() && !session_->puts_back_ && env_receive(qp_.owner(), &arrival);
    }
    // The packet that is being received has had no effect. It goes back to the inbox, with the rest of its arrival.
    void put_back() { session_->puts_back_ = true; }

    // A connected QP sends and takes the management datagrams that negotiate its extensions, in QP1's place.
    bool is_negotiation(const Packet& packet) const
    {
        return (packet.opcode & kServiceMask) == kDatagram && packet.qpn == kGsiQpn && qp_.type().connected();
    }

private:
    friend class Incoming;

    // Fault rules do not see the negotiation, whose packets come when they will and would make them unrepeatable.
    Fault inject(Site site, const Packet& packet) const
    {
        return monitor_.has_fault_rules() && !is_negotiation(packet) ? monitor_.inject(site, packet.opcode) : Fault{};
    }
    Sent build(const Packet& packet, const Payload& payload, CrcUse use);
    bool matches(const DataCrc& recorded, u32 bytes);
    Sent send_with_fault(const Packet& packet, const Payload& payload, CrcUse use, Fault fault);

    QpState& qp_;
    MemoryAccess& memory_;
    Budget& budget_;
    const Monitor& monitor_;
    Session* session_ = nullptr;
    const bool batching_;
    bool resumes_arrival_ = false;  // The next was put back, and has been counted.
    u16 next_ip_id_ = 0;
    IcrcSeeds outgoing_seeds_, incoming_seeds_;
};

}  // namespace softhca::roce
