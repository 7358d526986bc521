// SPDX-License-Identifier: GPL-2.0
// The queues of a kernel consumer's RC QP: the device half, with our own host half at the rings' other end.
#include "hw/t4/device_queues.h"
#include "hw/t4/shared_receives.h"

namespace softhca::t4 {
namespace {

class KernelQueues final : public DeviceQueues, private Supervisor {
public:
    KernelQueues(const QpSpec& spec, QpRings qp_rings)
        : DeviceQueues(spec, std::move(qp_rings)), signal_all_(spec.signal_all),
          host_sends_(spec.qpn, rings().send, *this),
          host_receives_(spec.qpn, rings().receive, spec.srq != nullptr ? &host_half(*spec.srq) : nullptr, *this)
    {
        under_lock(send_cq(), [&](HostCq& cq) { cq.attach(host_sends_); });
        under_lock(receive_cq(), [&](HostCq& cq) { cq.attach(host_receives_); });
    }

    ~KernelQueues() override
    {
        under_lock(send_cq(), [&](HostCq& cq) { cq.detach(host_sends_); });
        under_lock(receive_cq(), [&](HostCq& cq) { cq.detach(host_receives_); });
    }

    Errno allocate()
    {
        TRY(host_sends_.allocate());
        return host_receives_.allocate();
    }

    Errno post_send(const hca_send_wr& wr) override { return host_sends_.post(wr, signal_all_); }
    Errno post_receive(const hca_recv_wr& wr) override { return host_receives_.post(wr); }
    void sends_posted() override { sends().ring_doorbell(host_sends_.take_filled_slots()); }
    void receives_posted() override { receives().ring_doorbell(host_receives_.take_filled_slots()); }

    Published complete_receive(const Completion& completion) override
    {
        const Published published = DeviceQueues::complete_receive(completion);
        // Its CQE would have freed the entry, and the SRQ's other QPs would soon be waiting for that.
        if (published == Published::kOverflow && srq() != nullptr)
            host_half(*srq()).retire(completion.cookie);
        return published;
    }

    // The host flushes only as far as the device has fetched. A later post takes the same road in a later call, which
    // is how it gets its drain completion.
    void flushed() override
    {
        const Withheld withheld = take_withheld();
        flush(send_cq(), [&](SoftwareCq& out) { host_sends_.flush(sends().cursor().index, withheld.sends, out); });
        flush(receive_cq(),
              [&](SoftwareCq& out) { host_receives_.flush(receives().cursor().index, withheld.srq_entry, out); });
    }

    // What has completed stays on the CQs.
    void reset() override
    {
        DeviceQueues::reset();
        under_lock(send_cq(), [&](HostCq& cq) {
            cq.absorb();
            Guard guard{post_lock()};
            host_sends_.restart(sends().cursor());
        });
        under_lock(receive_cq(), [&](HostCq& cq) {
            cq.absorb();
            Guard guard{post_lock()};
            host_receives_.restart(receives().cursor(), next_msn());
        });
    }

private:
    void fail_qp() override { declare_corrupt(); }

    template <typename Action>
    static void under_lock(DeviceCq& device_cq, Action action)
    {
        auto& cq = static_cast<KernelCq&>(device_cq);
        Guard guard{cq.lock()};
        action(cq.host());
        cq.check_overflow();
    }

    template <typename Action>
    static void flush(DeviceCq& device_cq, Action add_entries)
    {
        under_lock(device_cq, [&](HostCq& cq) {
            SoftwareCq& out = cq.absorb();
            const u32 before = out.size();
            if (device_cq.overflowed())
                out.close();
            add_entries(out);
            if (out.size() != before)
                device_cq.announce(true);
        });
    }

    bool signal_all_;
    HostSendQueue host_sends_;
    HostReceiveQueue host_receives_;
};

}  // namespace

Result<Owned<WorkQueues>> create_kernel_queues(const QpSpec& spec, QpRings rings)
{
    auto queues = make<KernelQueues>(spec, std::move(rings));
    if (!queues)
        return Errno::kNoMemory;
    TRY(queues->allocate());
    return queues;
}

}  // namespace softhca::t4
