// SPDX-License-Identifier: GPL-2.0
// What the threads of one round share: memory, and the objects that they have made on each device.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <mutex>
#include <random>
#include <utility>

#include "support/process.h"

namespace random_verbs {

using namespace support;

class Chance {
public:
    // Some threads seldom make a mistake, so that their QPs live to carry traffic.
    explicit Chance(uint32_t seed) : engine_(seed), mistakes_one_in_(of({30U, 300U, 3000U})) {}

    uint32_t any() { return engine_(); }
    uint32_t below(uint32_t bound) { return any() % bound; }
    bool one_in(uint32_t odds) { return below(odds) == 0; }
    bool errs() { return one_in(mistakes_one_in_); }

    template <typename T>
    T of(std::initializer_list<T> choices)
    {
        return choices.begin()[below(choices.size())];
    }

    template <typename T>
    T mostly(T legal, std::initializer_list<std::type_identity_t<T>> mistakes)
    {
        return errs() ? of(mistakes) : legal;
    }

    uint32_t with_a_stray_bit(uint32_t legal, uint32_t width) { return errs() ? legal ^ (1U << below(width)) : legal; }
    uint32_t size(uint32_t usual, uint32_t limit) { return mostly(1 + below(usual), {0, limit + 1, 1U << 30, ~0U}); }

private:
    std::mt19937 engine_;
    uint32_t mistakes_one_in_;
};

// An object is destroyed by whichever thread lets go of it last, since no provider survives a call on a freed one.
template <typename T>
using Shared = std::shared_ptr<T>;

// Keeps `parents` for as long as the object. The result is null if `made` is.
template <typename T, typename... Parents>
Shared<T> share(T* made, int (*destroy)(T*), Parents... parents)
{
    return made ? Shared<T>{made, [destroy, kept = std::tuple{parents...}](T* object) { destroy(object); }} : nullptr;
}

template <typename T, size_t kSlots>
class Pool {
public:
    // Null only if the pool is empty.
    Shared<T> pick(Chance& chance)
    {
        const std::scoped_lock locked{mutex_};
        for (size_t first = chance.below(kSlots), i = 0; i < kSlots; ++i) {
            if (const Shared<T>& found = slots_[(first + i) % kSlots])
                return found;
        }
        return nullptr;
    }

    // Drops whatever had the slot, outside the lock. Returns false if there was nothing to add.
    bool add(Chance& chance, Shared<T> object)
    {
        if (!object)
            return false;
        exchange(chance, std::move(object));
        return true;
    }

    bool drop(Chance& chance) { return exchange(chance, nullptr) != nullptr; }

private:
    Shared<T> exchange(Chance& chance, Shared<T> object)
    {
        const std::scoped_lock locked{mutex_};
        return std::exchange(slots_[chance.below(kSlots)], std::move(object));
    }

    std::mutex mutex_;
    std::array<Shared<T>, kSlots> slots_;
};

// Only `writable` is ever registered with a right to write, so a change to the memory around it is the device's fault.
class Arena {
public:
    static constexpr uint32_t kPart = 256 << 10;

    Arena()
        : all_(static_cast<uint8_t*>(
                   mmap(nullptr, size_t{3} * kPart, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
               size_t{3} * kPart)
    {
        fill(readable(), 1);
        fill(all_.last(kPart), 2);
    }

    std::span<uint8_t> readable() const { return all_.first(kPart); }
    std::span<uint8_t> writable() const { return all_.subspan(kPart, kPart); }
    bool intact() const { return holds(readable(), 1) && holds(all_.last(kPart), 2); }

private:
    std::span<uint8_t> all_;
};

// What a request needs to know of a region or a window. It may outlast them.
struct Range {
    uint64_t address;
    uint32_t length, lkey, rkey;
};

struct Region {
    Range range() const { return {address, static_cast<uint32_t>(mr->length), mr->lkey, mr->rkey}; }

    Shared<ibv_mr> mr;
    uint64_t address;  // As requests name its first byte.
};

struct Side;

struct QueuePair {
    Shared<ibv_qp> qp;
    Shared<ibv_srq> srq;
    ibv_qp_cap caps;
    ibv_qp_ex* extended;  // Null unless it was made for the ibv_wr_* calls.
    std::atomic<Side*> peer_side;
    std::atomic<uint32_t> peer_number;
};

// One device. Most objects use `pd` and `xrcd`, and most requests `home`, which last the round and so fit together.
struct Side {
    Side(const Device& opened, const Arena& arena)
        : device(opened), context(opened.context()), limits(opened.limits()), gid(opened.gid()),
          rights(limits.atomic_cap ? kRemoteAccess : kRemoteAccess & ~IBV_ACCESS_REMOTE_ATOMIC),
          channel(own(ibv_create_comp_channel(context))), pd(share(must(ibv_alloc_pd(context)), ibv_dealloc_pd)),
          xrcd(open_xrcd(-1))
    {
        const std::span<uint8_t> bytes = arena.writable();
        const unsigned access = rights | IBV_ACCESS_LOCAL_WRITE | (limits.max_mw ? IBV_ACCESS_MW_BIND : 0);
        home = std::make_shared<Region>(
            Region{share(must(ibv_reg_mr(pd.get(), bytes.data(), bytes.size(), access)), ibv_dereg_mr, pd),
                   reinterpret_cast<uintptr_t>(bytes.data())});
        for (const int events : {context->async_fd, channel->fd})
            must(fcntl(events, F_SETFL, O_NONBLOCK));
    }

    Shared<ibv_xrcd> open_xrcd(int file) const
    {
        ibv_xrcd_init_attr wanted{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, file, O_CREAT};
        return share(ibv_open_xrcd(context, &wanted), ibv_close_xrcd);
    }

    const Device& device;
    ibv_context* context;
    ibv_device_attr limits;
    ibv_gid gid;
    unsigned rights;  // The remote ones that the format has.
    Owned<ibv_comp_channel> channel;
    Shared<ibv_pd> pd;
    Shared<ibv_xrcd> xrcd;
    Shared<Region> home;

    Pool<ibv_pd, 2> pds;
    Pool<ibv_xrcd, 2> xrcds;
    Pool<ibv_cq, 3> cqs;
    Pool<ibv_srq, 3> srqs;
    Pool<Region, 4> regions;
    Pool<ibv_mw, 3> windows;
    Pool<ibv_ah, 2> ahs;
    Pool<QueuePair, 4> qps;
    Pool<ibv_qp, 2> opened_qps;
};

struct World {
    World(const Devices& devices, Range bystanders)
        : sides{{{devices.server, arena}, {devices.client, arena}}}, foreign(bystanders)
    {
    }

    Arena arena;
    std::array<Side, 2> sides;
    Range foreign;  // Another process's region, which no request may reach.
};

// One thread's turn: a call is made on `side`.
struct Turn {
    Side& any_side() const { return world.sides[chance.below(2)]; }

    // The side's own, or now and then one that other objects are unlikely to share.
    template <typename T, size_t kSlots>
    Shared<T> usually(const Shared<T>& usual, Pool<T, kSlots>& others, uint32_t odds = 12) const
    {
        const Shared<T> other = chance.one_in(odds) ? others.pick(chance) : nullptr;
        return other ? other : usual;
    }

    Shared<ibv_pd> pd() const { return usually(side.pd, side.pds); }
    Shared<ibv_xrcd> xrcd() const { return usually(side.xrcd, side.xrcds); }

    World& world;
    Side& side;
    Chance& chance;
};

// kNone is for a call that had no object to be made on, or nothing to fetch.
enum class Outcome { kNone, kAccepted, kRefused };

inline Outcome accepted_if(bool accepted)
{
    return accepted ? Outcome::kAccepted : Outcome::kRefused;
}

inline ibv_gid group(uint8_t number)
{
    return {.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 1, 1, number}};
}

inline ibv_ah_attr path(const Turn& turn, const ibv_gid& to)
{
    Chance& chance = turn.chance;
    ibv_ah_attr path = turn.side.device.path_to(chance.mostly(to, {turn.side.gid, group(0)}));
    path.grh.sgid_index = chance.mostly(path.grh.sgid_index, {0, 100, 255});
    path.grh.traffic_class = chance.one_in(4) ? chance.any() : 0;
    path.grh.flow_label = chance.one_in(4) ? chance.any() : 0;
    path.sl = chance.mostly(0, {7, 255});
    path.is_global = !chance.errs();
    path.port_num = chance.mostly(1, {0, 2});
    return path;
}

}  // namespace random_verbs
