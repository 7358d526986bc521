// SPDX-License-Identifier: GPL-2.0
// Looks for the mistake behind a QP's failure.
#include "core/strict/witness.h"

#include "core/strict/mismatch.h"
#include "core/strict/refusals.h"
#include "core/strict/request_checker.h"

namespace softhca::strict {

// QP1 is the kernel's own, and its lateness would only slow every connection's set-up.
Result<Owned<Checker>> Witness::make_checker(const Checker::Parts& parts)
{
    qp_ = &parts.qp;
    TRY(sanitizer_.ends.add(listing_));
    if (!sanitizer_.is_strict() || type_ == HCA_QP_GSI)
        return Owned<Checker>{};
    auto checker = TRY_GET(make<RequestChecker>(*this, parts));
    TRY(checker->allocate());
    return checker;
}

void Witness::modified(const QpState& qp)
{
    sanitizer_.ends.update(listing_, End::of(qp.number(), qp.state(), qp.attr()));
}

void Witness::refused_modify(const ModifyError& error)
{
    Refusal{sanitizer_, suspect(), "ibv_modify_qp", Errno::kInvalid}.of_modify(error);
}

void Witness::refused_post(hca_qp_state state)
{
    Refusal{sanitizer_, suspect(), "ibv_post_send", Errno::kInvalid}.of_post(state);
}

Sanitizer* Witness::peers_sanitizer() const
{
    return end().is_connected() ? Sanitizer::at(qp_->state.attr().av) : nullptr;
}

std::optional<End> Witness::peer() const
{
    Sanitizer* theirs = peers_sanitizer();
    const std::optional<End> named = theirs != nullptr ? theirs->ends.find(end().dest_qp_num) : std::nullopt;
    return named && named->aims_at(end()) ? named : std::nullopt;
}

void Witness::failed(const Culprit& culprit)
{
    if (culprit.key != nullptr && explain_key(culprit))
        return;
    if (culprit.send != nullptr && !culprit.send->is_injected()) {
        const u8 status = culprit.send->status();
        if (status == HCA_RETRY_EXCEEDED || status == HCA_BAD_RESPONSE)
            Mismatch{*this, culprit}.explain_silence();
        else if (status == HCA_RNR_RETRY_EXCEEDED && sanitizer_.is_strict())
            explain_rnr(culprit);
    } else if (culprit.peers_operation && culprit.key == nullptr) {
        Mismatch{*this, culprit}.explain_refusal();
    }
}

bool Witness::explain_key(const Culprit& culprit) const
{
    const Key key{culprit.key->wanted.key};
    if (Region* region = sanitizer_.keys.acquire(key)) {
        region->release();
        return false;
    }
    const bool is_peers = culprit.send == nullptr && (!culprit.receive || culprit.peers_operation != HCA_SEND) &&
                          culprit.peers_operation.has_value();
    const PdNumber pd = culprit.send != nullptr ? qp_->sends.pd() : qp_->receives.pd();
    std::optional<DeadKeys::Death> death = sanitizer_.dead_keys.find(key, pd);
    if (!death && culprit.receive)
        death = sanitizer_.dead_keys.find(key, qp_->receives.buffer().pd);
    if (!death)
        return false;

    const Nanoseconds age = Instant{env_now()} - death->at;
    report({Kind::kUseAfterDereg, is_peers ? 1U : 0U, culprit}, [&](TextWriter& text) {
        text << (is_peers ? "The peer's request" : "The request") << " uses key " << Hex{static_cast<u32>(key)}
             << ", which " << death->by << " deregistered ";
        if (age < 10 * kMillisecond)
            text << age / kMicrosecond << " us";
        else
            text << age / kMillisecond << " ms";
        text << " earlier. Keep a region until "
             << (is_peers ? "the peer has said that it is done with it." : "every request that uses it has completed.");
    });
    return true;
}

// A strict peer on this machine has reported it already.
void Witness::explain_rnr(const Culprit& culprit) const
{
    if (peer() && peers_sanitizer()->is_strict())
        return;
    report({Kind::kMissingReceive, 1, culprit}, [&](TextWriter& text) {
        text << "The peer had no receive for this message, and rnr_retry is " << end().rnr_retry
             << ". Have the peer post its receive before the send is posted, or set rnr_retry to 7.";
    });
}

}  // namespace softhca::strict
