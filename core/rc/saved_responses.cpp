// SPDX-License-Identifier: GPL-2.0
// Sends READ responses from memory as it is now, and atomic responses from their saved results.
#include "core/rc/saved_responses.h"

namespace softhca::rc {
namespace {

// A CPU that keeps its receive backlog waiting for longer must not silence the QP as well.
constexpr Nanoseconds kLongestTransit = 32 * kMillisecond;

// FLUSH and ATOMIC WRITE are answered like an empty READ.
Sent send_response(Run& run, const SavedResponses::Response& response, Psn psn, Sealing sealing)
{
    Endpoint& ep = run.ep;
    if (!run.may_work() || !ep.pacer.allows(run.now))
        return Sent::kLater;
    const bool is_atomic = kAtomics.has(kOpcodes[response.request_opcode].operation);
    const auto index = static_cast<u32>(psn - response.start);
    const u32 offset = index * ep.mtu();
    const u32 bytes = min(response.source.length - offset, ep.mtu());
    const u8 opcode =
        is_atomic ? u8{kAtomicAcknowledge} : read_response_opcode(position_of(index, response.stop - response.start));

    Packet packet = ep.packet_for_peer(opcode, psn);
    packet.syndrome = kAck;
    packet.msn = response.msn;
    packet.filled = response.filled;
    packet.swap_add = response.original;
    ep.pacer.sent(run.now);
    const Buffer buffer{{&response.source, 1}, response.pd, HCA_REMOTE_READ};
    const Sent sent = run.send(packet, {.buffer = buffer, .offset = offset, .length = bytes, .sealing = sealing});
    run.charge(bytes, sent);
    return sent;
}

}  // namespace

// A peer whose max_rd_atomic is above our max_dest_rd_atomic gets away with it as long as we answer quickly, so there
// is a least number that are kept.
Errno SavedResponses::reserve(const Endpoint& ep, u32 count)
{
    constexpr u32 kLeast = 16;
    Array<Response> larger;
    TRY(larger.allocate(std::bit_ceil(min(max(count + kMostOverlappingParts, kLeast), kMaxRdAtomic))));
    const InGate gate{ep};
    if (larger.size() > ring_.size()) {
        for (u64 i = begin_; i != end_; ++i)
            larger[i & (larger.size() - 1)] = at(i);
        std::swap(ring_, larger);
    }
    return Errno::kOk;
}

bool SavedResponses::admits(const Packet& request, u32 depth) const
{
    u32 parts = 0, work_requests = 0;
    const auto count = [&](bool continues) { work_requests += parts++ == 0 || !continues ? 1 : 0; };
    for (u64 i = oldest_owed_; i != end_; ++i) {
        if (!at(i).sent_once)
            count(at(i).continues);
    }
    count(request.continues_read());
    return work_requests <= depth && parts <= ring_.size();
}

SavedResponses::Response& SavedResponses::add(const Packet& request, Psn psn, u32 packets)
{
    if (end_ - begin_ == ring_.size())
        oldest_owed_ = max(oldest_owed_, ++begin_);
    return at(end_++) = {
               .first = psn,
               .end = psn + packets,
               .start = psn,
               .stop = psn + packets,
               .next = psn,
               .source = request.opcode == kReadRequest ? request.remote : Sge{},
               .request_opcode = request.opcode,
               .continues = request.continues_read(),
           };
}

SavedResponses::Replay SavedResponses::replay(const Endpoint& ep, const Packet& request, Psn psn)
{
    for (u64 i = begin_; i != end_; ++i) {
        Response& response = at(i);
        if (psn < response.first || !(psn < response.end) || response.request_opcode != request.opcode)
            continue;
        if (request.opcode == kReadRequest) {
            const Psn stop = psn + ep.packets_for(request.remote.length);
            if (response.end < stop)
                return Replay::kUnknown;
            if (response.owed() && !(psn < response.stop) && !lacks_page_)
                return Replay::kLater;
            if (psn == response.start && stop == response.stop && is_still_queued(ep, i))
                return Replay::kOwed;
            response.source = request.remote;
            response.stop = stop;
        }
        replayed_at_ = packets_sent_;
        response.start = response.next = psn;
        oldest_owed_ = min(oldest_owed_, i);
        return Replay::kOwed;
    }
    return Replay::kUnknown;
}

// A peer that times out while a READ's first response has not left this host has lost nothing, and will get it. That
// does not hold if an earlier response is replayed, since the peer then discards all that comes before the replay.
bool SavedResponses::is_still_queued(const Endpoint& ep, u64 index) const
{
    const Response& response = at(index);
    if (response.next == response.start || oldest_owed_ < index || response.serial < replayed_at_)
        return false;
    const u64 packet_bytes = min(response.source.length, ep.mtu()) + kBthBytes;
    return (packets_sent_ - response.serial) * packet_bytes <= env_queued_bytes(ep.owner);
}

std::optional<Sent> SavedResponses::repeat(Run& run, Psn psn)
{
    u64 index = begin_;
    while (index != end_ && !(psn < at(index).end))
        ++index;
    if (index == end_ || psn < at(index).start || !(psn < at(index).next))
        return {};
    const Response& response = at(index);
    Seal* seal = response.source.length != 0 ? seals_.find(psn) : nullptr;
    if (response.source.length != 0 && seal == nullptr)
        return Sent::kChanged;
    const Sent sent = send_response(run, response, psn, {seal, Sealing::Use::kVerify});
    if (sent == Sent::kYes) {
        run.count(hca_repaired_responses);
        in_transit_until_ = run.now + kLongestTransit;
    }
    return sent;
}

void SavedResponses::forget_all()
{
    begin_ = oldest_owed_ = end_;
    seals_ = {};
}

void SavedResponses::send_middles(Run& run, Response& response)
{
    const auto record = [&](u32 index, const Seal& seal) {
        if (Seal* place = seals_.make(response.next + index))
            *place = seal;
    };
    const u32 sent =
        run.send_middles({{&response.source, 1}, response.pd, HCA_REMOTE_READ},
                         (response.next - response.start) * run.ep.mtu(), response.stop - response.next - 1, record);
    run.ep.pacer.sent(run.now, sent);
    packets_sent_ += sent;
    response.next += sent;
}

std::optional<SavedResponses::Response> SavedResponses::transmit(Run& run)
{
    lacks_page_ = false;
    for (; oldest_owed_ != end_; ++oldest_owed_) {
        Response& response = at(oldest_owed_);
        while (response.owed()) {
            const Sent sent = send_response(run, response, response.next, {seals_.make(response.next)});
            lacks_page_ = sent == Sent::kAbsent;
            if (sent == Sent::kLater || lacks_page_)
                return {};
            if (sent == Sent::kUnreadable) {
                const Response failed = response;
                response.next = response.stop;
                return failed;
            }
            if (response.next == response.start)
                response.serial = packets_sent_;
            in_transit_until_ = run.now + kLongestTransit;
            ++packets_sent_;
            response.next += 1;
            if (response.stop - response.next > 1 && !run.ep.pacer.limits())
                send_middles(run, response);
        }
        response.sent_once = true;
    }
    return {};
}

}  // namespace softhca::rc
