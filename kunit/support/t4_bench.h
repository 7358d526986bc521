// SPDX-License-Identifier: GPL-2.0
// T4's host half with no device: a case posts requests, and writes by hand the CQEs that a card might.
#pragma once

#include <initializer_list>

#include "hw/t4/host_cq.h"
#include "kunit/support/cases.h"

namespace softhca::t4 {

constexpr u32 kDepth = 4;

struct BenchQp final : Supervisor {
    BenchQp(u32 qpn, HostSrq* srq) : sends(qpn, send_ring, *this), receives(qpn, receive_ring, srq, *this) {}

    void fail_qp() override { failed = true; }

    Errno post(u64 wr_id, u8 operation, bool signalled, u32 length = 0)
    {
        const Sge sge{.length = length};
        return sends.post({{.wr_id = wr_id, .operation = operation}, &sge, 1}, signalled);
    }

    Cqe sent(u32 index, abi::Error error = abi::kNoError) const
    {
        return {.qpn = sends.qpn(), .from_send_queue = true, .outcome = {error}, .index = index};
    }
    Cqe responded() const { return {.qpn = sends.qpn(), .opcode = abi::kReadResponse}; }
    Cqe received(u32 msn, u32 srq_entry = 0) const
    {
        return {.qpn = sends.qpn(), .opcode = abi::kSend, .length = 10 * msn, .msn = msn, .srq_entry = srq_entry};
    }

    WorkRing send_ring, receive_ring;
    HostSendQueue sends;
    HostReceiveQueue receives;
    bool failed = false;
};

// Two QPs with receive queues of their own and two on an SRQ, all on one CQ.
class Bench : public Allocated {
public:
    explicit Bench(void* running) : test(running) {}

    Errno set_up(u32 cqe_bytes)
    {
        TRY(take(ring_, CqeRing::create(nullptr, 16, cqe_bytes)));
        TRY(take(srq_ring, WorkRing::create(nullptr, kDepth, abi::kReceiveSlots)));
        TRY(cq.allocate());
        TRY(srq.allocate());
        for (BenchQp* each : {&qp, &other, &sharer, &other_sharer}) {
            TRY(take(each->send_ring, WorkRing::create(nullptr, kDepth, abi::kSendSlots)));
            TRY(take(each->receive_ring, WorkRing::create(nullptr, kDepth, abi::kReceiveSlots)));
            TRY(each->sends.allocate());
            TRY(each->receives.allocate());
            cq.attach(each->sends);
            cq.attach(each->receives);
        }
        return Errno::kOk;
    }

    void post(BenchQp& to, u64 wr_id, u8 operation = HCA_WRITE, bool signalled = true, u32 length = 0) const
    {
        EXPECT(to.post(wr_id, operation, signalled, length) == Errno::kOk);
    }
    void receive(BenchQp& to, u64 wr_id) const { EXPECT(to.receives.post({wr_id}) == Errno::kOk); }
    void write(const Cqe& cqe) { EXPECT(ring_.produce(cqe)); }

    // Whether a poll yields just these wr_ids. The completions stay in `wcs`.
    bool yields(std::initializer_list<u64> wr_ids)
    {
        bool same = cq.poll(wcs) == wr_ids.size();
        for (size_t i = 0; same && i < wr_ids.size(); ++i)
            same = wcs[i].wr_id == wr_ids.begin()[i];
        return same;
    }

    void* const test;

private:
    template <typename T>
    static Errno take(T& into, Result<T> made)
    {
        into = made.take();
        return made.error();
    }

    CqeRing ring_;
    SpinLock srq_lock_{ENV_LOCK_SRQ};

public:
    HostCq cq{ring_};
    WorkRing srq_ring;
    HostSrq srq{srq_ring, srq_lock_};
    BenchQp qp{20, nullptr}, other{84, nullptr}, sharer{21, &srq}, other_sharer{22, &srq};
    std::array<hca_wc, 16> wcs{};
};

}  // namespace softhca::t4
