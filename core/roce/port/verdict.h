// SPDX-License-Identifier: GPL-2.0
// Whether a responder accepts a request packet, and if not, why.
#pragma once

#include "core/qp/transport.h"
#include "core/roce/wire/syndrome.h"

namespace softhca::roce {

// RC sends the peer the syndrome. UC sends nothing.
struct [[nodiscard]] Verdict {
    u8 syndrome = kAck;
    Placed placed = Placed::kYes;
    bool completed = false;  // A receive's completion has reported the error, so no event is due.
    bool by_key = false;     // MemoryAccess::last_refusal() says more.
    u8 operation = HCA_SEND;
    const char* cause = nullptr;

    bool accepted() const { return syndrome == kAck; }
    // Whether the peer may send the request again. Any other refusal ends the connection.
    bool puts_off() const { return syndrome == kRnrNak || syndrome == kNakSequence; }
    Verdict on(u8 peers_operation) const { return {syndrome, placed, completed, by_key, peers_operation, cause}; }

    static Verdict not_ready() { return {.syndrome = kRnrNak}; }
    static Verdict invalid(const char* cause) { return {.syndrome = kNakInvalidRequest, .cause = cause}; }
    static Verdict beyond_max_dest_rd_atomic() { return invalid("the peer had too many READs and atomics in flight"); }
    static Verdict denied()
    {
        return {.syndrome = kNakRemoteAccess, .by_key = true, .cause = "the peer used a bad rkey or range"};
    }
    // For an access by the peer's rkey.
    static Verdict of(Placed placed)
    {
        if (placed == Placed::kYes) [[likely]]
            return {};
        return placed == Placed::kRefused ? denied() : Verdict{kRnrNak, placed};
    }
};

// The checks that every kind of request goes through, and the end of a QP that has refused one.
class Validator {
public:
    explicit Validator(const QpParts& qp)
        : qp_(qp.state), receives_(qp.receives), memory_(qp.memory), monitor_(qp.monitor)
    {
    }

    // Where a peer's range lies. `remote` must last as long as the result.
    Buffer buffer_at(const Sge& remote, u32 right) const { return {{&remote, 1}, receives_.pd(), right}; }
    // Whether the QP and the region both allow a peer `right` over `remote`. An empty range needs no key.
    Verdict check(const Sge& remote, u32 right) const;
    // What the fault rules make of an RC request packet that is next in sequence.
    Verdict ask_fault_rules(u8 opcode) const;
    // Counts an error that ends the connection, and fails the QP.
    void fail_qp(const Verdict& verdict) const;

private:
    QpState& qp_;
    const Receives& receives_;
    MemoryAccess& memory_;
    const Monitor& monitor_;
};

}  // namespace softhca::roce
