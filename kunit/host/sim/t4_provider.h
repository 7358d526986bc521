// SPDX-License-Identifier: GPL-2.0
// A process's side of the T4 format, kept raw: it maps what the cxgb4 provider maps, and hides nothing that it finds.
#pragma once

#include "hw/t4/work_ring.h"
#include "kunit/host/sim/pair.h"

namespace sim::t4 {

namespace abi = softhca::t4::abi;
using softhca::t4::Wqe;

Wqe wqe_for(const Request& request);
Wqe receive_wqe(const Sges& sges);

struct MappedQueue {
    // Copies a WQE in, under the next index, and returns how many slots it took.
    u32 put(Wqe wqe);
    abi::Status& status() const { return *reinterpret_cast<abi::Status*>(&ring[size_t{slots} * abi::kSlotBytes]); }

    std::span<u8> ring;
    u32 entries = 0, slots = 0;
    u32 index = 0, slot = 0;
};

struct RawCqe : abi::Cqe {
    u32 qpn() const { return header >> abi::kQpnShift; }
    u32 error() const { return header >> abi::kErrorShift & abi::kErrorMask; }
    u32 opcode() const { return header & abi::kOpcodeMask; }
    bool from_send_queue() const { return (header & abi::kFromSendQueue) != 0; }
};

struct MappedCq {
    std::vector<RawCqe> poll();
    void store_arm_word(u32 word) const { std::memcpy(&arm_page[abi::kArmOffset], &word, sizeof(word)); }
    abi::Status& status() const { return *reinterpret_cast<abi::Status*>(&ring[size_t{entries} * cqe_bytes]); }

    Cq& cq;
    std::span<u8> ring, arm_page;
    u32 entries, cqe_bytes;
    u32 index = 0;
    bool generation = true;
};

struct MappedSrq {
    void receive(const Sges& sges);

    Srq& srq;
    MappedQueue queue;
    abi::SrqReply reply;
};

struct MappedQp {
    // These return what the doorbell's system call does.
    int post(const Wqe& wqe) { return ring_sends(sends.put(wqe)); }
    int post(const Request& request) { return post(wqe_for(request)); }
    int receive(const Sges& sges) { return ring_receives(receives.put(receive_wqe(sges))); }
    int ring_sends(u32 slots) const { return qp.modify({.sq_psn = slots}, HCA_ATTR_SQ_PSN); }
    int ring_receives(u32 slots) const { return qp.modify({.rq_psn = slots}, HCA_ATTR_RQ_PSN); }

    Qp& qp;
    MappedQueue sends, receives;
};

class Provider {
public:
    explicit Provider(Host& owner);

    MappedCq create_cq(u32 entries, u32 cqe_bytes = abi::kLongCqeBytes);
    MappedSrq create_srq(u32 max_wr);
    MappedQp create_qp(MappedCq& send_cq, MappedCq& recv_cq, const QpOptions& options = {});
    Region& expose(size_t bytes);

    Host& host;
    Call opening;
    Process& process;
    Pd& pd;
};

}  // namespace sim::t4
