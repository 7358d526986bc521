// SPDX-License-Identifier: GPL-2.0
// The RC requester, which turns requests into packets.
#pragma once

#include "core/roce/features/tid_rdma.h"
#include "core/roce/rc/in_flight.h"

namespace softhca::roce::rc {

class Requester : Immovable {
public:
    Requester(const QpParts& qp, Connection& connection, Path& path, Retries& retries, const Negotiation& negotiation,
              TidSlot& tid, InFlight& flight)
        : qp_(qp.state), sends_(qp.sends), memory_(qp.memory), timers_(qp.timers), budget_(qp.budget),
          monitor_(qp.monitor), connection_(connection), path_(path), retries_(retries), negotiation_(negotiation),
          tid_(tid), flight_(flight)
    {
    }

    // Sends from `flight.next` on, as far as the window, the peer's credits and the run's budget allow. The run has
    // fetched what was posted.
    void transmit();
    // Sends one request packet again, with no AckReq. So a READ that has been executed after all is not answered twice.
    [[nodiscard]] bool repair(Psn psn);
    // The requests that have started have taken no PSN and moved no data. They begin again, as ordinary ones.
    void take_over_started();

private:
    u32 room() const;
    u32 allowance(u32 packets);
    bool start_next();
    bool has_credit();
    bool send_data(SendEntry& entry);
    void send_middles(const SendEntry& entry, u32 most);
    bool send_rd_atomic(SendEntry& entry);
    bool ask_for(SendEntry& entry, Psn psn, Psn end, AckRequest ack_request);
    u32 read_request_packets(u32 parts) const;
    void advance_to(Psn end, AckRequest ack_request);

    const QpState& qp_;
    Sends& sends_;
    MemoryAccess& memory_;
    const Timers& timers_;
    Budget& budget_;
    const Monitor& monitor_;
    Connection& connection_;
    Path& path_;
    Retries& retries_;
    const Negotiation& negotiation_;
    TidSlot& tid_;
    InFlight& flight_;

    u32 span_ = 0;
    bool has_timed_ = false;  // One packet in a run is enough.
};

}  // namespace softhca::roce::rc
