// SPDX-License-Identifier: GPL-2.0
// Reads a device's findings, for the tests of the sanitizer.
#pragma once

#include "core/strict/api.h"
#include "kunit/host/unit/suite.h"

namespace sim {

inline Scene strict_scene(u32 format, u64 seed = 1)
{
    return {.format = format, .strict = {.mode = HCA_STRICT_ON, .seed = seed}, .processes = true};
}

inline std::vector<std::string> findings_of(const Host& host)
{
    std::vector<std::string> lines;
    std::array<char, HCA_FINDING_BYTES> line;
    while (hca_finding_read(host.device, lines.size(), line.data())) {
        lines.emplace_back(line.data());
        EXPECT_TRUE(lines.back().ends_with(".\"")) << "cut short: " << lines.back();
    }
    return lines;
}

// Whether the host has exactly one finding, which is of this kind and has each of `parts` in it.
inline testing::AssertionResult found(const Host& host, const std::string& kind, std::vector<std::string> parts = {})
{
    const std::vector<std::string> lines = findings_of(host);
    if (lines.size() != 1)
        return testing::AssertionFailure() << "the findings are " << testing::PrintToString(lines);
    parts.push_back(" kind=" + kind + " ");
    for (const std::string& part : parts) {
        if (lines[0].find(part) == std::string::npos)
            return testing::AssertionFailure() << "no '" << part << "' in: " << lines[0];
    }
    return testing::AssertionSuccess();
}

inline testing::AssertionResult blameless(Pair& pair)
{
    pair.run_until_idle();
    for (const Host* host : {&pair.client.host, &pair.server.host}) {
        if (const std::vector<std::string> lines = findings_of(*host); !lines.empty())
            return testing::AssertionFailure() << lines[0];
    }
    return testing::AssertionSuccess();
}

}  // namespace sim
