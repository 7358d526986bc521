// SPDX-License-Identifier: GPL-2.0
// Keeps a device's fault rules, and decides which of them strikes.
#include "core/fault/injector.h"

#include "core/base/split_mix.h"

namespace softhca {
namespace {

bool matches(const Rule& rule, Site site, Subject qp, u8 opcode)
{
    return rule.site == site && (rule.qpn == 0 || rule.qpn == qp.qpn) &&
           (rule.cgroup == 0 || rule.cgroup == qp.cgroup) &&
           (rule.types == 0 || (rule.types & type_bit(qp.type)) != 0) &&
           (rule.opcodes.empty() || rule.opcodes.has(opcode));
}

bool is_due(const Rule& rule)
{
    if (rule.matched < rule.first || (rule.matched - rule.first) % rule.every != 0 || rule.struck == rule.limit)
        return false;
    return split_mix(rule.seed, rule.matched) % Rule::kCertain < rule.rate;
}

}  // namespace

// Every matching rule counts the event, so that one rule's numbering does not depend on another's luck.
Fault Injector::ask(Site site, Subject qp, u8 opcode)
{
    const Guard guard{lock_};
    Fault fault;
    for (u32 i = 0; i < count_; ++i) {
        Rule& rule = rules_[i]->rule;
        if (!matches(rule, site, qp, opcode))
            continue;
        ++rule.matched;
        if (!fault && is_due(rule)) {
            ++rule.struck;
            fault = rule.fault;
        }
    }
    return fault;
}

Errno Injector::verb(Site site, Subject qp)
{
    const Fault fault = armed() ? ask(site, {qp.qpn, qp.type, env_cgroup()}, 0) : Fault{};
    if (fault)
        __atomic_fetch_add(&verbs_failed_, 1, __ATOMIC_RELAXED);
    return static_cast<Errno>(fault.value);
}

bool Injector::fails_verbs_with(Errno error)
{
    const Guard guard{lock_};
    for (u32 i = 0; i < count_; ++i) {
        const Rule& rule = rules_[i]->rule;
        if (rule.struck != 0 && rule.fault.action == Action::kFail && static_cast<Errno>(rule.fault.value) == error)
            return true;
    }
    return false;
}

Errno Injector::add(const Rule& rule)
{
    auto kept = TRY_GET(make<Kept>(rule));

    const Guard guard{lock_};
    if (count_ == kMaxRules)
        return Errno::kBusy;
    rules_[count_] = std::move(kept);
    __atomic_store_n(&count_, count_ + 1, __ATOMIC_RELAXED);
    return Errno::kOk;
}

void Injector::clear(u64 cgroup)
{
    decltype(rules_) removed;
    const Guard guard{lock_};
    removed.swap(rules_);
    u32 kept = 0;
    for (u32 i = 0; i < count_; ++i) {
        if (cgroup != 0 && removed[i]->rule.cgroup != cgroup)
            rules_[kept++] = std::move(removed[i]);
    }
    __atomic_store_n(&count_, kept, __ATOMIC_RELAXED);
}

bool Injector::read(u32 index, Rule& rule)
{
    const Guard guard{lock_};
    if (index >= count_)
        return false;
    rule = rules_[index]->rule;
    return true;
}

}  // namespace softhca
