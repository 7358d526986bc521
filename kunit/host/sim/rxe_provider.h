// SPDX-License-Identifier: GPL-2.0
// Plays a process that uses the rxe provider. Its layouts are the system's, and not the ones that it is used to check.
#pragma once

#include <linux/stddef.h>
#include <netinet/in.h>

// Older headers spell a flexible array in a way that takes up a byte in C++.
#undef __DECLARE_FLEX_ARRAY
#define __DECLARE_FLEX_ARRAY(type, name) type name[0]  // NOLINT
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "kunit/host/sim/pair.h"

namespace sim::rxe {

// One mapped ring, seen from the process.
class MappedRing {
public:
    MappedRing() = default;
    MappedRing(Process& process, const mminfo& mapping);

    rxe_queue_buf& header() const { return *reinterpret_cast<rxe_queue_buf*>(bytes.data()); }
    u32 waiting() const { return (header().producer_index - header().consumer_index) & mask_; }
    bool full() const { return waiting() == mask_; }

    // The slot at the producer's index, cleared. The index moves on, so fill the slot before the device runs.
    std::span<u8> produce() const;
    std::span<u8> consume() const;

    std::span<u8> bytes;

private:
    std::span<u8> advance(__u32& index) const;

    // Read once, so that a test may overwrite the whole ring.
    u32 mask_ = 0, stride_ = 0;
};

struct UserCq {
    UserCq(Process& owner, u32 entries);

    std::vector<ib_uverbs_wc> poll(u32 most = ~0U) const;
    int resize(u32 entries);

    Process& process;
    Cq* cq;
    MappedRing ring;
};

// An open device with a PD, two CQs and one QP.
struct UserEnd {
    explicit UserEnd(Host& owner, QpOptions options = {}, u32 cq_entries = 256, u32 srq_entries = 0);

    Region& expose(size_t bytes, u32 access = kAllAccess);
    // These write a slot as ibv_post_send() and ibv_post_recv() do, and return it for further changes.
    rxe_send_wqe& post(u32 opcode, const Sges& sges, u64 wr_id = 0, u32 flags = HCA_SIGNALLED) const;
    rxe_recv_wqe& receive(const Sges& sges, u64 wr_id = 0) const;
    // Rings the doorbell, lets the world settle and polls the send CQ.
    std::vector<ib_uverbs_wc> run() const;
    int resize_srq(u32 max_wr);

    Host& host;
    Call call;
    Process& process;
    Pd& pd;
    UserCq send_cq, recv_cq;
    Srq* srq = nullptr;
    Qp* qp = nullptr;
    MappedRing sends, receives;  // `receives` is the SRQ's, if there is one.
};

}  // namespace sim::rxe
