// SPDX-License-Identifier: GPL-2.0
// Sends READ responses from memory as it is now, and atomic responses from their saved results.
#include "core/roce/rc/saved_responses.h"

namespace softhca::roce::rc {
namespace {

// A CPU that keeps its receive backlog waiting for longer must not silence the QP as well.
constexpr Nanoseconds kLongestTransit = 32 * kMillisecond;

}  // namespace

// A peer whose max_rd_atomic is above our max_dest_rd_atomic gets away with it as long as we answer quickly, so there
// is a least number that are kept.
Errno SavedResponses::allocate(Array<Response>& room, u32 depth)
{
    constexpr u32 kLeast = 16;
    return room.allocate(std::bit_ceil(min(max(depth + kMostOverlappingParts, kLeast), kMaxRdAtomic)));
}

void SavedResponses::grow(Array<Response>& room)
{
    if (room.size() <= ring_.size())
        return;
    for (u64 i = begin_; i != end_; ++i)
        room[i & (room.size() - 1)] = at(i);
    std::swap(ring_, room);
}

// FLUSH and ATOMIC WRITE are answered like an empty READ.
Sent SavedResponses::send(const Response& response, Psn psn, CrcUse use)
{
    if (!budget_.may_work() || !connection_.pacer().allows())
        return Sent::kLater;
    const bool is_atomic = kAtomics.has(kOpcodes[response.request_opcode].operation);
    const auto index = static_cast<u32>(psn - response.start);
    const u32 offset = index * connection_.mtu();
    const u32 bytes = min(response.source.length - offset, connection_.mtu());
    const u8 opcode =
        is_atomic ? u8{kAtomicAcknowledge} : read_response_opcode(position_of(index, response.stop - response.start));

    Packet packet = connection_.packet(opcode, psn);
    packet.syndrome = kAck;
    packet.msn = response.msn;
    packet.padded = response.padded;
    packet.swap_add = response.original;
    connection_.pacer().sent();
    return connection_.send_data(packet, {.buffer = response.buffer(), .offset = offset, .length = bytes}, use);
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

SavedResponses::Replay SavedResponses::replay(const Packet& request, Psn psn)
{
    for (u64 i = begin_; i != end_; ++i) {
        Response& response = at(i);
        if (psn < response.first || !(psn < response.end) || response.request_opcode != request.opcode)
            continue;
        if (request.opcode == kReadRequest) {
            const Psn stop = psn + connection_.packets_for(request.remote.length);
            if (response.end < stop)
                return Replay::kUnknown;
            if (response.owed() && !(psn < response.stop) && !lacks_page_)
                return Replay::kLater;
            if (psn == response.start && stop == response.stop && is_still_queued(i))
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
bool SavedResponses::is_still_queued(u64 index) const
{
    const Response& response = at(index);
    if (response.next == response.start || oldest_owed_ < index || response.serial < replayed_at_)
        return false;
    const u64 packet_bytes = min(response.source.length, connection_.mtu()) + kBthBytes;
    return (packets_sent_ - response.serial) * packet_bytes <= connection_.queued_bytes();
}

std::optional<Sent> SavedResponses::repeat(Psn psn)
{
    u64 index = begin_;
    while (index != end_ && !(psn < at(index).end))
        ++index;
    if (index == end_ || psn < at(index).start || !(psn < at(index).next))
        return {};
    const Response& response = at(index);
    DataCrc* crc = response.source.length != 0 ? crcs_.find(psn) : nullptr;
    if (response.source.length != 0 && crc == nullptr)
        return Sent::kChanged;
    const Sent sent = send(response, psn, {crc, CrcUse::kVerify});
    if (sent == Sent::kYes) {
        monitor_.count(hca_repaired_responses);
        in_transit_until_ = timers_.now() + kLongestTransit;
    }
    return sent;
}

void SavedResponses::forget_all()
{
    begin_ = oldest_owed_ = end_;
    crcs_ = {};
}

void SavedResponses::send_middles(Response& response)
{
    const auto record = [&](u32 index, const DataCrc& crc) {
        if (DataCrc* place = crcs_.make(response.next + index))
            *place = crc;
    };
    const u32 mtu = connection_.mtu(), offset = (response.next - response.start) * mtu;
    const u32 sent =
        connection_.send_middles(response.buffer(), offset, mtu, response.stop - response.next - 1, record);
    connection_.pacer().sent(sent);
    packets_sent_ += sent;
    response.next += sent;
}

std::optional<SavedResponses::Response> SavedResponses::transmit()
{
    lacks_page_ = false;
    for (; oldest_owed_ != end_; ++oldest_owed_) {
        Response& response = at(oldest_owed_);
        while (response.owed()) {
            const Sent sent = send(response, response.next, {crcs_.make(response.next)});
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
            in_transit_until_ = timers_.now() + kLongestTransit;
            ++packets_sent_;
            response.next += 1;
            if (response.stop - response.next > 1 && !connection_.pacer().limits())
                send_middles(response);
        }
        response.sent_once = true;
    }
    return {};
}

}  // namespace softhca::roce::rc
