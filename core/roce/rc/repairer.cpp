// SPDX-License-Identifier: GPL-2.0
// A probe follows each round of repairs, so that a repair which is lost too is found as quickly as the first loss.
#include "core/roce/rc/repairer.h"

namespace softhca::roce::rc {
namespace {

constexpr Nanoseconds kLossMemory = 10'000 * kMillisecond;
constexpr Nanoseconds kLatestFirstProbe = 64 * kMillisecond;

}  // namespace

// An ACK that waits for a gap to close says nothing about the round trip.
bool Repairer::activate()
{
    flight_.timed.clear();
    answered_ = true;
    if (!board_)
        board_ = make<Scoreboard, Sleep::kForbidden>(sends_, flight_, responses_, detector_).take();
    return active();
}

bool Repairer::early_response(Psn psn, const Packet& packet)
{
    if (!activate())
        return false;
    const HeldPackets::Added added = responses_.add(flight_.acknowledged, psn, 1, packet);
    if (added == HeldPackets::Added::kAlready)
        duplicate_response();
    if (added == HeldPackets::Added::kNoRoom)
        board_->execute_request_of(psn);
    else
        board_->response_arrived(psn);
    board_->overtake({.at = timers_.now(), .responses = psn + 1});
    return true;
}

bool Repairer::early_ack(Psn end)
{
    if (!activate())
        return false;
    board_->execute_before(end);
    if (rewound_until_ < end)
        board_->overtake({.at = timers_.now(), .responses = end});
    return true;
}

void Repairer::duplicate_response()
{
    if (active() && !is_rewound())
        path_.resent_needlessly();
}

Repairer::News Repairer::sack(Psn expected, const selective::Sack& sack, std::span<const u8> bitmap)
{
    if (sack_serial_ && static_cast<s32>(sack.serial - *sack_serial_) <= 0)
        return News::kNone;
    sack_serial_ = sack.serial;
    if (std::exchange(expects_duplicates_, is_rewound()))
        detector_.excuse_duplicates(sack.duplicates);
    heard_ |= detector_.hear(sack.echo, sack.duplicates);
    const LossDetector::Stamp echo = detector_.echo();
    if ((sack.flags & selective::kChanged) != 0 && echo > rewound_stamp_)
        return News::kGoBack;
    if (expected < flight_.acknowledged || !activate())
        return News::kNone;

    board_->execute_before(expected);
    Psn requests = expected == board_->executed() ? board_->set_held(sack.held, bitmap) : expected;
    Psn responses{expected.count() + expected.distance_to(sack.answered)};
    const Psn probed = probed_stamp_ != 0 && echo >= probed_stamp_ ? probed_ : flight_.acknowledged;
    requests = rewound_until_ < requests ? max(requests, probed) : probed;
    if (!(rewound_until_ < responses))
        responses = min(responses, probed);
    board_->overtake({timers_.now(), requests, responses, echo});
    return News::kSome;
}

void Repairer::catch_up()
{
    board_->execute_before(flight_.acknowledged);
    responses_.drop_before(flight_.acknowledged);
}

void Repairer::rewind()
{
    stop();
    reported_.reset();
    probed_stamp_ = 0;
    rewound_until_ = flight_.sent;
    rewound_stamp_ = detector_.last_stamp();
    expects_duplicates_ = true;
}

void Repairer::stop()
{
    board_ = {};
    responses_.release();
    detector_.stop_probing();
}

void Repairer::note_loss()
{
    lossy_until_ = timers_.now() + kLossMemory;
    negotiation_.revive();
}

Psn Repairer::delivered() const
{
    return active() ? board_->answered() + board_->held_by_peer() : flight_.acknowledged;
}

u32 Repairer::packets_in_flight() const
{
    if (!active()) [[likely]]
        return flight_.packets();
    const s64 packets = flight_.next - delivered() + board_->wanted_responses();
    return min(max<s64>(packets, 1), flight_.packets());
}

void Repairer::judge()
{
    const Psn before = reported_.value_or(delivered());
    reported_ = max(before, min(delivered(), flight_.sent));
    if (std::exchange(answered_, false) || heard_)
        path_.delivered(*reported_ - before);
    if (std::exchange(heard_, false))
        detector_.stop_probing();
    responses_.expire();
    if (!active()) [[likely]]
        return;

    const auto [requests, responses] = board_->judge(timers_.now());
    timers_.wake_by(board_->deadline());
    if (requests.packets + responses.packets == 0)
        return;
    monitor_.count(hca_packet_seq_err, requests.packets != 0 ? 1 : 0);
    monitor_.count(hca_implied_nak_seq_err, responses.packets != 0 ? 1 : 0);
    monitor_.trace_retry(requests.packets != 0 ? "selective repeat" : "lost response", flight_.acknowledged.on_wire());
    note_loss();
    path_.lost({requests.packets + responses.packets, max(requests.most_in_a_row, responses.most_in_a_row)});
}

// A lost packet still counts as in flight, so its repair needs no more of the window.
void Repairer::repair()
{
    if (!enabled() || path_.stalled())
        return;
    ProbeBody body{};
    u32 ranges = 0;
    bool any = false;
    for (auto psn = board_->next_lost(flight_.acknowledged); psn; psn = board_->next_lost(*psn)) {
        if (!board_->may_repair(path_.cwnd() / 2) || !budget_.may_work())
            break;
        if (*psn < board_->executed()) {
            const auto offset = static_cast<u16>(*psn - flight_.acknowledged);
            selective::Range* last = ranges != 0 ? &body.ranges[ranges - 1] : nullptr;
            if (last != nullptr && last->offset + last->packets == offset) {
                last->packets = last->packets + 1;
            } else if (ranges < body.ranges.size()) {
                body.ranges[ranges++] = {offset, 1};
            } else {
                budget_.run_again();
                break;
            }
        } else if (requester_.repair(*psn)) {
            monitor_.count(hca_retransmitted_packets);
        } else {
            break;
        }
        board_->repairing(*psn, detector_.last_stamp());
        any = true;
    }
    if (any) {
        send_probe(body, ranges);
        detector_.start_probing(path_.probe_delay());
    }
}

// Until it has met loss, a QP waits long enough that a slow peer on a clean link sees no probe.
Nanoseconds Repairer::probe_delay() const
{
    if (timers_.now() < lossy_until_)
        return path_.probe_delay();
    return max(min(retries_.timeout() / 4, kLatestFirstProbe), 4 * path_.rtt());
}

void Repairer::probe_if_silent()
{
    if (flight_.packets() == 0 || !enabled()) {
        detector_.stop_probing();
    } else if (!detector_.probing()) {
        detector_.start_probing(probe_delay());
    } else if (detector_.probe_due()) [[unlikely]] {
        ProbeBody body{};
        send_probe(body, 0);
    }
}

void Repairer::send_probe(ProbeBody& body, u32 ranges)
{
    body.probe = {negotiation_.own_selective().value_or(0), detector_.next_stamp()};
    const auto bytes = bytes_of(body).first(sizeof(selective::Probe) + ranges * sizeof(selective::Range));
    if (connection_.send(connection_.packet(kProbe, flight_.acknowledged), {.bytes = bytes}) != Sent::kYes)
        return;
    monitor_.count(hca_tx_probes);
    if (probed_stamp_ == 0 || probed_ != flight_.next) {
        probed_stamp_ = detector_.last_stamp();
        probed_ = flight_.next;
    }
}

}  // namespace softhca::roce::rc
