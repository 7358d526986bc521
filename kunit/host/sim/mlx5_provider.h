// SPDX-License-Identifier: GPL-2.0
// Plays a process that uses the mlx5 provider. Its layouts are the system's, and not the ones that it is used to check.
#pragma once

#include <infiniband/mlx5dv.h>
#include <rdma/mlx5-abi.h>

#include "kunit/host/sim/pair.h"

namespace sim::mlx5 {

class Provider;

// A ring and its doorbell record, in the process's own memory.
struct Buffer {
    Buffer(World& world, size_t size);

    u64 address() const { return reinterpret_cast<u64>(bytes.data()); }
    u64 record_address() const { return reinterpret_cast<u64>(record.data()); }

    std::span<u8> bytes;
    std::span<__be32> record;
};

struct OwnCq : Pinned {
    struct Options {
        u32 slots = 512, slot_bytes = 64, flags = 0;
    };

    OwnCq(Provider& owner, Options options);

    std::vector<mlx5_cqe64> poll();
    void arm(bool solicited_only = false);
    int resize(u32 slots);

    Provider& provider;
    Options shape;
    Buffer buffer;
    Cq* cq;
    u32 number, consumed = 0;

private:
    mlx5_cqe64& slot(const Buffer& in, u32 slots, u32 count) const;
    Buffer invalid_slots(u32 slots) const;
};

hca_status status_of(const mlx5_cqe64& cqe);

struct OwnSrq : Pinned {
    static constexpr u32 kEntries = 64, kStride = 64;

    // With a `cq`, it is for XRC.
    explicit OwnSrq(Provider& owner, OwnCq* cq = nullptr, u64 domain = 0);

    // Each returns or takes a WQE's index.
    u32 receive(const Sges& sges);
    void release(u32 index);
    u32 number() const { return hca_srq_number(srq->handle); }

    Buffer buffer;
    Srq* srq;

private:
    mlx5_wqe_srq_next_seg& link(u32 index) const;
    u32 head_ = 0, tail_ = kEntries - 1, posted_ = 0;
};

struct OwnQp : Pinned {
    static constexpr u32 kReceiveShift = 6;

    OwnQp(Provider& owner, OwnCq& send_cq, OwnCq& recv_cq, const QpOptions& options = {});

    // `prefix` goes inline, ahead of the SGEs. A datagram's handle is the last byte of its IPv4 destination.
    Bytes encode(const Request& request, const Bytes& prefix = {}) const;
    // These fill in the counter, which they return, and update the record. Only the second stores to the UAR.
    u16 place(Bytes wqe);
    u16 post(const Request& request, const Bytes& prefix = {});
    void ring() const;
    void receive(const Sges& sges);

    Provider& provider;
    const u32 receives, blocks;
    Buffer buffer;
    Qp* qp;
    u16 next_block = 0, next_receive = 0;
};

class Provider : Pinned {
public:
    static constexpr u32 kUserIndex = 0x12'3456;

    explicit Provider(Host& owner);

    Region& expose(size_t bytes, u32 access = kAllAccess);
    // As a trap does, or if `mapped` as a store to the page does.
    void store(u32 offset, u32 first, u32 second);

    Host& host;
    Call opening;
    Process& process;
    Pd& pd;
    std::span<u8> uar;
    bool mapped = false;
};

}  // namespace sim::mlx5
