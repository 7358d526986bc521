// SPDX-License-Identifier: GPL-2.0
// The findings that any device makes, which explain a failure or a refusal, and the bounds of their log.
#include <algorithm>

#include "kunit/host/unit/strict_stage.h"

namespace sim {
namespace {

TEST_P(EveryFormat, AKeyThatHasGoneIsToldFromOneThatNeverWas)
{
    for (const int use : {0, 1, 2, 3}) {
        Pair pair{of_processes()};
        Region &ours = pair.client.expose(8), &theirs = pair.server.expose(8);
        pair.server.receive(theirs.sge());
        const env_process creator = std::exchange(kernel().caller, {1, 7, "a\"b"});
        if (use != 3)
            (use == 0 ? ours : theirs).destroy();
        kernel().caller = creator;
        pair.world.run_for(25 * kMillisecond);
        const Remote target = use == 3 ? Remote{theirs.iova, theirs.key ^ 0x100} : theirs.at();
        EXPECT_NE(pair.client.execute(use == 2 ? send(ours.sge()) : write(ours.sge(), target)).status, HCA_SUCCESS);
        EXPECT_TRUE(use == 3
                        ? blameless(pair)
                        : found((use == 0 ? pair.client : pair.server).host, "use-after-dereg",
                                {"which a?b[7] deregistered 25 ms earlier", use == 1 ? "The peer's" : "The request"}));
    }
}

TEST(Findings, NobodyLearnsWhoHadAKeyInAnotherPd)
{
    Pair pair{Scene{}};
    Region& others = *pair.client.host.register_memory(*pair.client.host.create_pd(), pair.world.allocate(8));
    others.destroy();
    EXPECT_EQ(pair.client.execute(send(others.sge())).status, HCA_LOCAL_PROTECTION_ERROR);
    EXPECT_TRUE(blameless(pair));
}

struct Disagreement {
    void (*make)(Pair& pair, hca_qp_attr& client, hca_qp_attr& server);
    bool at_server;
    const char* words;
    bool reads = false;
};

const Disagreement kDisagreements[] = {
    {[](Pair&, hca_qp_attr& client, hca_qp_attr& server) { client.sq_psn = 500, server.rq_psn = 16; }, false,
     "sq_psn is 500 (0x1f4), but the peer's rq_psn is 16 "},
    {[](Pair&, hca_qp_attr& client, hca_qp_attr& server) { client.sq_psn = 16, server.rq_psn = 500; }, false,
     "sq_psn is 16 "},
    {[](Pair&, hca_qp_attr& client, hca_qp_attr&) { client.dest_qp_num = 999; }, false,
     "dest_qp_num is 999, but the QP that is connected to it is "},
    {[](Pair&, hca_qp_attr& client, hca_qp_attr& server) { client.dest_qp_num = server.dest_qp_num = 0xf00000; }, false,
     "has had no QP above"},
    {[](Pair&, hca_qp_attr&, hca_qp_attr& server) { server.dest_qp_num = 999; }, false, "peer's dest_qp_num is 999"},
    {[](Pair&, hca_qp_attr&, hca_qp_attr& server) { server.av.destination[15] = 77; }, false, "peer's dgid"},
    {[](Pair&, hca_qp_attr&, hca_qp_attr& server) { server.state = HCA_INIT; }, false, "still in INIT"},
    {[](Pair&, hca_qp_attr&, hca_qp_attr& server) { server.path_mtu = 512; }, true,
     "path_mtu is 512, but the peer's is 1024"},
    {[](Pair&, hca_qp_attr&, hca_qp_attr& server) { server.path_mtu = 512; }, false,
     "path_mtu is 1024, but the peer's is 512", true},
    {[](Pair&, hca_qp_attr&, hca_qp_attr& server) { server.access = HCA_REMOTE_READ; }, true,
     "needs IBV_ACCESS_REMOTE_WRITE, but this QP's qp_access_flags are 0x4"},
    {[](Pair&, hca_qp_attr&, hca_qp_attr& server) { server.max_dest_rd_atomic = 0; }, true,
     "max_dest_rd_atomic is 0, and the peer's max_rd_atomic is 16", true},
    {[](Pair& pair, hca_qp_attr& client, hca_qp_attr& server) {
         client.path_mtu = server.path_mtu = 4096;
         pair.client.host.conditions.netdev_mtu = 1500;
         hca_device_set_mtu(pair.client.host.device, 1024);
     },
     false, "path_mtu is 4096, but its port's active_mtu is 1024"},
};

// As far as `attr.state`.
void bring_up(Qp& qp, hca_qp_attr attr)
{
    const u32 last = std::exchange(attr.state, HCA_INIT);
    for (; attr.state <= last; ++attr.state)
        ASSERT_EQ(qp.modify(attr, qp.mask_for(static_cast<hca_qp_state>(attr.state))), 0);
}

TEST_P(EveryFormat, EachDisagreementBetweenTwoEndsIsNamed)
{
    for (const Disagreement& disagreement : kDisagreements) {
        for (const bool tid : {false, true}) {
            Pair pair{Scene{.format = format(), .tid = tid, .state = HCA_RESET}};
            hca_qp_attr client = pair.client.qp.attributes_for(pair.server.qp, {});
            hca_qp_attr server = pair.server.qp.attributes_for(pair.client.qp, {});
            client.state = server.state = HCA_RTS;
            disagreement.make(pair, client, server);
            bring_up(pair.client.qp, client);
            bring_up(pair.server.qp, server);
            const hca_sge ours = pair.client.expose(9000).sge();
            const Remote theirs = pair.server.expose(9000).at();
            EXPECT_NE(pair.client.execute(disagreement.reads ? read(ours, theirs) : write(ours, theirs)).status,
                      HCA_SUCCESS);
            EXPECT_TRUE(found((disagreement.at_server ? pair.server : pair.client).host, "connection-mismatch",
                              {disagreement.words}))
                << disagreement.words;
            EXPECT_TRUE(findings_of((disagreement.at_server ? pair.client : pair.server).host).empty());
        }
    }
}

TEST(Findings, APeerThatHasGoneOrALinkThatIsDownIsNoMismatch)
{
    for (const int fate : {0, 1, 2, 3}) {
        Pair pair{Scene{}};
        const Request request = write(pair.client.expose(8).sge(), pair.server.expose(8).at());
        if (fate == 0)
            pair.server.qp.destroy();
        else if (fate == 1)
            pair.to_server.faults.loss = 1;
        else
            pair.server.qp.move_to(fate == 2 ? HCA_ERR : HCA_RESET);
        EXPECT_EQ(pair.client.execute(request).status, HCA_RETRY_EXCEEDED);
        EXPECT_TRUE(blameless(pair));
    }
}

TEST(Findings, AQpThatAimsAtAnothersLearnsNoPsn)
{
    Pair pair{Scene{.first_psn = 123'456}};
    End intruder{pair.client.host};
    intruder.qp.connect(pair.server.qp);
    intruder.execute(send(intruder.expose(8).sge()));
    ASSERT_TRUE(found(pair.client.host, "connection-mismatch"));
    EXPECT_EQ(findings_of(pair.client.host)[0].find("psn"), std::string::npos);
}

TEST(Findings, ARefusedModifyNamesItsAttribute)
{
    const struct {
        u32 state, toggled;
        u8 min_rnr_timer;
        const char* words;
    } cases[] = {
        {HCA_RTR, HCA_ATTR_MIN_RNR_TIMER, 1, "ibv_modify_qp fails with EINVAL: INIT to RTR lacks MIN_RNR_TIMER."},
        {HCA_RTR, HCA_ATTR_AV | HCA_ATTR_DEST_QPN, 1, "lacks AV, DEST_QPN."},
        {HCA_RTR, HCA_ATTR_SQ_PSN, 1, "INIT to RTR does not take SQ_PSN "},
        {HCA_RTR, 0, 32, "a bad MIN_RNR_TIMER, 32. It must be from 0 to 31."},
        {HCA_RTS, 0, 1, "INIT to RTS is no transition"},
    };
    for (const auto& [state, toggled, min_rnr_timer, words] : cases) {
        Pair pair{Scene{.state = HCA_INIT}};
        hca_qp_attr attr = pair.client.qp.attributes_for(pair.server.qp, {.min_rnr_timer = min_rnr_timer});
        attr.state = state;
        EXPECT_EQ(pair.client.qp.modify(attr, pair.client.qp.mask_for(HCA_RTR) ^ toggled), -EINVAL);
        EXPECT_TRUE(found(pair.client.host, "refused-verb", {words}));
    }
}

int create_qp(End& end, const hca_qp_caps& caps)
{
    Call call;
    return end.host.create_qp(end.pd, end.send_cq, end.recv_cq, {.caps = caps}, &call).error;
}

TEST(Findings, ARefusedCreationNamesItsLimit)
{
    const std::pair<int (*)(End&), const char*> cases[] = {
        {[](End& end) { return create_qp(end, {.max_send_wr = 40'000}); },
         "max_send_wr is 40000, but the device's max_qp_wr is 32767"},
        {[](End& end) { return create_qp(end, {.max_recv_sge = 33}); }, "max_recv_sge is 33"},
        {[](End& end) { return create_qp(end, {.max_inline = 513}); }, " probe=maybe "},
        {[](End& end) { return end.host.create_cq(0).error; }, "cqe is 0"},
        {[](End& end) { return end.send_cq.resize(1 << 22); }, "ibv_resize_cq fails with EINVAL: cqe is 4194304"},
        {[](End& end) {
             return end.host.create_srq(end.pd, {1, 33}).error;
         },
         "max_srq_sge is 32"},
        {[](End& end) {
             return end.host.create_srq(end.pd, {1, 1})->modify({.limit = 99}, HCA_SRQ_LIMIT);
         },
         "srq_limit"},
        {[](End& end) { return end.host.register_memory(end.pd, end.host.world.allocate(8), HCA_REMOTE_WRITE).error; },
         "need IBV_ACCESS_LOCAL_WRITE"},
        {[](End& end) {
             return end.host.register_range(end.pd, end.host.world.allocate(8), {4096, 8, 4096}).error;
         },
         "8 bytes at 0x1000 are not all mapped"},
        {[](End& end) {
             while (end.host.create_pd().error == 0) {
             }
             return -ENOMEM;
         },
         "max_pd is 16384, and all are in use"},
    };
    for (const auto& [call, words] : cases) {
        Pair pair{Scene{}};
        EXPECT_NE(call(pair.client), 0);
        EXPECT_TRUE(found(pair.client.host, "refused-verb", {words}));
    }
}

TEST(Findings, TheLogIsBoundedAndProbesDisplaceNoMistake)
{
    Pair pair{Scene{}};
    const env_process creator = kernel().caller;
    const size_t bytes = kernel().borrowed.bytes;
    const auto refuse = [&](u32 first_pid, u32 count, const hca_qp_caps& caps) {
        for (kernel().caller.pid = first_pid; kernel().caller.pid < first_pid + count; ++kernel().caller.pid)
            create_qp(pair.client, caps);
        const std::vector<std::string> lines = findings_of(pair.client.host);
        EXPECT_LE(lines.size(), 64U);
        return std::ranges::count_if(lines, [](const std::string& line) { return line.find("probe=") == line.npos; });
    };
    EXPECT_EQ(refuse(1, 3, {.max_send_sge = 99}), 3);
    EXPECT_EQ(refuse(1000, 500, {.max_inline = 999}), 3);
    EXPECT_EQ(refuse(2000, 500, {.max_send_sge = 99}), 64);
    EXPECT_EQ(refuse(3000, 1, {.max_inline = 999}), 64);
    EXPECT_EQ(kernel().borrowed.bytes, bytes);
    kernel().caller = creator;
}

}  // namespace
}  // namespace sim
