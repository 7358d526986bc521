// SPDX-License-Identifier: GPL-2.0
// The queues of a kernel consumer's RC QP: the device half, with our own host half at the rings' other end.
#include "hw/t4/device_queues.h"

namespace softhca::t4 {
namespace {

class KernelQueues final : public DeviceQueues, public QpPoster, private Supervisor {
public:
    KernelQueues(const QpSpec& spec, QpRings qp_rings, CqPair<KernelCq> cqs, HostSrq* srq)
        : DeviceQueues(spec, std::move(qp_rings), {cqs.send, cqs.receive}, Poster::kKernel), cqs_(cqs),
          signal_all_(spec.signal_all), host_sends_(spec.qpn, rings().send, *this),
          host_receives_(spec.qpn, rings().receive, srq, *this)
    {
        under_lock(*cqs_.send, [&](HostCq& cq) { cq.attach(host_sends_); });
        under_lock(*cqs_.receive, [&](HostCq& cq) { cq.attach(host_receives_); });
    }

    ~KernelQueues() override
    {
        under_lock(*cqs_.send, [&](HostCq& cq) { cq.detach(host_sends_); });
        under_lock(*cqs_.receive, [&](HostCq& cq) { cq.detach(host_receives_); });
    }

    Errno allocate()
    {
        TRY(host_sends_.allocate());
        return host_receives_.allocate();
    }

    Errno post_send(const hca_send_wr& wr) override
    {
        TRY(host_sends_.post(wr, signal_all_));
        sends().ring_doorbell(host_sends_.take_filled_slots());
        return Errno::kOk;
    }

    Errno post_receive(const hca_recv_wr& wr) override
    {
        TRY(host_receives_.post(wr));
        receives().ring_doorbell(host_receives_.take_filled_slots());
        return Errno::kOk;
    }

    // The host half flushes only as far as the device has fetched. A request that is posted later, such as the one with
    // which ib_drain_qp() waits, is fetched by a later run, and flushed by a later call.
    void flushed() override
    {
        const Withheld withheld = take_withheld();
        flush(*cqs_.send, [&](SoftwareCq& out) { host_sends_.flush(sends().cursor().index, withheld.sends, out); });
        flush(*cqs_.receive,
              [&](SoftwareCq& out) { host_receives_.flush(receives().cursor().index, withheld.srq_entry, out); });
    }

    // What has completed stays on the CQs.
    void reset() override
    {
        DeviceQueues::reset();
        under_lock(*cqs_.send, [&](HostCq&) {
            Guard guard{post_lock()};
            host_sends_.restart(sends().cursor());
        });
        under_lock(*cqs_.receive, [&](HostCq&) {
            Guard guard{post_lock()};
            host_receives_.restart(receives().cursor(), next_msn());
        });
    }

private:
    void fail_qp() override { declare_corrupt(); }

    // Each change of a queue comes after the CQEs that were written before it.
    template <typename Action>
    static void under_lock(KernelCq& cq, Action action)
    {
        Guard guard{cq.lock()};
        cq.host().absorb();
        action(cq.host());
        cq.check_overflow();
    }

    template <typename Action>
    static void flush(KernelCq& device_cq, Action add_entries)
    {
        under_lock(device_cq, [&](HostCq& cq) {
            SoftwareCq& out = cq.finished();
            const u32 before = out.size();
            if (device_cq.overflowed())
                out.close();
            add_entries(out);
            if (out.size() != before)
                device_cq.announce(Notify::kSolicited);
        });
    }

    CqPair<KernelCq> cqs_;
    bool signal_all_;
    HostSendQueue host_sends_;
    HostReceiveQueue host_receives_;
};

}  // namespace

Result<QpHalves> create_kernel_queues(const QpSpec& spec)
{
    auto cqs = spec.cqs_as<KernelCq>();
    HostSrq* srq = spec.srq != nullptr ? host_half(*spec.srq) : nullptr;
    if (!cqs || (spec.srq != nullptr && srq == nullptr))
        return Errno::kInvalid;
    auto rings = TRY_GET(QpRings::create(nullptr, spec));
    auto queues = TRY_GET(make<KernelQueues>(spec, std::move(rings), *cqs, srq));
    TRY(queues->allocate());
    return queues;
}

}  // namespace softhca::t4
