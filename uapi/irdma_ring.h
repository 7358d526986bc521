// SPDX-License-Identifier: GPL-2.0
// The rings, requests and replies that rdma-core's irdma provider expects of an E810. Layouts only. Rings are made of
// little-endian 64-bit words; requests and replies are in the host's byte order.
#pragma once

#include <cstddef>
#include <cstdint>

namespace softhca::irdma::abi {

constexpr std::uint32_t kDriverId = 9;
constexpr std::uint32_t kVersion = 5;
constexpr std::uint8_t kHardwareRevision = 2;

// Bits `high` to `low` of a word.
struct Field {
    unsigned high, low;

    constexpr std::uint64_t largest() const { return ~std::uint64_t{0} >> (63 - high + low); }
    constexpr std::uint64_t mask() const { return largest() << low; }
    constexpr std::uint64_t of(std::uint64_t word) const { return word >> low & largest(); }
    constexpr bool set_in(std::uint64_t word) const { return (word & mask()) != 0; }
    constexpr std::uint64_t operator()(std::uint64_t value) const { return (value & largest()) << low; }
};

// ---- Every ring is a run of quanta. The last word of each has a valid bit: 1 on the first lap, then alternating ----

constexpr std::size_t kQuantumWords = 4;
constexpr std::size_t kQuantumBytes = 32;
constexpr std::size_t kHeaderWord = 3;
constexpr Field kValid{63, 63};

// Each ring starts on a page, and a shadow area follows the last.
constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kShadowBytes = 64;

// ---- Work queues ----

constexpr std::uint32_t kMaxRingQuanta = 32768;
// A WQE never leaves its chunk. NOPs of one quantum fill the rest of a chunk that the next does not fit.
constexpr std::uint32_t kChunkQuanta = 8;
// The provider never fills these.
constexpr std::uint32_t kSpareSendQuanta = 258;
constexpr std::uint32_t kSpareReceiveQuanta = 1;

constexpr std::uint32_t kMaxFragments = 13;
constexpr std::uint32_t kMaxReadFragments = 13;
constexpr std::uint32_t kMaxInline = 101;

enum Opcode : std::uint8_t {
    kWrite = 0x00,
    kRead = 0x01,
    kSend = 0x03,
    kSendInvalidate = 0x04,
    kSendSolicited = 0x05,
    kSendSolicitedInvalidate = 0x06,
    kBind = 0x08,
    kFastRegister = 0x09,
    kLocalInvalidate = 0x0a,
    kReadInvalidate = 0x0b,
    kNop = 0x0c,
    kWriteSolicited = 0x0d,
};

// The header of a WQE, which is written last. That of a receive has only a fragment count and the valid bit.
namespace wqe {
constexpr Field kKey{31, 0};
constexpr Field kAddressHandle{16, 0};
constexpr Field kOpcode{37, 32};
constexpr Field kMoreFragments{41, 38};
constexpr Field kPageSize{47, 46};
constexpr Field kHasImmediate{47, 47};
constexpr Field kInlineBytes{55, 48};
constexpr Field kRights{52, 48};
constexpr Field kVirtualAddressing{53, 53};
constexpr Field kWindowType1{54, 54};
constexpr Field kIsInline{57, 57};
constexpr Field kReadFence{60, 60};
constexpr Field kLocalFence{61, 61};
constexpr Field kSignalled{62, 62};
}  // namespace wqe

// A fragment is an address and then this word. The first is in words 0 and 1, unless an immediate takes its place, and
// the others follow the header. Their number is made odd with an empty one, so that they end with a quantum.
namespace fragment {
constexpr Field kKey{31, 0};
constexpr Field kLength{62, 32};
}  // namespace fragment

// Inline data takes word 1, and all but the last byte of each further quantum.
constexpr std::size_t kFirstInlineOffset = 8;
constexpr std::size_t kFirstInlineBytes = 8;
constexpr std::size_t kFurtherInlineBytes = 31;

// Word 2 is a remote address, the length of a window or region, or a datagram's destination.
constexpr std::size_t kTargetWord = 2;
constexpr Field kDestinationQkey{31, 0};
constexpr Field kDestinationQpn{55, 32};
constexpr Field kRegionLength{40, 0};

// Word 1 of a bind.
constexpr Field kWindowKey{31, 0};
constexpr Field kParentKey{63, 32};

enum Right : std::uint8_t { kLocalRead = 1, kLocalWrite = 2, kRemoteRead = 4, kRemoteWrite = 8, kMayBind = 16 };

// Indexed by wqe::kPageSize.
constexpr std::uint8_t kPageShifts[] = {12, 21, 30};

// ---- Completion queues ----

constexpr std::uint32_t kMinCqSlots = 4;
constexpr std::uint32_t kMaxCqSlots = 1U << 20;

namespace cqe {
// Word 0. Word 1 is the context that the QP was created with.
constexpr Field kLength{31, 0};
// Word 2.
constexpr Field kKeyOrSource{31, 0};
constexpr Field kQpn{55, 32};
// The header.
constexpr Field kMinor{15, 0};
constexpr Field kMajor{31, 16};
constexpr Field kWqeIndex{46, 32};
constexpr Field kExtended{50, 50};
constexpr Field kInvalidated{53, 53};
constexpr Field kIpv4{53, 53};  // For a datagram.
constexpr Field kSolicited{54, 54};
constexpr Field kError{55, 55};
constexpr Field kOpcode{61, 56};
constexpr Field kSendQueue{62, 62};

// Our own, in fields that mean nothing to the provider after an error: how many requests the entry stands for, in
// word 0, and the first one's enum ib_wc_status, in word 2.
constexpr Field kRequests{63, 32};
constexpr Field kStatus{31, 0};
}  // namespace cqe

// The slot after an entry that is extended.
namespace extension {
constexpr Field kImmediate{31, 0};  // Word 0.
constexpr Field kVlan{63, 48};      // Word 2.
constexpr Field kHasVlan{60, 60};
constexpr Field kHasImmediate{62, 62};
}  // namespace extension

// The opcode of a receive is that of the packet's BTH.
enum ReceiveOpcode : std::uint8_t { kReceivedSend = 0x04, kReceivedWriteImmediate = 0x0b };

// The provider reports an entry with this major code once for each request that is outstanding.
constexpr std::uint16_t kFlushMajor = 1;

enum Minor : std::uint16_t {
    kFlushed = 1,
    kProtectionError = 2,
    kRemoteAccessError = 3,
    kOperationError = 4,
    kRemoteOperationError = 5,
    kLengthError = 6,
    kFatalError = 7,
    kRetriesExceeded = 8,
    kBindError = 9,
    kRemoteInvalidRequest = 10,
};

// The words of a CQ's shadow area.
constexpr std::size_t kConsumerOffset = 0;
constexpr std::size_t kArmOffset = 32;
constexpr Field kArmedForAny{14, 14};
constexpr Field kArmed{15, 15};

// ---- The doorbell page, one for each context ----

// The provider stores the QPN here, in 32 bits, after each chain of sends.
constexpr std::size_t kSendDoorbellOffset = 0;

// ---- Private requests and replies ----

struct ContextReply {
    std::uint32_t max_pds, max_qps, unused;
    std::uint8_t kernel_version, reserved[3];
    std::uint64_t features, doorbell_offset;
    std::uint32_t max_fragments, max_read_fragments, max_inline;
    std::uint32_t max_receive_quanta, max_send_quanta, min_cq_entries, max_cq_entries;
    std::uint16_t chunk_quanta;
    std::uint8_t hardware_revision, reserved_too;
};
static_assert(sizeof(ContextReply) == 64);

// For a PD or an address handle.
struct NumberReply {
    std::uint32_t number, reserved;
};

enum MemoryUse : std::uint16_t { kData, kQpRings, kCqRing };

// The page counts are garbage for kData.
struct MemoryRequest {
    std::uint16_t use, cq_pages, receive_pages, send_pages;
};

struct CqRequest {
    std::uint64_t ring, shadow;
};

struct CqReply {
    std::uint32_t number, slots;
};

struct QpRequest {
    std::uint64_t rings, context;
};

enum Capability : std::uint32_t { kWritesImmediate = 1, kSendsImmediate = 2, kRoce = 4 };

struct QpReply {
    std::uint32_t qpn, send_entries, receive_entries, options;
    std::uint16_t push_index;
    std::uint8_t connection_wqes, reserved;
    std::uint32_t capabilities;
};
static_assert(sizeof(QpReply) == 24);

}  // namespace softhca::irdma::abi
