// SPDX-License-Identifier: GPL-2.0
// When a QP runs, and all that the core may ask for meanwhile: arrivals, room for trains, and tracing.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "kunit/host/sim/kernel.h"
#include "kunit/host/sim/world.h"

namespace sim {
namespace {

// Time passes between runs, so that a QP which never stops running is noticed.
constexpr Time kRunTime = 200;
constexpr u32 kMostRoom = 64 * kKiB;
constexpr u8 kStaleByte = 0xcd;

// Room is the end of this, so that the sanitizer sees a write past it.
u8 train_space[kMostRoom];
alignas(64) u8 scratch[HCA_SCRATCH_BYTES];

Qp& running(env_qp* owner)
{
    Qp& qp = *static_cast<Qp*>(owner);
    if (kernel().running != &qp)
        die("the core used the network outside the QP's run");
    return qp;
}

Qp& tracing(env_qp* owner)
{
    Qp& qp = running(owner);
    require(qp.host.conditions.tracing, "a tracepoint was called with tracing off");
    return qp;
}

Envelope envelope_of(const hca_train& train)
{
    Envelope ip{.flow_label = train.av->flow_label, .id = train.first_id, .source_port = train.source_port};
    std::memcpy(ip.source.data(), train.av->source, ip.source.size());
    std::memcpy(ip.destination.data(), train.av->destination, ip.destination.size());
    ip.traffic_class = train.av->traffic_class;
    ip.hop_limit = train.av->hop_limit;
    return ip;
}

void check_shape(const hca_train& train, const Host& host, u32 room, u32 ip_bytes)
{
    if (train.bytes == 0 || train.bytes > room || train.packet_bytes == 0)
        die("a train does not fit the room that was reserved for it");
    require(train.packets == (train.bytes - 1) / train.packet_bytes + 1, "a train miscounts its packets");
    require(train.bytes + ip_bytes + kUdpBytes <= 65535, "a train is too long for one IP datagram");
    require(host.config.batching || train.packets == 1, "a train was sent with batching off");
}

}  // namespace

void Qp::wake(Time after)
{
    World& world = host.world;
    if (const Time jitter = host.conditions.wake_jitter)
        after += world.random.below(jitter);
    if (next_run_ && next_run_->first <= world.now() + after)
        return;
    cancel_run();
    next_run_ = world.after(after, [this] { run(); });
}

void Qp::cancel_run()
{
    if (next_run_)
        host.world.cancel(*std::exchange(next_run_, std::nullopt));
}

void Qp::run()
{
    cancel_run();
    if (handle == nullptr)
        return;
    const Conditions& conditions = host.conditions;
    hca_run run{
        .now = host.world.now(),
        .receive_budget = conditions.receive_budget,
        .send_budget = conditions.would_overtake ? 0 : conditions.send_budget,
        .counters = host.counters.data(),
        .scratch = scratch,
        .tracing = conditions.tracing,
        .vectors_are_cheap = conditions.cheap_vectors,
        .would_overtake = conditions.would_overtake,
    };
    std::memset(scratch, kStaleByte, sizeof(scratch));

    env_gate_enter(this);
    kernel().running = this;
    hca_qp_run(handle, &run);
    kernel().running = nullptr;
    kernel().reserved_room = 0;
    const bool left_arrivals = std::exchange(being_read, std::nullopt) && !inbox.empty();
    env_gate_leave(this);
    kernel().check_nothing_held("after a run");

    ++runs;
    // A failed QP looks for a process's late receives for ever. A library that wakes it lets the world fall idle.
    if (library != nullptr && state() == HCA_ERR)
        run.deadline = HCA_NEVER;
    if (run.more || left_arrivals)
        wake(kRunTime);
    else if (run.deadline != HCA_NEVER)
        wake(std::max(run.deadline, run.now + kRunTime) - run.now);
}

}  // namespace sim

using namespace sim;

void env_gate_enter(env_qp* qp)
{
    kernel().check_may_sleep("entering a gate");
    kernel().gate = static_cast<Qp*>(qp);
}

void env_gate_leave(env_qp* qp)
{
    require(std::exchange(kernel().gate, nullptr) == qp, "the core left a gate that it had not entered");
    require(kernel().locks.empty(), "the core left a gate with a lock held");
}

void env_qp_wake(env_qp* owner)
{
    Qp& qp = *static_cast<Qp*>(owner);
    require(qp.alive(), "the core woke a QP that was destroyed");
    qp.wake(kRunTime);
}

void env_qp_doorbell(env_qp* qp)
{
    kernel().check_may_sleep("a doorbell");
    static_cast<Qp*>(qp)->run();
}

void env_qp_posted(env_qp* qp)
{
    env_qp_wake(qp);
}

bool env_receive(env_qp* owner, hca_arrival* arrival)
{
    Qp& qp = running(owner);
    qp.being_read.reset();
    if (qp.inbox.empty())
        return false;
    qp.being_read = std::move(qp.inbox.front());
    *arrival = qp.being_read->view;
    qp.inbox.pop_front();
    return true;
}

void env_receive_later(env_qp* owner, uint32_t begin)
{
    Qp& qp = running(owner);
    if (!qp.being_read || begin < qp.being_read->view.begin || begin >= qp.being_read->view.end)
        die("the core put back what it was not reading");
    qp.being_read->view.begin = begin;
    qp.inbox.push_front(*std::exchange(qp.being_read, std::nullopt));
}

const uint8_t* env_buffer_read(env_buffer* buffer, uint32_t offset, uint32_t* contiguous)
{
    const auto end = std::upper_bound(buffer->ends.begin(), buffer->ends.end(), offset);
    if (end == buffer->ends.end())
        die("the core read past the end of an arrival");
    const Bytes& piece = buffer->pieces[end - buffer->ends.begin()];
    *contiguous = *end - offset;
    return piece.data() + piece.size() - *contiguous;
}

bool env_find_source(env_qp* owner, uint32_t gid_index, hca_av* av)
{
    const Host& host = running(owner).host;
    const Address destination = std::to_array(av->destination);
    std::memcpy(av->source, host.address(gid_index == kIpv6GidIndex).data(), sizeof(av->source));
    return gid_index == (is_ipv4(destination) ? kIpv4GidIndex : kIpv6GidIndex);
}

uint8_t* env_train_reserve(env_qp* owner, uint32_t least, uint32_t wanted, uint32_t* room)
{
    Host& host = running(owner).host;
    if (least == 0 || least > kMostRoom)
        die("the core asked for impossible room");
    kernel().reserved_room = 0;
    if (host.world.random.chance(host.conditions.busy))
        return nullptr;
    *room = kernel().reserved_room = std::max(least, std::min({wanted, host.conditions.room, kMostRoom}));
    u8* start = train_space + kMostRoom - *room;
    if (host.world.inspecting)
        std::memset(start, kStaleByte, *room);
    return start;
}

env_sent env_train_send(env_qp* owner, const hca_train* train)
{
    Host& host = running(owner).host;
    require(!kernel().in_vector_section && kernel().locks.empty(), "a train was sent with a lock or the FPU held");
    Envelope ip = envelope_of(*train);
    const u32 ip_bytes = is_ipv4(ip.destination) ? 20 : 40;
    const u32 room = std::exchange(kernel().reserved_room, 0);
    check_shape(*train, host, room, ip_bytes);

    if (host.conditions.no_route)
        return ENV_NO_ROUTE;
    if (ip_bytes + kUdpBytes + std::min<u32>(train->packet_bytes, train->bytes) > host.conditions.netdev_mtu)
        return ENV_TOO_BIG;
    if (host.world.random.chance(host.conditions.local_drop))
        return ENV_DROPPED;

    const u8* start = train_space + kMostRoom - room;
    for (u32 at = 0; at < train->bytes; at += train->packet_bytes, ++ip.id) {
        const u32 end = std::min(at + train->packet_bytes, train->bytes);
        host.world.transmit({ip, {start + at, start + end}}, train->delay_us * kMicrosecond);
    }
    return ENV_SENT;
}

uint32_t env_queued_bytes(env_qp* owner)
{
    Qp& qp = running(owner);
    while (!qp.departures.empty() && qp.departures.front().first <= qp.host.world.now())
        qp.departures.pop_front();
    u32 queued = 0;
    for (const auto& [time, bytes] : qp.departures)
        queued += bytes;
    return queued;
}

void env_trace_post(env_qp* qp, const hca_work* /*work*/, uint32_t /*length*/)
{
    tracing(qp);
}

void env_trace_packet(env_qp* qp, env_direction /*direction*/, uint8_t /*opcode*/, uint32_t psn, uint32_t /*bytes*/)
{
    tracing(qp);
    require(psn <= kPsnMask, "a traced PSN has more than 24 bits");
}

void env_trace_retry(env_qp* qp, const char* cause, uint32_t /*psn*/)
{
    Host& host = tracing(qp).host;
    if (host.world.logging)
        host.retry_causes.emplace_back(cause);
}

void env_trace_completion(env_qp* qp, const hca_wc* /*completion*/)
{
    tracing(qp);
}

void env_qp_failed(env_qp* qp, const hca_av* /*peer*/, uint32_t /*peer_qpn*/, const char* description)
{
    const std::string& line = static_cast<Qp*>(qp)->host.failures.emplace_back(description);
    require(line.size() + 1 < ENV_FAILURE_BYTES, "a failure's description was cut short");
}

void env_trace_state(env_qp* owner, hca_qp_state from, hca_qp_state to, const char* cause)
{
    const Qp& qp = *static_cast<Qp*>(owner);
    if (qp.host.world.narrating)
        std::printf("%12lu qp %x: state %d to %d, %s\n", qp.host.world.now(), qp.number, from, to, cause ? cause : "");
}
