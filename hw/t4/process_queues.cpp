// SPDX-License-Identifier: GPL-2.0
// The queues of a process's QP: how the provider maps them, rings them and learns that it has to flush them.
#include "hw/t4/device_queues.h"

namespace softhca::t4 {
namespace {

class ProcessQueues final : public DeviceQueues {
public:
    ProcessQueues(const QpSpec& spec, QpRings rings, CqPair<ProcessCq> cqs)
        : DeviceQueues(spec, std::move(rings), {cqs.send, cqs.receive}, Poster::kProcess), cqs_(cqs)
    {
    }

    // No real transition sets just one PSN. The provider does, to say how many slots it has filled.
    Result<bool> intercept_modify(const hca_qp_attr& attr, u32 mask) override
    {
        const bool sending = mask == HCA_ATTR_SQ_PSN;
        if (!sending && mask != HCA_ATTR_RQ_PSN)
            return false;

        if (!(sending ? sends().ring_doorbell(attr.sq_psn) : receives().ring_doorbell(attr.rq_psn))) {
            lose_track();
            declare_corrupt();
            return Errno::kInvalid;
        }
        if (sending || failed_.load())
            env_qp_doorbell(owner());
        return true;
    }

    void flushed() override
    {
        failed_.store(true);
        if (lost_track())
            raise_error_flags();
        else if (receives().has_work())  // Its doorbell came after the last fetch, but too early to see `failed_`.
            env_qp_wake(owner());
    }

    void reset() override
    {
        DeviceQueues::reset();
        failed_.store(false);
        flags_raised_ = false;
    }

private:
    void raise_error_flags()
    {
        if (std::exchange(flags_raised_, true))
            return;

        const SharedView status = (has_srq() ? rings().send : rings().receive).status();
        status.store_release(offsetof(abi::Status, held_srq_entry), take_withheld().srq_entry);
        status.store_release<u8>(offsetof(abi::Status, failed), 1);
        for (ProcessCq* cq : {cqs_.receive, cqs_.send}) {
            Guard guard{cq->lock()};
            cq->raise_error_flag();
        }
    }

    CqPair<ProcessCq> cqs_;
    std::atomic<bool> failed_ = false;
    bool flags_raised_ = false;
};

}  // namespace

Result<QpHalves> create_process_queues(env_context* mapper, u64 doorbell_key, const QpSpec& spec)
{
    auto cqs = TRY_GET(spec.cqs_as<ProcessCq>());
    auto rings = TRY_GET(QpRings::create(mapper, spec));
    TRY(spec.call.reply(abi::QpReply{
        .send_key = rings.send.memory().mmap_offset(),
        .receive_key = rings.receive.memory().mmap_offset(),
        .send_doorbell_key = doorbell_key,
        .receive_doorbell_key = doorbell_key,
        .send_bytes = rings.send.memory().size(),
        .receive_bytes = rings.receive.memory().size(),
        .send_number = spec.qpn,
        .receive_number = kQpnEnd + spec.qpn,  // It only has to differ.
        .send_entries = rings.send.entries().size(),
        .receive_entries = rings.receive.entries().size(),
        .flags = abi::kHasWriteImmediate,
    }));
    return make<ProcessQueues>(spec, std::move(rings), cqs);
}

}  // namespace softhca::t4
