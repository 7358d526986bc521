// SPDX-License-Identifier: GPL-2.0
// The sanitizer's side of one QP. It explains the QP's failures and refused verbs, and on a strict device gives the QP
// a checker.
#pragma once

#include "core/qp/observer.h"
#include "core/strict/sanitizer.h"

namespace softhca::strict {

class Witness final : public Observer, Immovable {
public:
    // `ordinal` counts the QPs of its PD. Unlike a QPN, it is the same each time that a program runs.
    Witness(Sanitizer& sanitizer, const Suspect& qp, u32 ordinal)
        : sanitizer_(sanitizer), listing_(qp.qp, qp.qpn), owner_(qp.qp), ordinal_(ordinal), type_(qp.type),
          rings_have_wr_id_(qp.rings_have_wr_id)
    {
    }
    ~Witness() { sanitizer_.ends.remove(listing_); }

    Result<Owned<Checker>> make_checker(const Checker::Parts& parts) override;
    void modified(const QpState& qp) override;
    void refused_modify(const ModifyError& error) override;
    void refused_post(hca_qp_state state) override;
    void failed(const Culprit& culprit) override;

    Sanitizer& sanitizer() const { return sanitizer_; }
    const End& end() const { return listing_.end(); }
    u64 announced() const { return listing_.announced(); }
    u32 ordinal() const { return ordinal_; }
    Suspect suspect() const { return {owner_, false, type_, end().qpn, end().dest_qp_num, rings_have_wr_id_}; }

    // These two are for a run. The peer is a QP on this machine that is connected back to this one.
    Sanitizer* peers_sanitizer() const;
    std::optional<End> peer() const;

    template <typename Explain>
    void report(const Mistake& mistake, const Explain& explain) const
    {
        sanitizer_.findings.add(suspect(), mistake, explain);
    }

private:
    bool explain_key(const Culprit& culprit) const;
    void explain_rnr(const Culprit& culprit) const;

    Sanitizer& sanitizer_;
    Listing listing_;
    env_qp* const owner_;
    const QpParts* qp_ = nullptr;
    const u32 ordinal_;
    const hca_qp_type type_;
    const bool rings_have_wr_id_;
};

}  // namespace softhca::strict
