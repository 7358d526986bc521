// SPDX-License-Identifier: GPL-2.0
// What RC knows of TID RDMA, a second protocol for large READs and WRITEs. A connection has none until it uses it.
#pragma once

#include "core/roce/features/negotiation.h"
#include "core/roce/path/retries.h"
#include "core/roce/port/verdict.h"

namespace softhca::roce {

class TidRdma : public Allocated {
public:
    // The parts of the connection that it shares with RC. They outlast it.
    struct Parts {
        const QpParts& qp;
        Connection& connection;
        Path& path;
        Retries& retries;
        Negotiation& negotiation;
        const Validator& validator;
    };

    // In core/roce/tid/. Null if memory is short.
    static Owned<TidRdma> make(const Parts& parts);
    // Answers a packet of a connection that has no agreement, and so needs no memory.
    static void turn_away(const Parts& parts, const Packet& packet);
    virtual ~TidRdma() = default;

    enum class Start : u8 { kStarted, kLater, kDeclined };
    // Offers it the next request, which is large and has an agreement. Ordinary and TID requests are never in flight
    // together, which keeps them in order. So `psn`, the next for an ordinary one, is given only when none is.
    virtual Start start(const SendEntry& entry, std::optional<Psn> psn) = 0;
    // Whether it has requests under way.
    virtual bool busy() const = 0;

    // `in_sequence` says that the responder is between two messages, and expects this packet's PSN.
    virtual void receive(const Packet& packet, bool in_sequence) = 0;
    // The peer knows nothing of a packet that began so. If this returns true, the requests under way have been given
    // up with no data moved, and must begin again as ordinary ones.
    [[nodiscard]] virtual bool refused(const selective::Start& start) = 0;

    // As a target, and as an initiator.
    virtual void respond() = 0;
    virtual void request() = 0;

    virtual u32 packets_in_flight() const = 0;
    // While it is busy.
    virtual void report(struct hca_qp_report& report) const = 0;
};

// A connection's place for one.
class TidSlot : Immovable {
public:
    TidSlot(const TidRdma::Parts& parts, bool always) : parts_(parts), always_(always) {}

    TidRdma* get() const { return tid_.get(); }
    void clear() { tid_ = {}; }
    bool busy() const { return tid_ && tid_->busy(); }

    void receive(const Packet& packet, bool in_sequence)
    {
        if (!tid_ && !parts_.negotiation.peers(negotiation::kTidRdma))
            TidRdma::turn_away(parts_, packet);
        else if (TidRdma* tid = get_or_make())
            tid->receive(packet, in_sequence);
        else
            parts_.qp.monitor.count(hca_rx_drop_unexpected);
    }

    // Null for a request that is to be an ordinary one. Grants cost a round trip, and a switch between the two
    // protocols drains the pipe, so that is every request unless the device has been told otherwise.
    TidRdma* for_request(const SendEntry& entry)
    {
        constexpr u32 kLeastBytes = 256 * 1024;
        if (entry.length() < kLeastBytes || !entry.is(Operations{HCA_WRITE, HCA_READ}) || entry.request().prefix != 0 ||
            parts_.connection.xrc()) [[likely]]
            return nullptr;
        parts_.negotiation.revive();
        return always_ && parts_.negotiation.own(negotiation::kTidRdma) ? get_or_make() : nullptr;
    }

private:
    TidRdma* get_or_make()
    {
        if (!tid_)
            tid_ = TidRdma::make(parts_);
        return get();
    }

    const TidRdma::Parts parts_;
    const bool always_;
    Owned<TidRdma> tid_;
};

}  // namespace softhca::roce
