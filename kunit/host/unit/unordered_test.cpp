// SPDX-License-Identifier: GPL-2.0
// Sends that complete in no order, through a transport that sends nothing and finishes what the test tells it to.
#include "core/entry/objects.h"
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

using Outcomes = std::vector<std::pair<u64, hca_status>>;  // Each with the index of its request.

struct Scripted final : softhca::Transport {
    Scripted(const softhca::QpParts& parts, Outcomes& script) : sends(parts.sends), outcomes(script) {}

    void modified(hca_qp_state /*previous*/) override {}
    void reset() override {}
    void run(const hca_run& /*conditions*/, Scratch& /*scratch*/) override
    {
        for (const auto& [index, status] : std::exchange(outcomes, {}))
            sends.complete_alone(index, status);
        while (sends.next_to_start() != nullptr)
            sends.start();
    }

    softhca::Sends& sends;
    Outcomes& outcomes;
};

struct ScriptedFabric final : softhca::Fabric {
    ScriptedFabric(Host& host, Outcomes& script) : roce(std::move(host.device->fabric)), outcomes(script) {}

    const softhca::QpType* find(u32 type) const override { return roce->find(type); }
    softhca::Result<softhca::Owned<softhca::Transport>> make_transport(const softhca::QpParts& qp) override
    {
        return softhca::make<Scripted>(qp, outcomes);
    }

    softhca::Owned<softhca::Fabric> roce;
    Outcomes& outcomes;
};

// The rxe format's completions carry their wr_id, so any order will do.
class Unordered : public testing::Test {
protected:
    Host& add_host()
    {
        Host& host = world.add_host({});
        host.device->fabric = softhca::make<ScriptedFabric>(host, outcomes).take();
        return host;
    }

    void SetUp() override
    {
        connect(end.qp, peer.qp);
        for (u64 id = 0; id < 4; ++id)
            end.qp.post(send({}).with_id(id));
        world.run_until_idle();
    }

    std::vector<hca_wc> finish(Outcomes those)
    {
        outcomes = std::move(those);
        EXPECT_EQ(end.qp.move_to(HCA_RTS), 0);
        world.run_until_idle();
        return end.send_cq.poll();
    }

    World world;
    Outcomes outcomes;
    End end{add_host()}, peer{end.host};
};

TEST_F(Unordered, ARequestCompletesAheadOfEarlierOnesAndOnlyOnce)
{
    EXPECT_EQ(wr_ids_of(finish({{3, HCA_SUCCESS}, {1, HCA_SUCCESS}})), (Numbers{3, 1}));
    EXPECT_EQ(end.qp.report().requests_in_flight, 4U);
    EXPECT_EQ(wr_ids_of(finish({{0, HCA_SUCCESS}})), Numbers{0});
    EXPECT_EQ(end.qp.report().requests_in_flight, 2U);
    EXPECT_EQ(wr_ids_of(finish({{2, HCA_SUCCESS}})), Numbers{2});
    EXPECT_EQ(end.qp.report().requests_in_flight, 0U);
}

TEST_F(Unordered, AnErrorFailsOnlyItsOwnRequest)
{
    const auto completions = finish({{2, HCA_REMOTE_ACCESS_ERROR}, {0, HCA_SUCCESS}, {1, HCA_SUCCESS}});
    EXPECT_EQ(statuses_of(completions), (Numbers{HCA_REMOTE_ACCESS_ERROR, HCA_SUCCESS, HCA_SUCCESS}));
    EXPECT_EQ(end.qp.state(), HCA_RTS);
}

TEST_F(Unordered, AFlushPassesOverThoseThatHaveCompleted)
{
    finish({{1, HCA_SUCCESS}, {3, HCA_SUCCESS}});
    ASSERT_EQ(end.qp.move_to(HCA_ERR), 0);
    world.run_until_idle();
    EXPECT_EQ(wr_ids_of(end.send_cq.poll()), (Numbers{0, 2}));
}

}  // namespace
}  // namespace sim
