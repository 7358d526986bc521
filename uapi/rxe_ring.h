// SPDX-License-Identifier: GPL-2.0
// The rings and replies that rdma-core's rxe provider expects. Layouts only; every field is in the host's byte order.
#pragma once

#include <cstddef>
#include <cstdint>

namespace softhca::rxe::abi {

constexpr std::uint32_t kDriverId = 14;
constexpr std::uint32_t kVersion = 2;

// ---- A ring: its geometry, two indices on cache lines of their own, then a power-of-two number of slots ----

struct Geometry {
    std::uint32_t log2_stride;
    std::uint32_t index_mask;
};

constexpr std::size_t kProducerOffset = 128;
constexpr std::size_t kConsumerOffset = 256;
constexpr std::size_t kSlotsOffset = 384;

// ---- A send slot: the head, room for in-tree rxe's working state, the extent, then SGEs or inline bytes ----

struct SendHead {
    struct Transfer {
        std::uint64_t address;
        std::uint32_t rkey;
    };
    struct Atomic {
        std::uint64_t address, compare_add, swap;
        std::uint32_t rkey;
    };
    struct Datagram {
        std::uint32_t qpn, qkey, unused, ah;
    };
    struct Bind {
        std::uint64_t address, length;
        std::uint32_t region_key, window_key, new_key, access;
    };
    // Its length is the extent's.
    struct Flush {
        std::uint64_t address;
        std::uint32_t unused, rkey;
        std::uint8_t placement, selectivity;
    };
    // Our own, for kernel consumers: in-tree rxe has a kernel pointer here.
    struct FastRegistration {
        std::uint64_t address, length;
        std::uint32_t key, access;
        std::uint8_t page_shift;
    };

    std::uint64_t wr_id;
    std::uint32_t unused;
    std::uint32_t opcode;
    std::uint32_t flags;
    std::uint32_t immediate_or_key;
    union {
        Bind bind;  // First because it has no padding, so that `{}` clears every byte.
        Transfer transfer;
        Atomic atomic;
        Datagram datagram;
        Flush flush;
        FastRegistration fast_reg;
    };
};
static_assert(sizeof(SendHead) == 56 && offsetof(SendHead, opcode) == 12 && offsetof(SendHead, bind) == 24);
static_assert(offsetof(SendHead, transfer.rkey) == 32 && offsetof(SendHead, atomic.rkey) == 48);
static_assert(offsetof(SendHead, datagram.ah) == 36 && offsetof(SendHead, bind.access) == 52);
static_assert(offsetof(SendHead, flush.rkey) == 36 && offsetof(SendHead, flush.placement) == 40);

struct Extent {
    std::uint32_t length;
    std::uint32_t unused[2];
    std::uint32_t sge_count;
};
static_assert(sizeof(Extent) == 16);

constexpr std::size_t kSendExtentOffset = 184;
constexpr std::size_t kSendDataOffset = 208;

// ---- A receive slot: the head, then SGEs ----

struct ReceiveHead {
    std::uint64_t wr_id;
    std::uint64_t unused;
    Extent extent;
};
static_assert(sizeof(ReceiveHead) == 32 && offsetof(ReceiveHead, extent.sge_count) == 28);

constexpr std::size_t kReceiveDataOffset = 40;

struct Sge {
    std::uint64_t address;
    std::uint32_t length;
    std::uint32_t key;
};
static_assert(sizeof(Sge) == 16);

// ---- A completion slot. The provider copies the first 48 bytes straight into an ibv_wc ----

struct Cqe {
    std::uint64_t wr_id;
    std::uint32_t status, opcode, vendor_error, length, immediate_or_key, qpn, source_qpn, flags;
    std::uint16_t pkey_index, source_lid;
    std::uint8_t service_level, path_bits, port, unused;
    std::uint16_t vlan;  // Our own, for kernel consumers.
    std::uint16_t padding[3];
};
static_assert(sizeof(Cqe) == 56 && offsetof(Cqe, qpn) == 28 && offsetof(Cqe, service_level) == 44);
static_assert(offsetof(Cqe, vlan) == 48);

// RoCE has no service levels. Like mlx5, we use that field of a datagram's completion for the kind of packet.
constexpr std::uint8_t kPacketIpv6 = 1;
constexpr std::uint8_t kPacketIpv4 = 2;

// ---- Private requests and replies ----

// The arguments of the provider's mmap. It is also the whole reply to creating or resizing a CQ.
struct Mapping {
    std::uint64_t offset;
    std::uint32_t bytes;
    std::uint32_t unused;
};
static_assert(sizeof(Mapping) == 16);

struct CreateAhReply {
    std::uint32_t number;
    std::uint32_t unused;
};

struct CreateQpReply {
    Mapping receives, sends;
};

struct CreateSrqReply {
    Mapping ring;
    std::uint32_t number;
    std::uint32_t unused;
};

struct ResizeSrqRequest {
    std::uint64_t mapping_address;  // Where the provider wants the new ring's Mapping.
};

}  // namespace softhca::rxe::abi
