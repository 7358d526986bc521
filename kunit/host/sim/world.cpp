// SPDX-License-Identifier: GPL-2.0
// The event loop, the check of each packet that is sent, and the search for leaks at the end.
#include "kunit/host/sim/world.h"

#include <cstdio>
#include <cstdlib>

#include "kunit/host/sim/kernel.h"

namespace sim {
namespace {

World* the_world = nullptr;

}  // namespace

World::World(u64 world_seed)
    : narrating(std::getenv("SOFTHCA_SIM_TRACE") != nullptr), seed(world_seed), random(world_seed)
{
    if (std::exchange(the_world, this) != nullptr)
        die("there are two worlds at once");
    kernel() = {};
}

World::~World()
{
    kernel().failing_step.reset();
    kernel().atomic_allocation_failure = 0;
    random_for_core = nullptr;
    hosts_.clear();
    kernel().paging.drain();
    memories_.clear();
    if (const Kernel::Borrowed& left = kernel().borrowed; left != Kernel::Borrowed{})
        fail("the core leaked " + std::to_string(left.allocations) + " allocations, " + std::to_string(left.rings) +
             " rings and " + std::to_string(left.pins) + " pins");
    the_world = nullptr;
}

World* World::current()
{
    return the_world;
}

Host& World::add_host(const hca_device_config& config)
{
    return *hosts_.emplace_back(std::make_unique<Host>(*this, hosts_.size() + 1, config));
}

Host* World::host_at(const Address& address) const
{
    for (const auto& host : hosts_) {
        if (host->address(!is_ipv4(address)) == address)
            return host.get();
    }
    return nullptr;
}

Memory& World::allocate(size_t bytes, Layout layout, u32 page_offset)
{
    auto memory = std::make_unique<Memory>(bytes, layout, page_offset, next_address_, random);
    next_address_ += (bytes / kPageBytes + 3) * kPageBytes;
    const u64 first_page = memory->address() - page_offset;
    return *(memories_[first_page] = std::move(memory));
}

Memory* World::memory_at(u64 address) const
{
    auto next = memories_.upper_bound(address);
    if (next == memories_.begin())
        return nullptr;
    Memory* memory = (--next)->second.get();
    return memory->page_at(address) != nullptr ? memory : nullptr;
}

World::EventId World::after(Time delay, std::function<void()> action)
{
    const EventId id{now_ + delay, next_event_++};
    events_.emplace(id, std::move(action));
    return id;
}

bool World::step(Time until)
{
    if (events_.empty() || events_.begin()->first.first > until)
        return false;
    const auto event = events_.extract(events_.begin());
    now_ = event.key().first;
    event.mapped()();
    if (after_each_event)
        after_each_event();
    return true;
}

void World::run_for(Time duration)
{
    const Time until = now_ + duration;
    while (step(until))
        continue;
    now_ = until;
}

bool World::run_until(const std::function<bool()>& done, Time limit)
{
    // A QP that spins would take hours to use up the patience.
    constexpr u64 kMostEvents = 20'000'000;
    const Time until = now_ + limit;
    for (u64 events = 0; !done(); ++events) {
        if (events == kMostEvents || !step(until))
            return false;
    }
    return true;
}

void World::run_until_idle(Time limit)
{
    require(run_until([this] { return idle(); }, limit), "the world never fell idle");
}

void World::inject(const Frame& frame)
{
    for (auto& host : hosts_) {
        if (host->accepts(frame.ip.destination))
            host->link.inject(frame);
    }
}

std::vector<Packet> World::sent(u8 opcode) const
{
    std::vector<Packet> packets;
    std::copy_if(log.begin(), log.end(), std::back_inserter(packets),
                 [&](const Packet& packet) { return packet.opcode == opcode; });
    return packets;
}

std::vector<Packet> World::sent_by(const Host& host) const
{
    std::vector<Packet> packets;
    std::copy_if(log.begin(), log.end(), std::back_inserter(packets),
                 [&](const Packet& packet) { return host.accepts(packet.ip.source); });
    return packets;
}

void World::inspect(const Frame& frame)
{
    const Bytes& bytes = frame.bytes;
    if (!frame.icrc_is_valid() || bytes.size() % 4 != 0)
        return fail("a packet was sent with a wrong ICRC or length");
    require((bytes[1] & 0x0e) == 0 && (bytes[4] & 0x3f) == 0 && (bytes[8] & 0x7f) == 0, "reserved BTH bits are set");
    for (u32 pad = bytes[1] >> 4 & 3; pad > 0; --pad)
        require(bytes[bytes.size() - kIcrcBytes - pad] == 0, "padding carries stale bytes");
}

void World::transmit(Frame frame, Time held_back)
{
    if (inspecting)
        inspect(frame);
    if (logging || narrating) {
        std::optional<Packet> packet = Packet::parse(frame);
        if (!packet)
            return fail("a packet was sent that is too short for its opcode");
        packet->sent_at = now_;
        if (narrating)
            std::printf("%12lu %s\n", now_, packet->describe().c_str());
        if (logging)
            log.push_back(std::move(*packet));
    }

    Host* last = nullptr;
    for (auto& host : hosts_) {
        if (!host->accepts(frame.ip.destination))
            continue;
        if (last != nullptr)
            last->link.carry(frame, held_back);
        last = host.get();
    }
    if (last != nullptr)
        last->link.carry(std::move(frame), held_back);
}

}  // namespace sim
