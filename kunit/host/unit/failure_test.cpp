// SPDX-License-Identifier: GPL-2.0
// What a device's log says of each way in which a QP fails.
#include <sstream>

#include "kunit/host/unit/tid_stage.h"

namespace sim {
namespace {

std::string field(const char* name, u64 value)
{
    return (std::ostringstream{} << ' ' << name << "=0x" << std::hex << value << ' ').str();
}

// Only the rxe format's rings have it.
std::string wr_id(u32 format, u64 value)
{
    return format == 0 ? field("wr_id", value) : " bytes=";
}

// Whether the end's host has logged exactly one failure, which has each of `parts` in it.
testing::AssertionResult logged(const End& end, std::initializer_list<std::string> parts)
{
    end.host.world.run_until_idle();
    if (end.host.failures.size() != 1)
        return testing::AssertionFailure() << end.host.failures.size() << " failures";
    for (const std::string& part : parts) {
        if (end.host.failures[0].find(part) == std::string::npos)
            return testing::AssertionFailure() << "no '" << part << "' in: " << end.host.failures[0];
    }
    return testing::AssertionSuccess();
}

using Spoil = Remote (*)(Pair&, Region&);

const std::pair<Spoil, const char*> kBadTargets[] = {
    {[](Pair&, Region& target) { return target.at(1); }, "the range is not all inside the region"},
    {[](Pair&, Region& target) {
         return Remote{target.iova, next_key(target.key)};
     },
     "the key's low byte"},
    {[](Pair&, Region& target) { return target.destroy(), target.at(); }, "no region has this key"},
    {[](Pair& pair, Region& target) { return pair.server.expose(target.sge().length, HCA_LOCAL_WRITE).at(); },
     "the region does not allow remote"},
    {[](Pair& pair, Region& target) {
         return pair.server.host.register_memory(*pair.server.host.create_pd(), *target.memory)->at();
     },
     "another protection domain"},
    {[](Pair& pair, Region&) {
         return Remote{0, pair.server.host.create_fast_region(pair.server.pd, 1)->key};
     },
     "was never made valid"},
};

TEST_P(EveryFormat, TheLogSaysWhichCheckAnRkeyFailed)
{
    for (const auto& [spoil, check] : kBadTargets) {
        for (const u32 variant : {0, 1, 2, 3}) {
            const bool reading = (variant & 1) != 0;
            const u32 bytes = (variant & 2) != 0 ? 3 * tid::kSegmentBytes : 5000;
            Pair pair{tid::scene_with(format())};
            const Remote target = spoil(pair, pair.server.expose(bytes));
            const hca_sge local = pair.client.expose(bytes).sge();
            pair.client.execute((reading ? read(local, target) : write(local, target)).with_id(0x77));

            const std::string request = reading ? "request=read " : "request=write ";
            EXPECT_TRUE(
                logged(pair.client, {"type=rc cause=\"the peer refused an rkey or range\" " + request,
                                     wr_id(format(), 0x77), field("rkey", target.key), "status=remote-access"}));
            EXPECT_TRUE(
                logged(pair.server, {"peers_" + request, field("key", target.key), check,
                                     field("key_address", target.address) + "key_bytes=" + std::to_string(bytes)}));
        }
    }
}

TEST_P(EveryFormat, TheLogSaysWhichLocalBufferWasBad)
{
    for (const hca_qp_type type : {HCA_QP_RC, HCA_QP_UD}) {
        for (const bool sending : {true, false}) {
            Pair pair{scene(type)};
            End& end = sending ? pair.client : pair.server;
            const Region& region = end.expose(100);
            const hca_sge too_long{region.iova, 200, region.key};
            pair.server.receive(sending ? pair.server.expose(300).sge() : too_long, 9);
            Request request = send(sending ? too_long : pair.client.expose(10).sge()).with_id(9);
            pair.client.execute(type == HCA_QP_UD ? pair.client.addressed(request, pair.server) : request);
            EXPECT_TRUE(logged(end, {sending ? "request=send" : "request=receive", wr_id(format(), 9), "key_bytes=200",
                                     field("region_address", region.iova) + "region_bytes=100"}));
        }
    }
}

constexpr const char* kInvalidationCheck = "only fast registrations and type 2 windows";

TEST(FailureLog, SaysWhyAKeyCouldNotBeInvalidated)
{
    Pair pair{0};
    pair.client.execute(local_invalidate(pair.client.expose(1).key));
    EXPECT_TRUE(logged(pair.client, {"request=local-invalidate", kInvalidationCheck}));
}

TEST(FailureLog, SaysWhyThePeerCouldNotInvalidateAKey)
{
    Pair pair{0};
    pair.server.receive({}, 5);
    pair.client.execute(send({}).invalidating(pair.server.expose(1).key));
    EXPECT_TRUE(logged(pair.server,
                       {"peers_request=send-with-invalidate request=receive", field("wr_id", 5), kInvalidationCheck}));
}

TEST(FailureLog, HasADeadPeerButNoOrderlyEnd)
{
    Pair pair{0};
    ASSERT_EQ(pair.server.qp.modify({.state = HCA_ERR}, HCA_ATTR_STATE), 0);
    pair.client.qp.post(write({}, {}).with_id(1));
    pair.client.qp.post(write({}, {}).with_id(2));
    EXPECT_TRUE(logged(pair.client, {"retries ran out", field("wr_id", 1), "status=retry-exceeded"}));
    EXPECT_TRUE(pair.server.host.failures.empty());
}

}  // namespace
}  // namespace sim
