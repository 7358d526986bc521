// SPDX-License-Identifier: GPL-2.0
// The calls that make, change and destroy everything but QPs.
#pragma once

#include <unistd.h>

#include "random_verbs/world.h"

namespace random_verbs {

inline Outcome alloc_pd(const Turn& turn)
{
    return accepted_if(turn.side.pds.add(turn.chance, share(ibv_alloc_pd(turn.side.context), ibv_dealloc_pd)));
}

inline Outcome open_xrcd(const Turn& turn)
{
    const int file = turn.chance.one_in(2) ? open("/dev/null", O_RDONLY) : turn.chance.mostly(-1, {9999});
    const bool opened = turn.side.xrcds.add(turn.chance, turn.side.open_xrcd(file));
    close(file);
    return accepted_if(opened);
}

// Some are short enough to overflow.
inline int cq_entries(Chance& chance)
{
    return static_cast<int>(chance.mostly(1 + chance.below(chance.one_in(12) ? 8 : 1500), {0, 1U << 30, ~0U}));
}

inline Outcome create_cq(const Turn& turn)
{
    auto& [world, side, chance] = turn;
    const int vectors = side.context->num_comp_vectors;
    ibv_cq_init_attr_ex wanted{.cqe = static_cast<uint32_t>(cq_entries(chance)),
                               .channel = chance.one_in(5) ? nullptr : side.channel.get(),
                               .comp_vector = chance.mostly(chance.below(vectors), {static_cast<uint32_t>(vectors)}),
                               .wc_flags = chance.with_a_stray_bit(IBV_WC_STANDARD_FLAGS, 12),
                               .comp_mask = chance.of<uint32_t>({0, 0, 0, IBV_CQ_INIT_ATTR_MASK_FLAGS}),
                               .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN};
    ibv_cq* made = chance.one_in(4) ? ibv_cq_ex_to_cq(ibv_create_cq_ex(side.context, &wanted))
                                    : ibv_create_cq(side.context, static_cast<int>(wanted.cqe), nullptr, wanted.channel,
                                                    static_cast<int>(wanted.comp_vector));
    return accepted_if(side.cqs.add(chance, share(made, ibv_destroy_cq)));
}

inline Outcome resize_cq(const Turn& turn)
{
    const auto cq = turn.side.cqs.pick(turn.chance);
    return cq ? accepted_if(ibv_resize_cq(cq.get(), cq_entries(turn.chance)) == 0) : Outcome::kNone;
}

inline Outcome arm_cq(const Turn& turn)
{
    const auto cq = turn.side.cqs.pick(turn.chance);
    return cq ? accepted_if(ibv_req_notify_cq(cq.get(), turn.chance.one_in(3)) == 0) : Outcome::kNone;
}

inline Outcome get_cq_event(const Turn& turn)
{
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    if (ibv_get_cq_event(turn.side.channel.get(), &cq, &unused) != 0)
        return Outcome::kNone;
    ibv_ack_cq_events(cq, 1);
    return Outcome::kAccepted;
}

inline Outcome get_async_event(const Turn& turn)
{
    ibv_async_event event;
    if (ibv_get_async_event(turn.side.context, &event) != 0)
        return Outcome::kNone;
    ibv_ack_async_event(&event);
    CHECK(event.event_type != IBV_EVENT_DEVICE_FATAL);
    return Outcome::kAccepted;
}

inline Outcome create_srq(const Turn& turn)
{
    auto& [world, side, chance] = turn;
    const auto pd = turn.pd();
    const auto xrcd = chance.one_in(2) ? turn.xrcd() : nullptr;
    const auto cq = xrcd ? side.cqs.pick(chance) : nullptr;
    ibv_srq_init_attr_ex wanted{.attr = {chance.size(64, side.limits.max_srq_wr),
                                         chance.size(4, side.limits.max_srq_sge), chance.mostly(0U, {1, ~0U})},
                                .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                                             IBV_SRQ_INIT_ATTR_CQ,
                                .srq_type = IBV_SRQT_XRC,
                                .pd = pd.get(),
                                .xrcd = xrcd.get(),
                                .cq = cq.get()};
    ibv_srq_init_attr plain{.attr = wanted.attr};
    ibv_srq* made = cq ? ibv_create_srq_ex(side.context, &wanted) : ibv_create_srq(pd.get(), &plain);
    return accepted_if(side.srqs.add(chance, share(made, ibv_destroy_srq, pd, xrcd, cq)));
}

inline Outcome modify_srq(const Turn& turn)
{
    auto& [world, side, chance] = turn;
    const auto srq = side.srqs.pick(chance);
    if (!srq)
        return Outcome::kNone;
    ibv_srq_attr attr{};
    ibv_query_srq(srq.get(), &attr);
    attr = {.max_wr = chance.size(100, side.limits.max_srq_wr), .srq_limit = chance.size(8, attr.max_wr)};
    return accepted_if(ibv_modify_srq(srq.get(), &attr, static_cast<int>(chance.below(4))) == 0);
}

inline std::span<uint8_t> part_of(std::span<uint8_t> bytes, Chance& chance)
{
    const uint32_t skipped = chance.below(bytes.size() / 2);
    return bytes.subspan(skipped, chance.mostly<size_t>(bytes.size() - skipped - chance.below(5000), {0, 1}));
}

inline unsigned region_access(const Turn& turn)
{
    const unsigned usual =
        turn.side.rights | IBV_ACCESS_LOCAL_WRITE | (turn.side.limits.max_mw ? IBV_ACCESS_MW_BIND : 0);
    return turn.chance.with_a_stray_bit(turn.chance.one_in(3) ? usual | IBV_ACCESS_ON_DEMAND : usual, 10);
}

inline Outcome reg_mr(const Turn& turn)
{
    auto& [world, side, chance] = turn;
    const bool read_only = chance.one_in(5);
    const std::span<uint8_t> bytes = part_of(read_only ? world.arena.readable() : world.arena.writable(), chance);
    const unsigned harmless = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND | IBV_ACCESS_ON_DEMAND;
    const unsigned access = region_access(turn) & (read_only ? harmless : ~0U);
    const uint64_t own = reinterpret_cast<uintptr_t>(bytes.data());
    const uint64_t address = chance.mostly(chance.one_in(5) ? own % 4096 : own, {1, own % 4096 - 4096});
    const auto pd = turn.pd();
    const auto mr = share(ibv_reg_mr_iova2(pd.get(), bytes.data(), bytes.size(), address, access), ibv_dereg_mr, pd);
    return accepted_if(mr && side.regions.add(chance, std::make_shared<Region>(Region{mr, address})));
}

inline Outcome reg_dm_mr(const Turn& turn)
{
    auto& [world, side, chance] = turn;
    ibv_alloc_dm_attr wanted{.length = chance.size(20'000, 128 << 10), .log_align_req = chance.mostly(0U, {12, 63})};
    const auto memory = share(ibv_alloc_dm(side.context, &wanted), ibv_free_dm);
    if (!memory)
        return Outcome::kRefused;
    const auto pd = turn.pd();
    const auto mr = share(ibv_reg_dm_mr(pd.get(), memory.get(), chance.mostly(0UL, {64, ~63UL}), wanted.length,
                                        side.rights | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ZERO_BASED),
                          ibv_dereg_mr, pd, memory);
    return accepted_if(mr && side.regions.add(chance, std::make_shared<Region>(Region{mr, 0})));
}

// It always moves to writable memory, since it may gain the right to write.
inline Outcome rereg_mr(const Turn& turn)
{
    auto& [world, side, chance] = turn;
    const auto region = side.regions.pick(chance);
    if (!region)
        return Outcome::kNone;
    const std::span<uint8_t> bytes = part_of(world.arena.writable(), chance);
    const bool rights = chance.one_in(2);
    const int what = IBV_REREG_MR_CHANGE_TRANSLATION | (rights ? IBV_REREG_MR_CHANGE_ACCESS : 0) |
                     (chance.one_in(2) ? IBV_REREG_MR_CHANGE_PD : 0);
    return accepted_if(ibv_rereg_mr(region->mr.get(), what, side.pd.get(), bytes.data(), bytes.size(),
                                    rights ? static_cast<int>(region_access(turn)) : 0) == 0);
}

inline Outcome discard_pages(const Turn& turn)
{
    const std::span<uint8_t> pages = turn.world.arena.writable().subspan(size_t{4096} * turn.chance.below(56));
    return accepted_if(madvise(pages.data(), size_t{4096} * 8, MADV_DONTNEED) == 0);
}

inline Outcome alloc_mw(const Turn& turn)
{
    const auto pd = turn.pd();
    const auto type = turn.chance.mostly(turn.chance.of({IBV_MW_TYPE_1, IBV_MW_TYPE_2}), {ibv_mw_type{}});
    return accepted_if(turn.side.windows.add(turn.chance, share(ibv_alloc_mw(pd.get(), type), ibv_dealloc_mw, pd)));
}

inline Outcome create_ah(const Turn& turn)
{
    const auto pd = turn.pd();
    ibv_ah_attr to = path(turn, turn.chance.one_in(4) ? group(0) : turn.any_side().gid);
    return accepted_if(turn.side.ahs.add(turn.chance, share(ibv_create_ah(pd.get(), &to), ibv_destroy_ah, pd)));
}

inline Outcome destroy(const Turn& turn)
{
    auto& [world, side, chance] = turn;
    const auto from = [&turn](auto& pool) { return pool.drop(turn.chance) ? Outcome::kAccepted : Outcome::kNone; };
    switch (chance.below(10)) {
    case 0:
        return from(side.pds);
    case 1:
        return from(side.xrcds);
    case 2:
        return from(side.cqs);
    case 3:
        return from(side.srqs);
    case 4:
        return from(side.regions);
    case 5:
        return from(side.windows);
    case 6:
        return from(side.ahs);
    case 7:
        return from(side.opened_qps);
    default:
        return from(side.qps);
    }
}

}  // namespace random_verbs
