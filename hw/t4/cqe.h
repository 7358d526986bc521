// SPDX-License-Identifier: GPL-2.0
// What a T4 CQE says, and how completions and their statuses translate to and from it.
#pragma once

#include "core/queue/work_request.h"
#include "uapi/t4_ring.h"

namespace softhca::t4 {

constexpr u32 kFirstMsn = 1;
// CQEs number an SRQ's entries from this, because zero means none.
constexpr u32 kFirstSrqEntry = 1;

// How a request ended.
struct Outcome {
    static Outcome of(u8 status);

    hca_status status() const;

    abi::Error error = abi::kNoError;
    // T4 has no code for a peer's NAK or for spent retries. Only our own host half reads this; zero means unknown.
    u8 exact_status = 0;
};

constexpr Outcome kFlushOutcome = {.error = abi::kFlushed};

struct Cqe {
    static Cqe for_send(const Completion& completion);
    static Cqe for_receive(const Completion& completion, u32 msn, u32 srq_entry);

    u32 qpn = 0;
    bool from_send_queue = false;
    abi::Opcode opcode = abi::kWrite;
    Outcome outcome;
    u32 length = 0;
    u32 key = 0;
    u32 index = 0;  // A send's.
    u32 msn = 0;    // This and the rest are a receive's.
    u32 immediate = 0;
    u32 srq_entry = 0;
};

}  // namespace softhca::t4
