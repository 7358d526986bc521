// SPDX-License-Identifier: GPL-2.0
// A device's fault rules, and the questions that the transport puts to them.
#pragma once

#include "core/base/lock.h"
#include "core/base/owned.h"
#include "core/fault/rule.h"

namespace softhca {

// Ask only if armed(), and once per packet or request, because each question advances the rules that match it. Any
// context, but not under a lock of class ENV_LOCK_TABLE. Whoever acts on a fault counts it in `injected_faults`.
class Injector : Immovable {
public:
    static constexpr u32 kMaxRules = 16;

    bool armed() const { return __atomic_load_n(&count_, __ATOMIC_RELAXED) != 0; }

    // See Site for the faults that each can have. `opcode` is a packet's.
    Fault ask(Site site, Subject qp, u8 opcode);

    // The error with which a verb is to fail, if any. It may be asked when not armed, and counts its own strikes.
    // The cgroup that matters is the caller's.
    Errno verb(Site site, Subject qp = {});
    // Whether some rule has failed a verb with this error.
    bool fails_verbs_with(Errno error);
    u64 verbs_failed() const { return __atomic_load_n(&verbs_failed_, __ATOMIC_RELAXED); }

    // May sleep. kBusy if there are kMaxRules already.
    Errno add(const Rule& rule);
    // Removes the rules that name `cgroup`, or if that is zero all of them.
    void clear(u64 cgroup);
    // Copies a rule with its counts. False past the last.
    bool read(u32 index, Rule& rule);

private:
    struct Kept : Allocated {
        explicit Kept(const Rule& added) : rule(added) {}
        Rule rule;
    };

    u32 count_ = 0;
    u64 verbs_failed_ = 0;
    SpinLock lock_{ENV_LOCK_TABLE};
    std::array<Owned<Kept>, kMaxRules> rules_;
};

}  // namespace softhca
