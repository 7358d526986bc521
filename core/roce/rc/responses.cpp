// SPDX-License-Identifier: GPL-2.0
// The RC responder sends what it owes.
#include "core/roce/rc/responder.h"

namespace softhca::roce::rc {

void Responder::note_request(const SendEntry& entry)
{
    if (!piggyback_.awaits_reply())
        return;
    const u32 overhead = kOpcodes[data_opcode(entry.work().operation, kOnly)].header_bytes + kIcrcBytes;
    piggyback_.reply(timers_.now(), entry.is(kSends | kWrites) ? overhead + round_up<u32>(entry.length(), 4) : 0);
}

bool Responder::hasten()
{
    piggyback_.cancel();
    return owed_.kind != Owed::kNothing;
}

void Responder::respond()
{
    held_.expire();
    if (owed_.kind > Owed::kAck || !held_.empty() || saved_.any_owed()) [[unlikely]]
        piggyback_.cancel();
    if (credits_.replenished()) [[unlikely]]
        owed_.raise(Owed::kAck);
    const u32 ack_bytes = piggyback_.take_ack_bytes();

    const bool repeated = sack_.repeat_responses(saved_);
    const bool answered = !saved_.any_owed() || send_responses();
    if (std::exchange(replay_waits_, false) && (answered || saved_.lacks_page())) [[unlikely]]
        budget_.run_again();
    if (message_.unfinished()) [[unlikely]] {
        if (!finish_message())
            return;
        if (!held_.empty())
            budget_.run_again();
    }
    if (owed_.kind == Owed::kNothing)
        return;

    const Situation situation{timers_.now(), !held_.empty(), !answered, !repeated, saved_.could_be_overtaken()};
    owed_.due = owed_.kind == Owed::kAck && !credits_.in_use() ? piggyback_.ack_due(situation.now) : kAtOnce;
    if (const Owed::Kind kind = to_send(owed_, situation); kind != Owed::kNothing && send(kind, ack_bytes))
        owed_ = {};
    else if (situation.would_overtake)
        budget_.run_again();
    else if (situation.now < owed_.due)
        timers_.wake_by(owed_.due);
}

// False if the network has no room.
bool Responder::send(Owed::Kind kind, u32 ack_bytes)
{
    if (kind == Owed::kAck) [[likely]]
        return !last_data_ || send_acknowledge(*last_data_, credits_.advertise(), ack_bytes);
    if (kind == Owed::kSack) {
        const Psn answered = saved_.any_owed() ? saved_.next_owed() : expected_;
        return sack_.send({negotiation_.peers_selective().value_or(0), expected_, answered, credits_.advertise()},
                          held_);
    }
    if (!send_acknowledge(expected_, owed_.syndrome))
        return false;
    if (kind == Owed::kFatalNak) {
        validator_.fail_qp(failure_);
    } else {
        monitor_.count(owed_.syndrome == kNakSequence ? hca_tx_seq_naks : hca_tx_rnr_naks);
        sack_.cancel();
        gap_reported_ = true;
    }
    return true;
}

// A READ whose region has gone normally fails this QP. A duplicate READ does not: the first response may have arrived
// after all, and the application was then right to deregister. It gets a NAK, which a peer that is done will ignore.
bool Responder::send_responses()
{
    while (const std::optional<SavedResponses::Response> failed = saved_.transmit()) {
        if (failed->sent_once) {
            send_acknowledge(failed->next, kNakRemoteAccess);
        } else {
            saved_.forget_all();
            expected_ = failed->next;
            owe_fatal_nak(Verdict::denied().on(HCA_READ));
        }
    }
    if (saved_.lacks_page() && memory_.is_overdue(Intent::kRead)) [[unlikely]]
        put_off_read();
    else
        read_put_off_ = false;
    return !saved_.any_owed();
}

// The peer would spend its retries while a READ waits for a page. An RNR NAK tells it that we are alive.
void Responder::put_off_read()
{
    if (read_put_off_)
        return;
    read_put_off_ = send_acknowledge(saved_.next_owed(), kRnrNak | qp_.attr().min_rnr_timer);
    monitor_.count(hca_tx_rnr_naks, read_put_off_ ? 1 : 0);
}

bool Responder::send_acknowledge(Psn psn, u8 syndrome, u32 packet_bytes)
{
    static constexpr std::array<u8, Piggyback::kLongestPacket> kZeroes{};
    Packet packet = connection_.packet(kAcknowledge, psn);
    packet.syndrome = syndrome;
    packet.msn = msn_;
    const u32 padding = packet_bytes - min(packet_bytes, packet.header_bytes() + kIcrcBytes);
    return connection_.send(packet, {.bytes = {kZeroes.data(), padding}}) == Sent::kYes;
}

}  // namespace softhca::roce::rc
