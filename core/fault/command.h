// SPDX-License-Identifier: GPL-2.0
// One line of the fault language.
#pragma once

#include "core/base/result.h"
#include "core/fault/api.h"
#include "core/fault/rule.h"
#include "core/fault/text.h"

namespace softhca {

struct Command {
    enum class Kind : u8 { kNothing, kClear, kAdd, kRaise };

    Kind kind = Kind::kNothing;
    hca_fault_event event = HCA_RAISE_NOTHING;
    Rule rule;  // An event uses only its `qpn`, and `clear` its `cgroup`.
};

// A refusal says which word was wrong, and what would have been right.
Errno parse_command(Text line, Command& command, TextWriter& refusal);

}  // namespace softhca
