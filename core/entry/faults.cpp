// SPDX-License-Identifier: GPL-2.0
// The calls that make a device fail on purpose.
#include "core/entry/objects.h"
#include "core/fault/command.h"

using namespace softhca;
using namespace std::string_view_literals;

namespace {

Errno carry_out(Injector& faults, Text line, hca_fault_outcome& outcome)
{
    TextWriter refusal{outcome.refusal};
    Command command;
    TRY(parse_command(line, command, refusal));
    outcome.event = command.event;
    outcome.qpn = command.rule.qpn;
    if (command.kind == Command::Kind::kClear)
        faults.clear(command.rule.cgroup);
    const Errno error = command.kind == Command::Kind::kAdd ? faults.add(command.rule) : Errno::kOk;
    if (error == Errno::kBusy)
        refusal << "a device takes at most "sv << Injector::kMaxRules << " rules"sv;
    return error;
}

}  // namespace

int hca_fault_command(hca_device* device, const char* line, size_t bytes, hca_fault_outcome* outcome)
{
    *outcome = {};
    return to_c(carry_out(device->shared.faults, {line, bytes}, *outcome));
}

bool hca_fault_describe(hca_device* device, uint32_t index, char text[HCA_FAULT_TEXT_BYTES])
{
    Rule rule;
    if (!device->shared.faults.read(index, rule))
        return false;
    Text written{rule.text.data(), rule.text.size()};
    TextWriter{{text, HCA_FAULT_TEXT_BYTES}} << take_until(written, "\0"sv) << "  # matched "sv << rule.matched
                                             << ", struck "sv << rule.struck;
    return true;
}

uint64_t hca_fault_verbs_failed(const hca_device* device)
{
    return device->shared.faults.verbs_failed();
}

void hca_qp_inject_fatal(hca_qp* qp)
{
    qp->qp.inject_fatal();
}

void hca_qp_inject_cq_error(hca_qp* qp)
{
    qp->qp.inject_cq_error();
}
