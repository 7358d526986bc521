// SPDX-License-Identifier: GPL-2.0
// How a QP's runs are watched and disturbed from outside: counters, tracepoints, fault rules and the sanitizer.
#pragma once

#include "core/api.h"
#include "core/base/counters.h"
#include "core/fault/injector.h"

namespace softhca {

class Checker;

class Monitor : Immovable {
public:
    Monitor(env_qp* owner, Injector& faults, Subject subject) : owner_(owner), faults_(faults), subject_(subject) {}

    Counters counters() const { return {own_counters_, device_counters_}; }
    void count(hca_counter counter, u64 amount = 1) const { counters().add(counter, amount); }

    bool tracing() const { return tracing_; }
    void trace_retry(const char* cause, u32 sequence_number) const
    {
        if (tracing_) [[unlikely]]
            env_trace_retry(owner_, cause, sequence_number);
    }

    // Null unless the device is strict.
    Checker* checker() const { return checker_; }

    bool has_fault_rules() const { return has_fault_rules_; }
    // Asks the rules, once for each packet or request. The caller must act on the fault, which has been counted.
    Fault inject(Site site, u8 opcode = 0) const
    {
        if (!has_fault_rules_) [[likely]]
            return {};
        const Fault fault = faults_.ask(site, subject_, opcode);
        count(hca_injected_faults, fault ? 1 : 0);
        return fault;
    }

private:
    friend class Qp;

    void begin_run(const hca_run& run)
    {
        device_counters_ = run.counters;
        tracing_ = run.tracing;
        has_fault_rules_ = faults_.armed();
    }

    env_qp* const owner_;
    Injector& faults_;
    const Subject subject_;
    u64* own_counters_ = nullptr;  // While somebody wants them.
    u64* device_counters_ = nullptr;
    Checker* checker_ = nullptr;
    bool tracing_ = false;
    bool has_fault_rules_ = false;
};

}  // namespace softhca
