// SPDX-License-Identifier: GPL-2.0
// Random work in both directions over a random bad network, checked against a model of memory and completions.
// SOFTHCA_SEEDS says how many runs each test makes, and SOFTHCA_FIRST_SEED where they start.
#include <algorithm>

#include "kunit/host/unit/path_stage.h"
#include "kunit/host/unit/strict_stage.h"

namespace sim {
namespace {

constexpr u32 kTidBytes = 256 * kKiB;

enum class Pages : bool { kPinned, kComeAndGo };

// One end's requests, and what they must leave behind if each runs once and in order.
class Workload {
public:
    Workload(End& from, End& to, u32 longest, Traits traits, Pages pages)
        : from_(from), to_(to), random_(from.host.world.random), longest_(longest), traits_(traits), pages_(pages),
          source_(expose(from, longest + 100, random_.below(kPageBytes))),
          target_(expose(to, longest + longest / 2, random_.below(kPageBytes))), counter_(expose(to, sizeof(u64))),
          model_(target_.bytes()), count_(counter_.word())
    {
    }

    void evict_a_page()
    {
        if (paged_.empty())
            return;
        const Memory& memory = *paged_[random_.below(random_.chance(0.5) ? paged_.size() : 1 + paged_.size() / 8)];
        kernel().paging.evict((memory.address() + random_.below(memory.size())) & -u64{kPageBytes});
    }

    void post_one()
    {
        const u32 length = random_.chance(0.4) ? random_.between(longest_ * 2 / 3, longest_) : random_.below(3000);
        const u32 kind = random_.below(10);
        Request request = kind < 4 ? make_write(length) : kind < 7 ? make_read(length) : make_other(length, kind);
        if (random_.chance(0.25))
            request.unsignalled();
        else
            signalled_.push_back(wr_id_);
        from_.qp.post(request.with_id(wr_id_++));
    }

    void finish()
    {
        signalled_.push_back(wr_id_);
        from_.qp.post(write({}, {}).with_id(wr_id_));
    }

    void verify()
    {
        const auto sent = from_.send_cq.poll();
        EXPECT_EQ(wr_ids_of(sent), signalled_);
        EXPECT_EQ(statuses_of(sent), Numbers(sent.size(), HCA_SUCCESS));
        EXPECT_EQ(wr_ids_of(to_.recv_cq.poll()), receives_);
        EXPECT_TRUE(target_.bytes() == model_);
        EXPECT_EQ(counter_.word(), count_);
        for (const auto& [region, expected] : results_)
            EXPECT_TRUE(region->bytes(0, expected.size()) == expected);
    }

private:
    Region& expose(End& end, u32 bytes, u32 page_offset = 0)
    {
        if (pages_ == Pages::kPinned || random_.chance(0.2))
            return end.expose(bytes, kAllAccess, Layout::kScattered, page_offset);
        Memory& memory = *paged_.emplace_back(&end.host.world.allocate(bytes, Layout::kScattered, page_offset));
        kernel().paging.evict(memory);
        if (random_.chance(0.2))
            return *end.host.register_range(end.pd, memory, {0, ~u64{0}, 0, kAllAccess | HCA_ON_DEMAND});
        return *end.host.register_memory(end.pd, memory, kAllAccess | HCA_ON_DEMAND);
    }

    Sges pieces(const Region& region, u32 offset, u32 length)
    {
        if (length < 2 || random_.chance(0.6))
            return region.sge(offset, length);
        const u32 cut = random_.between(1, length - 1);
        return {region.sge(offset, cut), region.sge(offset + cut, length - cut)};
    }

    // Without a fence, a READ may see a later WRITE.
    Request make_write(u32 length)
    {
        const u32 from = random_.below(100);
        const u32 to = random_.below(model_.size() - length);
        std::ranges::copy(source_.bytes(from, length), model_.begin() + to);
        Request request = write(pieces(source_, from, length), target_.at(to));
        if (std::exchange(reading_, false))
            request.flagged(HCA_FENCE);
        if (random_.chance(0.2))
            expect_receive({}, request.with_immediate(1));
        return request;
    }

    Request make_read(u32 length)
    {
        const u32 from = random_.below(model_.size() - length);
        Region& copy = expose(from_, length + 1);
        results_.emplace_back(&copy, Bytes(model_.begin() + from, model_.begin() + from + length));
        reading_ = true;
        const bool may_scatter = from_.host.limits().max_sge_rd > 1;
        return read(may_scatter ? pieces(copy, 0, length) : Sges{copy.sge(0, length)}, target_.at(from));
    }

    Request make_other(u32 length, u32 kind)
    {
        if (kind == 9 && traits_.atomics) {
            Region& original = expose(from_, sizeof(u64));
            const auto* before = reinterpret_cast<const u8*>(&count_);
            results_.emplace_back(&original, Bytes(before, before + sizeof(count_)));
            count_ += wr_id_;
            return fetch_add(original.sge(), counter_.at(), wr_id_);
        }
        length = std::min(length, 20'000U);
        Region& inbox = expose(to_, length + 1);
        results_.emplace_back(&inbox, source_.bytes(0, length));
        return expect_receive(inbox.sge(), send(pieces(source_, 0, length)));
    }

    // Receives are posted in order, but often late.
    Request expect_receive(const Sges& sges, const Request& request)
    {
        World& world = to_.host.world;
        receive_at_ = std::max(receive_at_, world.now()) + (random_.chance(0.3) ? random_.below(kMillisecond) : 0);
        world.after(receive_at_ - world.now(), [this, sges, wr_id = wr_id_] { to_.receive(sges, wr_id); });
        receives_.push_back(wr_id_);
        return request;
    }

    End& from_;
    End& to_;
    Random& random_;
    u32 longest_;
    Traits traits_;
    Pages pages_;
    std::vector<Memory*> paged_;
    Region &source_, &target_, &counter_;

    Bytes model_;
    u64 count_;
    u64 wr_id_ = 1;
    bool reading_ = false;
    Time receive_at_ = 0;
    Numbers signalled_, receives_;
    std::vector<std::pair<Region*, Bytes>> results_;
};

void spoil(Host& host, Random& random)
{
    host.link.delay = random.pick<Time>({kMicrosecond, 20 * kMicrosecond, kMillisecond});
    host.link.faults = {.loss = random.pick({0.0, 0.002, 0.03}),
                        .duplication = random.pick({0.0, 0.02}),
                        .corruption = random.pick({0.0, 0.01}),
                        .reordering = random.pick({0.0, 0.0, 0.05}),
                        .reorder_delay = random.pick<Time>({30 * kMicrosecond, 2 * kMillisecond})};
    host.link.splitting = random.pick({0.0, 0.1, 1.0});
    host.link.bytes_per_second = random.pick<u64>({0, 0, 20'000'000, 500'000'000});
    host.link.queue_bytes = random.pick({32 * kKiB, 128 * kKiB});
    host.link.marking_bytes = random.pick({0U, 16 * kKiB});
    host.link.queue_is_local = random.chance(0.5);
    host.link.fixed_ids = random.chance(0.1);
    host.conditions = {.send_budget = random.pick({1U, 9000U, 256 * kKiB}),
                       .receive_budget = random.pick({1U, 256 * kKiB}),
                       .room = random.pick({0U, 64 * kKiB}),
                       .busy = random.pick({0.0, 0.05}),
                       .local_drop = random.pick({0.0, 0.01}),
                       .piece_bytes = random.pick({0U, 3000U}),
                       .wake_jitter = random.pick<Time>({0, 50 * kMicrosecond}),
                       .cheap_vectors = random.chance(0.5),
                       .scalar = random.chance(0.2),
                       .tracing = random.chance(0.3)};
}

// Some faults outlast a QP's patience, and some race with an eviction.
void churn(World& world, Workload& forth, Workload& back, Random& random)
{
    const auto evict = [&] { (random.chance(0.7) ? forth : back).evict_a_page(); };
    const double slow = random.pick({0.0, 0.0, 0.1});
    kernel().paging.fault_time = [&random, slow] {
        return random.below(random.chance(slow) ? 700 * kMillisecond : 200 * kMicrosecond);
    };
    kernel().paging.after_read = [&random, evict] {
        if (random.chance(0.2))
            evict();
    };
    const Time span = random.pick({3 * kMillisecond, 50 * kMillisecond, kSecond});
    for (u32 left = 300; left != 0; --left)
        world.after(random.below(span), evict);
}

// `variant` says which format, whose queues, and which extensions. The seed decides the rest.
void run_seed(const Scene& variant, u64 seed, Pages pages)
{
    const u32 format = variant.format;
    const bool tid = variant.tid_always || (variant.tid && seed % 8 == 0);
    Random choices{~seed};
    const u8 depth = choices.pick({1, 4, 16});
    const Connection connection{.ipv6 = choices.chance(0.3),
                                .mtu = tid ? choices.pick({512U, 1024U, 4096U}) : choices.pick({256U, 1024U, 4096U}),
                                .timeout = 14,
                                .max_rd_atomic = depth,
                                .max_dest_rd_atomic = depth};
    Pair pair{Scene{.format = format,
                    .seed = seed,
                    .batching = choices.chance(0.8),
                    .tid = variant.tid,
                    .tid_always = variant.tid_always,
                    .tid_flows = choices.pick({1U, 3U, 0U}),
                    .strict = {.mode = variant.strict.mode, .seed = seed},
                    .processes = variant.processes,
                    .connection = connection,
                    .first_psn = choices.chance(0.5) ? kPsnMask - choices.below(50) : choices.below(kPsnMask),
                    .state = HCA_RTR}};
    pair.world.logging = false;
    if (choices.chance(0.25))
        limit_features(pair, choices.below(16));
    connect(pair.client.qp, pair.server.qp, connection);
    if (choices.chance(0.8))
        pair.run_until_idle();
    spoil(pair.client.host, choices);
    spoil(pair.server.host, choices);
    kernel().atomic_allocation_failure = choices.pick({0.0, 0.0, 0.3});

    const u32 longest = tid ? 2 * kTidBytes : 20'000;
    Workload forth{pair.client, pair.server, longest, traits_of(format), pages};
    Workload back{pair.server, pair.client, longest, traits_of(format), pages};
    if (pages == Pages::kComeAndGo)
        churn(pair.world, forth, back, choices);
    for (u32 left = tid ? 12 : 40; left != 0; --left) {
        (choices.chance(0.7) ? forth : back).post_one();
        if (choices.chance(0.2))
            pair.world.run_for(choices.below(500 * kMicrosecond));
    }
    forth.finish();
    back.finish();
    pair.run_until_idle();
    kernel().atomic_allocation_failure = 0;

    forth.verify();
    back.verify();
    EXPECT_TRUE(blameless(pair));
    EXPECT_LT(pair.client.qp.runs + pair.server.qp.runs, 100'000U) << "A QP spins while it waits.";
    EXPECT_EQ(pair.client.host.census().tid_flows + pair.server.host.census().tid_flows, 0U);
    EXPECT_EQ(pair.client.host.census().held_bytes + pair.server.host.census().held_bytes, 0U);
}

void run_seeds(const Scene& variant, u64 usual, Pages pages = Pages::kPinned)
{
    const u64 first = number_from_environment("SOFTHCA_FIRST_SEED", 1 + variant.format * 1'000'000);
    const u64 end = first + number_from_environment("SOFTHCA_SEEDS", usual);
    for (u64 seed = first; seed < end && !testing::Test::HasFailure(); ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        run_seed(variant, seed, pages);
    }
}

TEST_P(EveryFormat, SeededPlainWorkMatchesTheModel)
{
    run_seeds({.format = format()}, 150);
}

TEST_P(EveryFormat, SeededTidWorkMatchesTheModel)
{
    run_seeds({.format = format(), .tid = true, .tid_always = true}, 40);
}

TEST_P(EveryFormat, SeededSelectiveRepeatMatchesTheModel)
{
    run_seeds({.format = format(), .tid = true}, 150);
}

TEST_P(EveryFormat, SeededSelectiveRepeatOfProcessesMatchesTheModel)
{
    run_seeds({.format = format(), .tid = true, .processes = true}, 50);
}

TEST_P(EveryFormat, SeededPlainWorkOfProcessesMatchesTheModel)
{
    run_seeds({.format = format(), .processes = true}, 100);
}

TEST_P(EveryFormat, SeededTidWorkOfProcessesMatchesTheModel)
{
    run_seeds({.format = format(), .tid = true, .tid_always = true, .processes = true}, 15);
}

TEST_P(EveryFormat, SeededWorkOnStrictDevicesMatchesTheModelAndIsNotBlamed)
{
    run_seeds({.format = format(), .tid = true, .strict = {HCA_STRICT_ON}, .processes = true}, 30);
    run_seeds({.format = format(), .tid = true, .strict = {HCA_STRICT_ON}}, 10, Pages::kComeAndGo);
}

TEST_P(EveryFormat, SeededPlainWorkOnDemandMatchesTheModel)
{
    run_seeds({.format = format()}, 50, Pages::kComeAndGo);
}

TEST_P(EveryFormat, SeededSelectiveRepeatOnDemandMatchesTheModel)
{
    run_seeds({.format = format(), .tid = true}, 15, Pages::kComeAndGo);
}

TEST_P(EveryFormat, SeededTidWorkOnDemandMatchesTheModel)
{
    run_seeds({.format = format(), .tid = true, .tid_always = true}, 15, Pages::kComeAndGo);
}

}  // namespace
}  // namespace sim
