// SPDX-License-Identifier: GPL-2.0
// Compares the two ends of a connection. The other end is known only if it is on this machine, and its PSN and limits
// are told only if it is connected back to this one.
#pragma once

#include "core/strict/witness.h"

namespace softhca::strict {

// For a run. Each call reports one disagreement at most.
class Mismatch {
public:
    Mismatch(const Witness& qp, const Culprit& request) : qp_(qp), own_(qp.end()), request_(request) {}

    // Our request got no answer, or one that made no sense.
    void explain_silence() const;
    // We have refused the peer's request.
    void explain_refusal() const;

    // ---- These find what works here by luck, and say whether they did ----

    bool check_path_mtu(const End& peer) const;
    // `in_flight` READs and atomics of ours could be on the wire at once.
    bool check_depth(const End& peer, u32 in_flight) const;

private:
    enum Variant : u8 { kLinkMtu, kInInit, kOwnQpn, kPeersQpn, kPeersGid, kPsn, kPathMtu, kAccess, kDepth };

    template <typename Explain>
    bool report(Variant variant, const Explain& explain) const
    {
        qp_.report({Kind::kConnectionMismatch, variant, request_}, explain);
        return true;
    }

    bool check_link(const Sanitizer& device, const char* whose) const;
    void check_numbers(Sanitizer& theirs, const std::optional<End>& named) const;
    bool check_access(u8 operation) const;

    const Witness& qp_;
    const End& own_;
    const Culprit& request_;
};

}  // namespace softhca::strict
