// SPDX-License-Identifier: GPL-2.0
// Requests to ring slots and back. Decoding reads each field once, and gives a malformed request an error status.
#pragma once

#include "core/base/shared_memory.h"
#include "core/queue/work_request.h"

namespace softhca::rxe {

// How many bytes a slot needs for these caps.
size_t send_slot_bytes(u32 max_sge, u32 max_inline);
size_t receive_slot_bytes(u32 max_sge);

// The caps that a slot of this size can serve, within the core's limits.
u32 send_slot_sges(u32 stride);
u32 send_slot_inline(u32 stride);
u32 receive_slot_sges(u32 stride);

// `payload` and `sges` are no larger than the slot can serve.
void decode_send(SharedView slot, Poster poster, SendRequest& request, SendPayload payload);
void decode_receive(SharedView slot, ReceiveRequest& request, std::span<Sge> sges);

// The SGEs or the inline data fit the slot.
void encode_send(SharedView slot, const hca_send_wr& wr);
void encode_receive(SharedView slot, const hca_recv_wr& wr);

}  // namespace softhca::rxe
