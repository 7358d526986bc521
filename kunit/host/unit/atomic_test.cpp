// SPDX-License-Identifier: GPL-2.0
// Compare-and-swap, fetch-and-add, ATOMIC WRITE and FLUSH.
#include "kunit/host/unit/suite.h"

namespace sim {
namespace {

constexpr u8 kGlobalVisibility = 1, kPersistence = 2;
constexpr u8 kRange = 0, kWholeRegion = 1;

TEST_P(WithAtomics, FetchAddReturnsTheOriginalAndWraps)
{
    Pair pair{format()};
    Region& counter = pair.server.expose_word(0xffff'ffff'ffff'fff0);
    Region& original = pair.client.expose(8, kAllAccess, Layout::kScattered, 4093);

    const hca_wc wc = pair.client.execute(fetch_add(original.sge(), counter.at(), 0x1'0000'0012));

    EXPECT_EQ(wc.opcode, HCA_WC_FETCH_ADD);
    EXPECT_EQ(wc.length, 8U);
    EXPECT_EQ(original.word(), 0xffff'ffff'ffff'fff0);
    EXPECT_EQ(counter.word(), 0x1'0000'0002U);
    ASSERT_EQ(opcodes_of(pair.world.log), (Numbers{kFetchAdd, kAtomicAcknowledge}));
    EXPECT_EQ(pair.world.log[0].swap_add, 0x1'0000'0012U);
    EXPECT_EQ(pair.world.log[1].original, 0xffff'ffff'ffff'fff0);
}

TEST_P(WithAtomics, CompareSwapSwapsOnlyOnAMatch)
{
    Pair pair{format()};
    Region& lock = pair.server.expose_word(5);
    Region& original = pair.client.expose(8);

    EXPECT_EQ(pair.client.execute(compare_swap(original.sge(), lock.at(), 4, 9)).opcode, HCA_WC_COMPARE_SWAP);
    EXPECT_EQ(lock.word(), 5U);
    pair.client.execute(compare_swap(original.sge(), lock.at(), 5, 9));

    EXPECT_EQ(lock.word(), 9U);
    EXPECT_EQ(original.word(), 5U);
    EXPECT_EQ(pair.world.log[0].compare, 4U);
    EXPECT_EQ(pair.world.log[0].swap_add, 9U);
}

TEST_P(WithAtomics, RepeatedAtomicsAreAnsweredFromTheirSavedResults)
{
    constexpr u32 kCount = 16;
    Pair pair{format()};
    Region& counter = pair.server.expose_word(40);
    Region& originals = pair.client.expose(8 * kCount);
    pair.to_client.down = true;
    for (u32 i = 0; i < kCount; ++i)
        pair.client.qp.post(fetch_add(originals.sge(8 * i, 8), counter.at(), 2));

    pair.world.run_for(kMoment);
    pair.to_client.down = false;
    pair.run_until_idle();

    EXPECT_EQ(statuses_of(pair.client.send_cq.poll()), Numbers(kCount, HCA_SUCCESS));
    EXPECT_EQ(counter.word(), 40 + 2 * kCount);
    for (u32 i = 0; i < kCount; ++i)
        EXPECT_EQ(originals.word(8 * i), 40 + 2 * i);
}

TEST_P(WithAtomics, ALaterAckDoesNotCompleteAnUnansweredAtomic)
{
    Pair pair{format()};
    Region& counter = pair.server.expose_word(40);
    Region& original = pair.client.expose_word(0);
    pair.to_client.drop_next(kAtomicAcknowledge);

    pair.client.qp.post(fetch_add(original.sge(), counter.at(), 2).with_id(1));
    pair.client.qp.post(write({}, {}).with_id(2));

    EXPECT_EQ(pair.client.send_cq.await().wr_id, 1U);
    EXPECT_EQ(original.word(), 40U);
    EXPECT_EQ(pair.client.send_cq.await().wr_id, 2U);
    EXPECT_EQ(counter.word(), 42U);
}

TEST_P(WithAtomics, AtomicsAndReadsShareTheDepth)
{
    Pair pair{scene({.max_rd_atomic = 2})};
    const hca_sge local = pair.client.expose(8).sge();
    const Remote remote = pair.server.expose(8).at();
    pair.to_server.down = true;
    for (const Request& request : {read(local, remote), fetch_add(local, remote, 1), fetch_add(local, remote, 1)})
        pair.client.qp.post(request);

    pair.world.run_for(kMoment);

    EXPECT_EQ(opcodes_of(pair.world.log), (Numbers{kReadRequest, kFetchAdd}));
}

TEST_P(WithAtomics, AMisalignedAtomicIsAnInvalidRequest)
{
    Pair pair{format()};
    Region& target = pair.server.expose(16);
    const Bytes before = target.bytes();

    EXPECT_EQ(pair.client.execute(fetch_add(pair.client.expose(8).sge(), target.at(4), 1)).status,
              HCA_REMOTE_INVALID_REQUEST);
    EXPECT_EQ(target.bytes(), before);
    EXPECT_EQ(pair.server.qp.events, Events{HCA_EVENT_QP_REQUEST_ERROR});
}

TEST_P(WithAtomics, AnAlignedIovaOverMemoryThatStraddlesPagesIsRefused)
{
    Pair pair{format()};
    Memory& memory = pair.world.allocate(16, Layout::kScattered, 4092);
    const Bytes before = memory.bytes();
    const auto target = pair.server.host.register_memory(pair.server.pd, memory, kAllAccess, nullptr, 0x1000);

    EXPECT_TRUE(target.error == -EINVAL ||
                !succeeded(pair.client.execute(fetch_add(pair.client.expose(8).sge(), target->at(), 1))));
    EXPECT_EQ(memory.bytes(), before);
}

TEST_P(WithAtomics, AnAtomicThatOverhangsItsRegionIsAnAccessError)
{
    Pair pair{format()};

    EXPECT_EQ(pair.client.execute(fetch_add(pair.client.expose(8).sge(), pair.server.expose(15).at(8), 1)).status,
              HCA_REMOTE_ACCESS_ERROR);
}

TEST_P(WithAtomics, AnAtomicNeedsEightWritableBytesForItsResult)
{
    for (const bool too_short : {false, true}) {
        Pair pair{format()};
        Region& result = too_short ? pair.client.expose(4) : pair.client.expose(8, 0);
        const Bytes before = result.bytes();

        const int error = pair.client.qp.try_post(fetch_add(result.sge(), pair.server.expose(8).at(), 1));

        EXPECT_TRUE(error == -EINVAL || pair.client.send_cq.await().status ==
                                            (too_short ? HCA_LOCAL_LENGTH_ERROR : HCA_LOCAL_PROTECTION_ERROR));
        EXPECT_EQ(result.bytes(), before);
    }
}

TEST_P(WithAtomicWrite, AtomicWriteStoresEightBytesOnce)
{
    Pair pair{of_processes()};
    Region& target = pair.server.expose_word(1);
    pair.to_client.drop_next(kReadResponseOnly);
    pair.client.qp.post(atomic_write(pair.client.expose_word(0x0102'0304'0506'0708).sge(), target.at()));

    pair.world.run_for(kMoment);
    EXPECT_EQ(target.word(), 0x0102'0304'0506'0708U);
    target.memory->set_word(0, 2);
    const hca_wc wc = pair.client.send_cq.await();

    EXPECT_TRUE(succeeded(wc));
    EXPECT_EQ(wc.opcode, HCA_WC_ATOMIC_WRITE);
    EXPECT_EQ(target.word(), 2U);
    EXPECT_EQ(pair.world.log[0].opcode, kAtomicWrite);
    EXPECT_EQ(pair.world.log[0].length, 8U);
}

TEST_P(WithAtomicWrite, AtomicWriteNeedsAlignmentAndTheRightToWrite)
{
    for (const bool aligned : {false, true}) {
        Pair pair{of_processes()};
        Region& target = pair.server.expose(16, aligned ? kAllAccess & ~HCA_REMOTE_WRITE : kAllAccess);
        const Bytes before = target.bytes();

        const hca_wc wc =
            pair.client.execute(atomic_write(pair.client.expose_word(7).sge(), target.at(aligned ? 8 : 4)));

        EXPECT_EQ(wc.status, aligned ? HCA_REMOTE_ACCESS_ERROR : HCA_REMOTE_INVALID_REQUEST);
        EXPECT_EQ(target.bytes(), before);
    }
}

TEST_P(WithFlush, FlushIsAnsweredByAnEmptyReadResponse)
{
    Pair pair{of_processes()};
    Region& target = pair.server.expose(9000);
    pair.to_client.drop_next(kReadResponseOnly);

    for (const u8 selectivity : {kRange, kWholeRegion}) {
        const hca_wc wc = pair.client.execute(flush(target.at(), 9000, kGlobalVisibility, selectivity));
        EXPECT_TRUE(succeeded(wc));
        EXPECT_EQ(wc.opcode, HCA_WC_FLUSH);
        EXPECT_EQ(pair.world.sent(kFlush).back().flush, u32{selectivity} << 4 | kGlobalVisibility);
        EXPECT_EQ(pair.world.log.back().opcode, kReadResponseOnly);
        EXPECT_TRUE(pair.world.log.back().payload.empty());
    }
    EXPECT_EQ(psns_of(pair.world.sent(kFlush), pair.client.qp.first_psn), (Numbers{0, 0, 1}));
}

TEST_P(WithFlush, FlushChecksItsRangeAndRights)
{
    for (int flaw = 0; flaw < 3; ++flaw) {
        Pair pair{of_processes()};
        Region& target = pair.server.expose(100, flaw == 0 ? kAllAccess & ~HCA_FLUSH_GLOBAL : kAllAccess);

        const hca_wc wc = pair.client.execute(
            flush(target.at(), flaw == 1 ? 101 : 100, flaw == 2 ? kPersistence : kGlobalVisibility, kRange));

        EXPECT_TRUE(wc.status == HCA_REMOTE_ACCESS_ERROR || (flaw == 2 && wc.status == HCA_REMOTE_INVALID_REQUEST))
            << flaw << ": " << +wc.status;
    }
}

TEST_P(EveryFormat, AnOperationThatIsNotAdvertisedIsRefusedAtBothEnds)
{
    Pair pair{Scene{.format = format_named("rxe"), .server_format = format()}};
    Region& counter = pair.server.expose_word(1);
    Region& original = pair.client.expose_word(0);

    const int posted = pair.server.qp.try_post(fetch_add(pair.server.expose(8).sge(), original.at(), 0));
    const hca_wc asked = pair.client.execute(fetch_add(pair.client.expose(8).sge(), counter.at(), 1));

    EXPECT_EQ(posted == 0, traits().atomics);
    EXPECT_EQ(asked.status, traits().atomics ? HCA_SUCCESS : HCA_REMOTE_INVALID_REQUEST);
    EXPECT_EQ(counter.word(), traits().atomics ? 2U : 1U);
}

}  // namespace
}  // namespace sim
