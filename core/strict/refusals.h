// SPDX-License-Identifier: GPL-2.0
// Says why a verb was refused. It looks at the call again once that has failed, so one that succeeds pays nothing.
#pragma once

#include "core/qp/modify_error.h"
#include "core/strict/sanitizer.h"

namespace softhca::strict {

// One failed call. Each function reports it, and names the attribute or the limit if it can.
class Refusal {
public:
    Refusal(Sanitizer& sanitizer, const Suspect& suspect, const char* verb, Errno error)
        : findings_(sanitizer.findings), suspect_(suspect), verb_(verb), error_(error)
    {
    }

    void of_modify(const ModifyError& error) const;
    void of_post(hca_qp_state state) const;
    void of_address() const;
    void of_qp(const hca_limits& limits, const hca_qp_spec& spec, u32 in_use) const;
    void of_cq(const hca_limits& limits, u32 entries, u32 in_use) const;
    void of_srq(const hca_limits& limits, const hca_srq_attr& attr, u32 in_use) const;
    void of_srq_change(const hca_limits& limits, const hca_srq_attr& attr) const;
    void of_region(const hca_limits& limits, const hca_mr_spec& spec, u32 in_use) const;
    void of_deregistration() const;
    // For an object that has no limit but its number.
    void of_count(const char* limit, u32 most, u32 in_use) const;

private:
    enum class Probe : bool { kNo, kMaybe };

    template <typename Explain>
    bool report(u64 variant, Probe probe, const Explain& explain) const;
    bool say(const char* sentences) const;
    bool exceeds(const char* field, u64 value, const char* limit, u64 most, Probe probe = Probe::kNo) const;

    Findings& findings_;
    const Suspect suspect_;
    const char* const verb_;
    const Errno error_;
};

}  // namespace softhca::strict
