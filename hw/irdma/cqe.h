// SPDX-License-Identifier: GPL-2.0
// Turns completions into CQEs and back. It works on private copies, and knows nothing of rings.
#pragma once

#include "core/queue/work_request.h"
#include "hw/irdma/work_ring.h"

namespace softhca::irdma {

using Slot = std::array<Le64, abi::kQuantumWords>;

// An entry, without valid bits.
struct Cqe {
    Slot entry;
    Slot extension;

    u64 header() const { return entry[abi::kHeaderWord]; }
    bool extended() const { return abi::cqe::kExtended.set_in(header()); }
    u32 slots() const { return extended() ? 2 : 1; }
    u32 wqe_index() const { return abi::cqe::kWqeIndex.of(header()); }
    u32 requests() const { return abi::cqe::kError.set_in(header()) ? abi::cqe::kRequests.of(entry[0]) : 1; }
};

// What every CQE of one work queue has in common.
struct Origin {
    u64 context;
    u32 qpn;
    bool sends;
    bool datagrams;
};

// Consecutive requests that failed: the first with `status`, and the others by being flushed.
struct Failure {
    u32 requests;
    u8 status;
    u8 operation;
};

// ---- The device half ----

Cqe encode_success(const Origin& origin, u32 wqe_index, const Completion& completion);
Cqe encode_failure(const Origin& origin, u32 wqe_index, const Failure& failure);

// ---- The host half ----

// Adds what the entry says to `wc`, which describes the request as it was posted: the `nth` that the entry stands for.
void decode_completion(const Cqe& cqe, bool datagrams, u32 nth, hca_wc& wc);

}  // namespace softhca::irdma
