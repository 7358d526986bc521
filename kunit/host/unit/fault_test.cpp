// SPDX-License-Identifier: GPL-2.0
// The fault language, and what its rules do to a connection.
#include "core/fault/api.h"
#include "kunit/host/unit/tid_stage.h"

namespace sim {
namespace {

hca_fault_outcome command(End& end, const std::string& line, int expected = 0)
{
    hca_fault_outcome outcome;
    EXPECT_EQ(hca_fault_command(end.host.device, line.data(), line.size(), &outcome), expected) << line;
    return outcome;
}

Numbers psns_that_survive(const std::string& rule)
{
    Pair pair{Scene{.qp = {.type = HCA_QP_UC}}};
    command(pair.client, rule);
    pair.client.execute(write(pair.client.expose(12 * 1024).sge(), pair.server.expose(12 * 1024).at()));
    return psns_of(pair.world.log, pair.client.qp.first_psn);
}

TEST(FaultRules, PickPacketsByOpcodeAndCount)
{
    EXPECT_EQ(psns_that_survive("drop first=3"), (Numbers{0, 1}));
    EXPECT_EQ(psns_that_survive("drop every=2 limit=4"), (Numbers{1, 3, 5, 7, 8, 9, 10, 11}));
    EXPECT_EQ(psns_that_survive("drop opcode=0x27,ack"), (Numbers{0, 11}));
    EXPECT_EQ(psns_that_survive("  drop\topcode=write nth=2 # the second").size(), 11U);
    EXPECT_EQ(psns_that_survive("drop opcode=send,read,read-response,atomic,tid").size(), 12U);
    EXPECT_EQ(psns_that_survive("drop qp=2").size(), 12U);
}

TEST(FaultRules, RepeatWithTheirSeed)
{
    const Numbers first = psns_that_survive("drop rate=50.5% seed=4");
    EXPECT_EQ(psns_that_survive("drop rate=50.5% seed=4"), first);
    EXPECT_NE(psns_that_survive("drop rate=50.5% seed=5"), first);
}

TEST(FaultRules, StrikeOnceAndAreSurvived)
{
    const std::pair<const char*, hca_counter> rules[] = {
        {"drop", hca_local_ack_timeout_err},
        {"drop dir=in", hca_local_ack_timeout_err},
        {"corrupt", hca_rx_icrc_errors},
        {"corrupt dir=in", hca_rx_icrc_errors},
        {"duplicate dir=in", hca_duplicate_request},
        {"delay us=20000", hca_local_ack_timeout_err},
        {"rnr", hca_rnr_nak_retry_err},
        {"nak code=sequence", hca_packet_seq_err},
    };
    for (const auto& [rule, counter] : rules) {
        Pair pair{0};
        pair.world.inspecting = false;
        command(pair.server, std::string{rule} + " limit=1");
        EXPECT_TRUE(succeeded(pair.client.execute(write({}, {}))));
        EXPECT_EQ(pair.client.counter(counter) + pair.server.counter(counter), 1U) << rule;
        EXPECT_EQ(pair.server.counter(hca_injected_faults), 1U);
    }
}

TEST_P(EveryFormat, FaultRulesFailChosenRequests)
{
    Pair pair{format()};
    command(pair.client, "complete status=remote-operation nth=2");
    for (int i = 0; i < 3; ++i)
        pair.client.qp.post(write({}, {}));
    pair.run_until_idle();
    EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), (Numbers{HCA_SUCCESS, HCA_REMOTE_OPERATION_ERROR, HCA_FLUSHED}));
}

TEST(FaultRules, FailAReceiveOrAnswerWithANak)
{
    for (const char* rule : {"complete queue=receive status=general", "nak code=remote-operation"}) {
        Pair pair{0};
        command(pair.server, rule);
        pair.server.receive({});
        EXPECT_EQ(pair.client.execute(send({})).status, HCA_REMOTE_OPERATION_ERROR);
        EXPECT_EQ(pair.server.recv_cq.await().status, rule[0] == 'c' ? HCA_GENERAL_ERROR : HCA_FLUSHED);
    }
}

// Three transfers of three segments each. Returns their statuses, and then the server's strikes.
Numbers outcome_of(const std::string& rule, bool reading, bool tid_always)
{
    Pair pair{Scene{.tid = true, .tid_always = tid_always, .connection = {.rnr_retry = 2}}};
    command(pair.server, rule);
    for (int i = 0; i < 3; ++i)
        tid::Transfer{pair, reading}.post();
    pair.run_until_idle();
    EXPECT_EQ(pair.client.counter(hca_tid_write_requests) + pair.client.counter(hca_tid_read_requests) != 0,
              tid_always);
    Numbers outcome = statuses_of(pair.client.send_cq.poll());
    outcome.push_back(pair.server.counter(hca_injected_faults));
    return outcome;
}

TEST(FaultRules, AnswerTidRequestsAsTheyWouldPlainOnes)
{
    const std::pair<const char*, Numbers> cases[] = {
        {"nak code=remote-access opcode=write nth=3", {HCA_REMOTE_ACCESS_ERROR, HCA_FLUSHED, HCA_FLUSHED, 1}},
        {"nak code=invalid-request opcode=write nth=514", {0, HCA_REMOTE_INVALID_REQUEST, HCA_FLUSHED, 1}},
        {"nak code=remote-operation opcode=6 nth=3", {0, 0, HCA_REMOTE_OPERATION_ERROR, 1}},
        {"nak code=remote-operation opcode=8 nth=2", {0, HCA_REMOTE_OPERATION_ERROR, HCA_FLUSHED, 1}},
        {"nak code=remote-access opcode=read nth=2", {0, HCA_REMOTE_ACCESS_ERROR, HCA_FLUSHED, 1}},
        {"nak code=sequence opcode=write nth=300", {0, 0, 0, 1}},
        {"nak code=sequence opcode=read nth=2", {0, 0, 0, 1}},
        {"rnr opcode=write first=600 limit=2", {0, 0, 0, 2}},
        {"rnr opcode=write first=600", {0, HCA_RNR_RETRY_EXCEEDED, HCA_FLUSHED, 3}},
        {"rnr opcode=read first=2", {0, HCA_RNR_RETRY_EXCEEDED, HCA_FLUSHED, 3}},
    };
    for (const auto& [rule, expected] : cases) {
        const bool reading = std::string{rule}.find("=read") != std::string::npos;
        EXPECT_EQ(outcome_of(rule, reading, false), expected) << rule;
        EXPECT_EQ(outcome_of(rule, reading, true), expected) << rule << ", with TID RDMA";
    }
}

TEST(FaultRules, CountAReadOnceAtEverySize)
{
    for (const int extensions : {0, 1, 2}) {
        for (const u32 bytes : {1U, 64 * kKiB, 256 * kKiB + 1, 3 * kMiB}) {
            Pair pair{Scene{.tid = extensions != 0, .tid_always = extensions == 2}};
            command(pair.server, "nak code=remote-access opcode=read nth=3");
            const Region &local = pair.client.expose(bytes), &remote = pair.server.expose(bytes);
            for (const u8 status : {HCA_SUCCESS, HCA_SUCCESS, HCA_REMOTE_ACCESS_ERROR})
                EXPECT_EQ(pair.client.execute(read(local.sge(), remote.at())).status, status) << bytes;
        }
    }
}

TEST(FaultRules, CanSpareTypesOfQp)
{
    for (const hca_qp_type type : {HCA_QP_RC, HCA_QP_UC, HCA_QP_UD, HCA_QP_GSI}) {
        for (const std::string types : {"data", "gsi,uc"}) {
            Pair pair{Scene{.qp = {.type = type}}};
            command(pair.client, "complete status=general type=" + types);
            pair.server.expect(100);
            const bool connected = type == HCA_QP_RC || type == HCA_QP_UC;
            const hca_wc wc = pair.client.execute(connected ? send({}) : pair.client.addressed(send({}), pair.server));
            const bool struck = types == "data" ? type != HCA_QP_GSI : type == HCA_QP_GSI || type == HCA_QP_UC;
            EXPECT_EQ(wc.status, struck ? HCA_GENERAL_ERROR : HCA_SUCCESS) << types << ' ' << type;
        }
    }
}

TEST_P(EveryFormat, FaultRulesFailTheNthVerb)
{
    Pair pair{format()};
    End& end = pair.client;
    Memory& memory = *end.expose(1).memory;
    const std::pair<std::string, std::function<int()>> verbs[] = {
        {"reg_mr", [&] { return end.host.register_memory(end.pd, memory).error; }},
        {"create_cq", [&] { return end.host.create_cq(1).error; }},
        {"create_qp type=rc", [&] { return end.host.create_qp(end.pd, end.send_cq, end.recv_cq).error; }},
        {"modify_qp", [&] { return end.qp.modify({.state = HCA_RESET}, HCA_ATTR_STATE); }},
    };
    for (const auto& [verb, call] : verbs)
        command(end, "fail errno=ENOSPC nth=2 verb=" + verb);
    EXPECT_EQ(end.qp.modify({.state = HCA_ERR}, HCA_ATTR_STATE), 0);
    for (const auto& [verb, call] : verbs)
        EXPECT_EQ((std::vector{call(), call(), call()}), (std::vector{0, -ENOSPC, 0})) << verb;
    EXPECT_EQ(hca_fault_verbs_failed(end.host.device), std::size(verbs));
}

TEST(FaultRules, EventsAreLeftToTheCaller)
{
    Pair pair{0};
    const hca_fault_outcome outcome = command(pair.client, "raise cq-error qp=0x11");
    EXPECT_EQ((Numbers{outcome.event, outcome.qpn}), (Numbers{HCA_RAISE_CQ_ERROR, 17}));
    hca_qp_inject_cq_error(pair.client.qp.handle);
    pair.run_until_idle();
    EXPECT_EQ(pair.client.send_cq.events, Events{HCA_EVENT_CQ_ERROR});
    EXPECT_EQ(pair.client.qp.events, Events{HCA_EVENT_QP_FATAL});
}

TEST(FaultRules, AreListedUntilClearedAndBounded)
{
    Pair pair{0};
    for (int i = 0; i < 16; ++i)
        command(pair.client, "duplicate   first=2");
    EXPECT_STREQ(command(pair.client, "drop", -EBUSY).refusal, "a device takes at most 16 rules");
    pair.client.execute(write({}, {}));
    char text[HCA_FAULT_TEXT_BYTES];
    ASSERT_TRUE(hca_fault_describe(pair.client.host.device, 15, text));
    EXPECT_STREQ(text, "duplicate first=2  # matched 1, struck 0");
    command(pair.client, "clear");
    EXPECT_FALSE(hca_fault_describe(pair.client.host.device, 0, text));
}

TEST(FaultRules, KeepToTheirCgroupAndAreClearedByIt)
{
    EXPECT_EQ(psns_that_survive("drop cgroup=1"), Numbers{});
    EXPECT_EQ(psns_that_survive("drop cgroup=2").size(), 12U);

    Pair pair{0};
    for (const char* line : {"drop cgroup=2", "duplicate", "rnr cgroup=2", "corrupt cgroup=3", "clear cgroup=2"})
        command(pair.client, line);
    std::string left;
    char text[HCA_FAULT_TEXT_BYTES];
    for (u32 i = 0; hca_fault_describe(pair.client.host.device, i, text); ++i)
        left += std::string{text, strcspn(text, "#")};
    EXPECT_EQ(left, "duplicate  corrupt cgroup=3  ");
}

TEST(FaultRules, AMistakeIsRefusedWithItsCause)
{
    const std::pair<std::string, const char*> mistakes[] = {
        {"dorp", "unknown command 'dorp'"},
        {"drop rate=5", "percentage"},
        {"drop rate=100.1%", "percentage"},
        {"drop rate=1.x%", "percentage"},
        {"drop every=0", "from 1 to"},
        {"drop nth=99999999999999999999", "takes a number"},
        {"drop opcode=256", "from 0 to 255"},
        {"drop opcode=", "unknown opcode ''"},
        {"drop us=3", "no setting 'us'"},
        {"drop =", "no setting ''"},
        {"delay", "needs us="},
        {"delay us=1 dir=in", "no setting 'dir'"},
        {"nak code=\x1b", "unknown code '?'"},
        {"complete status=success", "there are: local-length"},
        {"drop type=xrc", "there are: rc uc ud gsi xrc-initiator xrc-target data"},
        {"fail errno=EIO", "needs verb="},
        {"fail verb=reg_mr", "needs errno="},
        {"fail verb=reg_mr errno=12", "unknown errno"},
        {"fail verb=create_qp errno=EIO qp=2", "create_qp has no setting 'qp'"},
        {"fail verb=create_cq errno=EIO type=rc", "create_cq has no setting 'type'"},
        {"raise qp-fatal", "needs qp="},
        {"raise port-down qp=1", "does not take"},
        {"clear cgroup=0", "from 1 to"},
        {"clear all", "no settings"},
        {"drop seed=" + std::string(500, '0'), "at most 159 characters"},
    };
    Pair pair{0};
    for (const auto& [line, cause] : mistakes) {
        const std::string refusal = command(pair.client, line, -EINVAL).refusal;
        EXPECT_NE(refusal.find(cause), std::string::npos) << refusal;
    }
    EXPECT_TRUE(succeeded(pair.client.execute(write({}, {}))));
}

}  // namespace
}  // namespace sim
