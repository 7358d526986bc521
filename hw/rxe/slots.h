// SPDX-License-Identifier: GPL-2.0
// Requests to ring slots and back. Decoding reads each field once, and gives a malformed request an error status.
#pragma once

#include "core/base/shared_memory.h"
#include "core/limits.h"
#include "core/queue/work_request.h"
#include "uapi/rxe_ring.h"

namespace softhca::rxe {

// A slot ends with SGEs or inline data.
struct SlotKind {
    constexpr size_t bytes_for(u32 sges, u32 inline_bytes = 0) const
    {
        return data_offset + max(sges * sizeof(abi::Sge), inline_bytes);
    }
    // The caps that a slot of this size can serve, within the core's limits.
    constexpr u32 sges_in(u32 stride) const { return min<u32>((stride - data_offset) / sizeof(abi::Sge), kMaxSge); }
    constexpr u32 inline_in(u32 stride) const { return min(stride - data_offset, kMaxInline); }

    u32 data_offset;
};

constexpr SlotKind kSendSlot{abi::kSendDataOffset}, kReceiveSlot{abi::kReceiveDataOffset};

// `payload` and `sges` are no larger than the slot can serve.
void decode_send(SharedView slot, Poster poster, SendRequest& request, SendPayload payload);
void decode_receive(SharedView slot, ReceiveRequest& request, std::span<Sge> sges);

// The SGEs or the inline data fit the slot.
void encode_send(SharedView slot, const hca_send_wr& wr);
void encode_receive(SharedView slot, const hca_recv_wr& wr);

}  // namespace softhca::rxe
