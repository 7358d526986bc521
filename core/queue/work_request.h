// SPDX-License-Identifier: GPL-2.0
// Requests and completions in the one form that the protocol knows, whatever ring they came from.
#pragma once

#include "core/base/types.h"

namespace softhca {

// A set of enum hca_operation.
class Operations {
public:
    template <typename... Members>
    constexpr explicit Operations(Members... members) : bits_((bit(members) | ... | 0))
    {
    }

    constexpr bool has(u32 operation) const { return operation < 64 && (bits_ & bit(operation)) != 0; }

    constexpr Operations operator|(Operations other) const
    {
        other.bits_ |= bits_;
        return other;
    }

private:
    static constexpr u64 bit(u32 operation) { return u64{1} << operation; }

    u64 bits_;
};

constexpr Operations kSends{HCA_SEND, HCA_SEND_IMM, HCA_SEND_INV};
constexpr Operations kWrites{HCA_WRITE, HCA_WRITE_IMM};
constexpr Operations kReads{HCA_READ, HCA_READ_INV};
constexpr Operations kAtomics{HCA_COMPARE_SWAP, HCA_FETCH_ADD};
// These put nothing on the wire.
constexpr Operations kLocalOperations{HCA_LOCAL_INV, HCA_BIND, HCA_FAST_REG};
// Not every ring can express this, and no kernel consumer can.
constexpr Operations kNop{HCA_NOP};
// Only a response of their own completes these, never an ACK.
constexpr Operations kAnsweredOperations = kReads | kAtomics | Operations{HCA_FLUSH, HCA_ATOMIC_WRITE};
constexpr Operations kMayBeInline = kSends | kWrites | Operations{HCA_ATOMIC_WRITE};
constexpr Operations kAllOperations = kSends | kWrites | kLocalOperations | kAnsweredOperations;

// The kernel's verbs have no request for these, so no host half encodes them.
constexpr Operations kProcessOperations{HCA_BIND, HCA_FLUSH, HCA_ATOMIC_WRITE};

// A flag that verbs and a format both have, at different bits.
struct Flag {
    u32 verbs, format;
};

constexpr u32 to_verbs(std::span<const Flag> table, u64 flags)
{
    u32 result = 0;
    for (const Flag& flag : table)
        result |= (flags & flag.format) != 0 ? flag.verbs : 0;
    return result;
}

constexpr u32 from_verbs(std::span<const Flag> table, u32 flags)
{
    u32 result = 0;
    for (const Flag& flag : table)
        result |= (flags & flag.verbs) != 0 ? flag.format : 0;
    return result;
}

constexpr hca_wc_opcode completion_opcode(u32 operation)
{
    switch (operation) {
    case HCA_WRITE:
    case HCA_WRITE_IMM:
        return HCA_WC_WRITE;
    case HCA_READ:
    case HCA_READ_INV:
        return HCA_WC_READ;
    case HCA_COMPARE_SWAP:
        return HCA_WC_COMPARE_SWAP;
    case HCA_FETCH_ADD:
        return HCA_WC_FETCH_ADD;
    case HCA_LOCAL_INV:
        return HCA_WC_LOCAL_INV;
    case HCA_BIND:
        return HCA_WC_BIND;
    case HCA_FLUSH:
        return HCA_WC_FLUSH;
    case HCA_ATOMIC_WRITE:
        return HCA_WC_ATOMIC_WRITE;
    case HCA_FAST_REG:
        return HCA_WC_FAST_REG;
    default:
        return HCA_WC_SEND;
    }
}

constexpr u64 total_length(std::span<const Sge> sges)
{
    u64 total = 0;
    for (const Sge& sge : sges)
        total += sge.length;
    return total;
}

// In place of an address handle's number: the request had the whole address, now in SendPayload::address.
constexpr u32 kAddressInRing = ~0U;

struct RingAddress {
    std::array<u64, 2> destination;  // The GID's bytes.
    u32 flow_label;
    u16 gid_index;
    u8 hop_limit;
    u8 traffic_class;

    bool operator==(const RingAddress&) const = default;
};

// Who fills a ring. Some operations are the kernel's alone, and some a process's.
enum class Poster : bool { kProcess, kKernel };

// A format fills in a zeroed one. The core checks the operation against the QP's type, and adds up the SGEs itself.
struct SendRequest {
    hca_work work;
    u32 cookie;  // The format's own, such as a ring position. It comes back in the completion.
    u32 length;  // With HCA_INLINE, how many bytes the format stored. The eight of an ATOMIC WRITE are inline.
    u16 prefix;  // Without it, how many bytes the format stored after the SGEs. They go out ahead of the SGEs' data.
    u8 sge_count;
    u8 status;  // An error here fails the request when its turn comes: the entry was malformed.
};

// Where a send request's SGEs go, or its inline data. The two overlap, and are as large as the QP's caps allow.
struct SendPayload {
    std::span<Sge> sges;
    std::span<u8> bytes;
    RingAddress* address;  // Only on a UD QP.
};

struct ReceiveRequest {
    u64 wr_id;
    u32 cookie;
    u8 sge_count;
    u8 status;
};

struct Completion {
    hca_wc wc;
    u32 cookie;
    u8 operation;    // The request's; for a receive that succeeded, the peer's.
    bool signalled;  // Set for every error, and for every receive that is to have an entry.
    bool solicited;
};

}  // namespace softhca
