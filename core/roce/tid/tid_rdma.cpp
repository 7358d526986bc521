// SPDX-License-Identifier: GPL-2.0
// One connection's TID RDMA: an initiator for its own requests, and a target for its peer's.
#include "core/roce/tid/initiator.h"
#include "core/roce/tid/target.h"

namespace softhca::roce {
namespace {

class BothEnds final : public TidRdma {
public:
    explicit BothEnds(const Parts& parts) : monitor_(parts.qp.monitor), initiator_(parts), target_(parts) {}

    Start start(const SendEntry& entry, std::optional<Psn> psn) override { return initiator_.start(entry, psn); }
    bool busy() const override { return initiator_.busy(); }

    void receive(const Packet& packet, bool in_sequence) override
    {
        tid::Message message{packet};
        message.in_sequence = in_sequence;
        if (!message.parse())
            return monitor_.count(hca_rx_drop_malformed);
        message.from_target() ? initiator_.receive(message) : target_.receive(message);
    }

    bool refused(const selective::Start& start) override
    {
        return initiator_.refused(std::bit_cast<tid::wire::Header>(start));
    }

    void respond() override { target_.transmit(); }
    void request() override { initiator_.transmit(); }
    u32 packets_in_flight() const override { return initiator_.packets_in_flight() + target_.packets_in_flight(); }
    void report(struct hca_qp_report& report) const override { initiator_.report(report); }

private:
    const Monitor& monitor_;
    tid::Initiator initiator_;
    tid::Target target_;
};

}  // namespace

void TidRdma::turn_away(const Parts& parts, const Packet& packet)
{
    tid::Message message{packet};
    if (!message.parse())
        parts.qp.monitor.count(hca_rx_drop_malformed);
    else if (message.from_target())
        parts.qp.monitor.count(hca_rx_drop_unexpected);
    else
        parts.negotiation.refuse(packet);
}

Owned<TidRdma> TidRdma::make(const Parts& parts)
{
    return softhca::make<BothEnds, Sleep::kForbidden>(parts).take();
}

}  // namespace softhca::roce
