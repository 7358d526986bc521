// SPDX-License-Identifier: GPL-2.0
// Runs KUnit's C++ cases here too, where a failure is quicker to see.
#include "kunit/host/unit/suite.h"
#include "kunit/support/cases.h"

void softhca_case_failed(void* test, const char* file, int line, const char* claim)
{
    ADD_FAILURE_AT(file, line) << static_cast<const softhca_case*>(test)->name << ": not true: " << claim;
}

namespace sim {
namespace {

void run_cases(const softhca_case* cases)
{
    const World world;
    for (; cases->name != nullptr; ++cases) {
        softhca_case running = *cases;
        running.body(&running, running.variant);
    }
}

TEST(HostHalf, T4KeepsItsRules)
{
    run_cases(softhca_t4_host_cases);
}

TEST(HostHalf, IrdmaWritesTheHardwaresWqes)
{
    run_cases(softhca_irdma_host_cases);
}

}  // namespace
}  // namespace sim
