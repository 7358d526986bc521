// SPDX-License-Identifier: GPL-2.0
// What every test includes: the simulator, GoogleTest, and suites that run once for each format able to express them.
#pragma once

#include <cerrno>

#include <gtest/gtest.h>

#include "kunit/host/sim/pair.h"
#include "kunit/host/sim/traits.h"

namespace sim {

using Numbers = std::vector<u64>;

class FormatTest : public testing::TestWithParam<u32> {
protected:
    u32 format() const { return GetParam(); }
    const hca_limits& limits() const { return hca_format(format())->limits; }
    Traits traits() const { return traits_of(format()); }
    // A scene for this format, whose QPs are of `type`.
    Scene scene(hca_qp_type type = HCA_QP_RC) const { return {.format = format(), .qp = {.type = type}}; }
    // Only a process can bind a window, or post a FLUSH or an ATOMIC WRITE.
    Scene of_processes() const { return {.format = format(), .processes = true}; }
    Scene scene(const Connection& connection) const { return {.format = format(), .connection = connection}; }
};

class EveryFormat : public FormatTest {};
class WithUc : public FormatTest {};
class WithSrq : public FormatTest {};
class WithSrqResize : public FormatTest {};
class WithCqResize : public FormatTest {};
class WithAtomics : public FormatTest {};
class WithSendImmediate : public FormatTest {};
class WithReadInvalidate : public FormatTest {};
class WithWindows1 : public FormatTest {};
class WithWindows2 : public FormatTest {};
class WithFlush : public FormatTest {};
class WithAtomicWrite : public FormatTest {};

// Long enough for a round trip, and too short for a timeout.
constexpr Time kMoment = kMillisecond;
// Injects `packets`, and takes from the log what is sent in the moment that follows.
std::vector<Packet> answers(World& world, const std::vector<Packet>& packets);
Packet aimed(Packet packet, Remote target, u32 length);
Packet carrying(Packet packet, Bytes payload);

testing::AssertionResult succeeded(const hca_wc& wc);
Numbers wr_ids_of(const std::vector<hca_wc>& completions);
Numbers statuses_of(const std::vector<hca_wc>& completions);
Numbers opcodes_of(const std::vector<Packet>& packets);
// As distances from `first`.
Numbers psns_of(const std::vector<Packet>& packets, u32 first);
u64 number_from_environment(const char* name, u64 otherwise);

}  // namespace sim
