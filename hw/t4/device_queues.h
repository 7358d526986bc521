// SPDX-License-Identifier: GPL-2.0
// The device half of an RC QP's queues, which is the same whoever the host is, and how queues are made.
#pragma once

#include "hw/t4/completion_queue.h"

namespace softhca::t4 {

struct QpRings {
    static Result<QpRings> create(env_context* mapper, const QpSpec& spec);

    WorkRing send;
    WorkRing receive;  // Empty with an SRQ.
};

// A flush shows in one of two ways. The device can write a CQE for each request, or it can write none and leave the
// host to flush from its own records, as the card does.
class DeviceQueues : public WorkQueues {
public:
    DeviceQueues(const QpSpec& spec, QpRings rings, CqPair<DeviceCq> cqs, Poster poster);

    Fetched fetch_send(SendRequest& request, SendPayload payload) override;
    Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) override;
    u32 receives_posted() override { return receives_.requests(); }
    Published complete_send(const Completion& completion) override;
    Published complete_receive(const Completion& completion) override;
    void reset() override;

protected:
    // What the device returned without a CQE, for the host to flush.
    struct Withheld {
        u32 sends = 0;
        u32 srq_entry = 0;
    };

    const QpRings& rings() const { return rings_; }
    DoorbellReader& sends() { return sends_; }
    DoorbellReader& receives() { return receives_; }
    bool has_srq() const { return has_srq_; }
    u32 next_msn() const { return next_msn_; }
    Withheld take_withheld() { return std::exchange(withheld_, {}); }

    // Once a ring cannot be walked, only the host knows what is posted. Any context.
    void lose_track() { lost_track_.store(true); }
    bool lost_track() const { return lost_track_.load(std::memory_order_relaxed); }

private:
    Fetched take(DoorbellReader& reader, Wqe& wqe);
    bool left_to_host(const Completion& completion) const;

    QpRings rings_;
    DoorbellReader sends_{rings_.send};
    DoorbellReader receives_{rings_.receive};
    CqPair<DeviceCq> cqs_;
    bool has_srq_;
    Poster poster_;
    std::atomic<bool> lost_track_ = false;
    u32 next_msn_ = kFirstMsn;
    Withheld withheld_;
};

Result<QpHalves> create_process_queues(env_context* mapper, u64 doorbell_key, const QpSpec& spec);
Result<QpHalves> create_kernel_queues(const QpSpec& spec);
Result<SrqHalves> create_process_srq(env_context* mapper, u64 doorbell_key, SrqSpec& spec);
Result<SrqHalves> create_kernel_srq(SrqSpec& spec);
// Null unless it is a kernel consumer's SRQ.
HostSrq* host_half(SharedReceiveRing& srq);

}  // namespace softhca::t4
