// SPDX-License-Identifier: GPL-2.0
// Hosts, memory and the one queue of events that moves them through virtual time. Only one world exists at a time.
#pragma once

#include "kunit/host/sim/host.h"

namespace sim {

class World : Pinned {
public:
    using EventId = std::pair<Time, u64>;
    static constexpr Time kPatience = 120 * kSecond;

    explicit World(u64 world_seed = 1);
    // Destroys everything, and reports whatever the core has leaked.
    ~World();
    // Null if there is none.
    static World* current();

    // Its addresses are 192.0.2.N and 2001:db8::N, counting from 1.
    Host& add_host(const hca_device_config& config);
    Host* host_at(const Address& address) const;
    Memory& allocate(size_t bytes, Layout layout = Layout::kScattered, u32 page_offset = 0);
    Memory* memory_at(u64 address) const;

    Time now() const { return now_; }
    EventId after(Time delay, std::function<void()> action);
    void cancel(EventId event) { events_.erase(event); }
    bool idle() const { return events_.empty(); }

    void run_for(Time duration);
    // False if the world fell idle or `limit` passed first. `done` is asked after every event.
    bool run_until(const std::function<bool()>& done, Time limit = kPatience);
    // It is a failure if timers or packets are still going after `limit`.
    void run_until_idle(Time limit = kPatience);

    // Sends a hand-made packet to its destination, past every fault. It is not logged.
    void inject(const Packet& packet) { inject(packet.frame()); }
    void inject(const Frame& frame);

    // What the hosts have sent, before any fault.
    std::vector<Packet> log;
    std::vector<Packet> sent(u8 opcode) const;
    std::vector<Packet> sent_by(const Host& host) const;

    bool logging = true;
    bool narrating;                          // Prints packets and changes of state. SOFTHCA_SIM_TRACE=1 turns it on.
    bool inspecting = true;                  // Whether each packet's ICRC, length and padding are checked.
    std::function<void()> after_each_event;  // For claims that must hold at every moment.
    std::function<u32()> random_for_core;    // Stands in for env_random().
    const u64 seed;
    Random random;

    // ---- For the simulator's own use ----

    void transmit(Frame frame, Time held_back);

private:
    bool step(Time until);
    void inspect(const Frame& frame);

    Time now_ = kSecond;
    u64 next_event_ = 0;
    u64 next_address_ = u64{0x2000} << 32;  // Where nothing is mapped.
    std::map<EventId, std::function<void()>> events_;
    std::map<u64, std::unique_ptr<Memory>> memories_;
    std::vector<std::unique_ptr<Host>> hosts_;
};

}  // namespace sim
