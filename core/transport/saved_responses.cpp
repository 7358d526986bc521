// SPDX-License-Identifier: GPL-2.0
// Sends READ responses from memory as it is now, and atomic responses from their saved results.
#include "core/transport/saved_responses.h"

namespace softhca {
namespace {

// FLUSH and ATOMIC WRITE are answered like an empty READ.
Sent send_next(Run& run, const SavedResponses::Response& response)
{
    const Endpoint& qp = run.qp;
    const bool is_atomic = kAtomics.has(kOpcodes[response.request_opcode].operation);
    const u32 offset = static_cast<u32>(response.next - response.start) * qp.mtu();
    const u32 bytes = min(response.source.length - offset, qp.mtu());
    const u8 opcode =
        is_atomic ? u8{kAtomicAcknowledge} : read_response_opcode(offset == 0, response.next + 1 == response.end);

    Packet packet = qp.packet_for_peer(opcode, response.next);
    packet.syndrome = kAck;
    packet.msn = response.msn;
    packet.swap_add = response.original;
    run.charge(bytes);
    return run.send(packet,
                    {.buffer = {{&response.source, 1}, qp.pd, HCA_REMOTE_READ}, .offset = offset, .length = bytes});
}

}  // namespace

// A peer may have been told of a greater depth than we were, and gets away with it if we answer quickly.
Errno SavedResponses::allocate(Room& room, u32 depth)
{
    constexpr u32 kLeast = 16;
    return room.allocate(std::bit_ceil(max(depth, kLeast)));
}

void SavedResponses::adopt(Room& room)
{
    if (room.size() <= ring_.size())
        return;
    for (u64 i = begin_; i != end_; ++i)
        room[i & (room.size() - 1)] = at(i);
    std::swap(ring_, room);
}

u32 SavedResponses::unfinished() const
{
    u32 count = 0;
    for (u64 i = oldest_owed_; i != end_; ++i)
        count += at(i).sent_once ? 0 : 1;
    return count;
}

void SavedResponses::add(const Packet& request, Psn psn, u32 packets, u32 msn, u64 original)
{
    if (end_ - begin_ == ring_.size())
        oldest_owed_ = max(oldest_owed_, ++begin_);
    at(end_++) = {
        .first = psn,
        .end = psn + packets,
        .start = psn,
        .next = psn,
        .source = request.opcode == kReadRequest ? request.remote : Sge{},
        .original = original,
        .msn = msn,
        .request_opcode = request.opcode,
    };
}

bool SavedResponses::replay(const Endpoint& qp, const Packet& request, Psn psn)
{
    for (u64 i = begin_; i != end_; ++i) {
        Response& response = at(i);
        if (psn < response.first || !(psn < response.end) || response.request_opcode != request.opcode)
            continue;
        if (request.opcode == kReadRequest) {
            if (psn + qp.packets_for(request.remote.length) != response.end)
                return false;
            response.source = request.remote;
        }
        response.start = response.next = psn;
        oldest_owed_ = min(oldest_owed_, i);
        return true;
    }
    return false;
}

std::optional<SavedResponses::Response> SavedResponses::transmit(Run& run)
{
    for (; oldest_owed_ != end_; ++oldest_owed_) {
        Response& response = at(oldest_owed_);
        while (response.owed()) {
            const Sent sent = run.may_work() ? send_next(run, response) : Sent::kLater;
            if (sent == Sent::kLater)
                return {};
            if (sent == Sent::kUnreadable) {
                const Response failed = response;
                response.next = response.end;
                return failed;
            }
            response.next += 1;
        }
        response.sent_once = true;
    }
    return {};
}

}  // namespace softhca
