// SPDX-License-Identifier: GPL-2.0
// A ring of WQEs, addressed in quanta, and the arithmetic that sizes its entries.
#pragma once

#include "core/base/byte_order.h"
#include "core/base/shared_memory.h"
#include "uapi/irdma_ring.h"

namespace softhca::irdma {

// Counts quanta. It wraps after an even number of laps of any ring, so it yields both an index and a polarity.
using Position = u16;

// A private copy of one WQE.
using Wqe = std::array<Le64, abi::kChunkQuanta * abi::kQuantumWords>;

constexpr u64 little_endian(u64 word)
{
    return reorder<std::endian::little>(word);
}

constexpr u32 quanta_for_fragments(u32 fragments)
{
    return 1 + fragments / 2;
}

constexpr u32 quanta_for_inline(u32 bytes)
{
    return 1 + divide_up(bytes - min(bytes, abi::kFirstInlineBytes), abi::kFurtherInlineBytes);
}

// The quanta that a queue sets aside for each request. That of a send allows for an immediate.
constexpr u32 send_stride(const hca_qp_caps& caps)
{
    return std::bit_ceil(max(quanta_for_fragments(caps.max_send_sge + 1), quanta_for_inline(caps.max_inline)));
}

constexpr u32 receive_stride(const hca_qp_caps& caps)
{
    return std::bit_ceil(quanta_for_fragments(caps.max_recv_sge));
}

constexpr u32 quanta_left_in_chunk(Position at)
{
    return abi::kChunkQuanta - at % abi::kChunkQuanta;
}

class WorkRing {
public:
    WorkRing() = default;
    // `memory` is a power of two in size: at least a chunk, and at most abi::kMaxRingQuanta.
    explicit WorkRing(SharedView memory) : memory_(memory), quanta_(memory.size() / abi::kQuantumBytes) {}

    u32 quanta() const { return quanta_; }
    u32 index(Position at) const { return at & (quanta_ - 1); }
    u64 valid_bit(Position at) const { return abi::kValid((at & quanta_) == 0); }

    u64 header(Position at) const { return little_endian(memory_.load_acquire<u64>(header_offset(at))); }
    bool is_valid(u64 header, Position at) const { return (header & abi::kValid.mask()) == valid_bit(at); }
    bool is_posted(Position at) const { return is_valid(header(at), at); }

    // The copy keeps `header`, which has been judged already, whatever the ring says by now.
    void read(Position at, u32 quanta, u64 header, Wqe& wqe) const
    {
        memory_.read(offset(at), wqe.data(), quanta * abi::kQuantumBytes);
        wqe[abi::kHeaderWord] = header;
    }

    // Gives every quantum this lap's valid bit, so that none can pass for a header on the next.
    void post(Position at, u32 quanta, Wqe& wqe) const
    {
        const size_t words = quanta * abi::kQuantumWords;
        for (size_t last = abi::kHeaderWord; last < words; last += abi::kQuantumWords)
            wqe[last] = wqe[last] | valid_bit(at);
        memory_.write(offset(at), wqe.data(), abi::kHeaderWord * sizeof(u64));
        memory_.write(offset(at) + abi::kQuantumBytes, wqe.data() + abi::kQuantumWords,
                      (quanta - 1) * abi::kQuantumBytes);
        memory_.store_release(header_offset(at), little_endian(wqe[abi::kHeaderWord]));
    }

    void fill_with_nops(Position from, Position to) const
    {
        for (Position at = from; at != to; ++at)
            memory_.store_release(header_offset(at), little_endian(abi::wqe::kOpcode(abi::kNop) | valid_bit(at)));
    }

private:
    size_t offset(Position at) const { return index(at) * abi::kQuantumBytes; }
    size_t header_offset(Position at) const { return offset(at) + abi::kHeaderWord * sizeof(u64); }

    SharedView memory_;
    u32 quanta_ = 0;
};

}  // namespace softhca::irdma
