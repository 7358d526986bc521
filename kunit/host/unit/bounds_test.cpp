// SPDX-License-Identifier: GPL-2.0
// What is left for others when somebody takes all that they can.
#include "core/entry/quota.h"
#include "core/placement/api.h"
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

TEST(Bounds, OnlyKernelConsumersReachTheReserve)
{
    const World world;
    softhca::Quota quota;
    ASSERT_EQ(quota.init(1, 11, 10), softhca::Errno::kOk);
    std::vector<softhca::Number> taken;
    const auto take_all = [&](bool for_kernel) {
        while (auto number = quota.take(for_kernel))
            taken.push_back(number.take());
        return taken.size();
    };
    EXPECT_EQ(take_all(false), 10U);
    EXPECT_EQ(take_all(true), 10 + softhca::kKernelReserve);
    EXPECT_EQ(quota.in_use(), taken.size());
    EXPECT_EQ(taken.back().value(), taken.size());
    taken.pop_back();
    EXPECT_FALSE(quota.take(false));
}

TEST(Bounds, QpsThatParkAllTheyMayLeaveRoomForAnother)
{
    constexpr u32 kTrain = 64 * kKiB;
    std::array<u32, 100> inboxes{};
    u32 parked = 0;
    for (u32 round = 0; round < 1000; ++round) {
        for (u32& inbox : inboxes) {
            if (hca_may_park(inbox, parked)) {
                inbox += kTrain;
                parked += kTrain;
            }
        }
    }
    EXPECT_GT(parked, u32{HCA_MOST_PARKED_BYTES} / 2);
    EXPECT_TRUE(hca_may_park(2 * kTrain, parked));
}

}  // namespace
}  // namespace sim
