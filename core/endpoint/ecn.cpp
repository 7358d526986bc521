// SPDX-License-Identifier: GPL-2.0
// The notification point and the reaction point.
#include "core/endpoint/ecn.h"

namespace softhca {
namespace {

constexpr Nanoseconds kLeastCnpInterval = 50 * kMicrosecond;
constexpr std::array<u8, 16> kCnpReservedBytes{};

}  // namespace

void aim_at_peer(Run& run)
{
    Endpoint& ep = run.ep;
    run.writer.aim(ep.av, ep.source_port);
    if (!ep.cnp_owed) [[likely]]
        return;
    ep.cnp_owed = false;
    ep.next_cnp_at = run.now + kLeastCnpInterval;
    if (run.send(ep.packet_for_peer(kCongestionNotice, {}), {.bytes = kCnpReservedBytes}) == Sent::kYes)
        run.count(hca_np_cnp_sent);
}

// Our own window decides how many READ responses come, so a mark on one slows us as well as their sender.
void note_mark(Run& run, const Packet& packet)
{
    Endpoint& ep = run.ep;
    const Role role = packet.info().role;
    if (!ep.traits.connected() || packet.payload.empty() || role == Role::kCongestion || role == Role::kSelective)
        return;
    ep.cnp_owed |= run.now >= ep.next_cnp_at;
    if (role == Role::kResponse && ep.path.attached())
        ep.path.back_off(run.now, Congestion::kMarked, run.counters);
}

// A CNP does not say whether requests or responses were marked.
void receive_cnp(Run& run)
{
    Endpoint& ep = run.ep;
    const bool paced = ep.pacer.slow_down(run.now);
    const bool windowed = ep.path.attached() && ep.path.in_use();
    if (windowed)
        ep.path.back_off(run.now, Congestion::kMarked, run.counters);
    run.count(paced || windowed ? hca_rp_cnp_handled : hca_rp_cnp_ignored);
}

}  // namespace softhca
