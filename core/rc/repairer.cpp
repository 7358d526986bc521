// SPDX-License-Identifier: GPL-2.0
// A probe follows each round of repairs, so that a repair which is lost too is found as quickly as the first loss.
#include "core/rc/repairer.h"

#include "core/rc/requester.h"

namespace softhca::rc {
namespace {

constexpr Nanoseconds kLossMemory = 10'000 * kMillisecond;
constexpr Nanoseconds kLatestFirstProbe = 64 * kMillisecond;

}  // namespace

// An ACK that waits for a gap to close says nothing about the round trip.
bool Repairer::activate(Run& run)
{
    flight_.timed.clear();
    answered_ = true;
    if (!board_)
        board_ = make<Scoreboard, Sleep::kForbidden>(run.ep.sends, flight_, responses_).take();
    return active();
}

bool Repairer::early_response(Run& run, Psn psn, const Packet& packet)
{
    if (!activate(run))
        return false;
    const HeldPackets::Added added = responses_.add(run, flight_.acknowledged, psn, 1, packet);
    if (added == HeldPackets::Added::kAlready)
        duplicate_response(run);
    if (added == HeldPackets::Added::kNoRoom)
        board_->execute_request_of(psn);
    else
        board_->response_arrived(psn);
    board_->overtake({.at = run.now, .responses = psn + 1});
    return true;
}

bool Repairer::early_ack(Run& run, Psn end)
{
    if (!activate(run))
        return false;
    board_->execute_before(end);
    if (rewound_until_ < end)
        board_->overtake({.at = run.now, .responses = end});
    return true;
}

void Repairer::duplicate_response(Run& run)
{
    if (active() && !is_rewound())
        run.ep.path.resent_needlessly(run.now);
}

Repairer::News Repairer::sack(Run& run, Psn expected, const selective::Sack& sack, std::span<const u8> bitmap)
{
    if (sack_serial_ && static_cast<s32>(sack.serial - *sack_serial_) <= 0)
        return News::kNone;
    sack_serial_ = sack.serial;
    if (std::exchange(expects_duplicates_, is_rewound()))
        detector_.excuse_duplicates(sack.duplicates);
    heard_ |= detector_.hear(run.now, run.ep.path, sack.echo, sack.duplicates);
    const LossDetector::Stamp echo = detector_.echo();
    if ((sack.flags & selective::kChanged) != 0 && echo > rewound_stamp_)
        return News::kGoBack;
    if (expected < flight_.acknowledged || !activate(run))
        return News::kNone;

    board_->execute_before(expected);
    Psn requests = expected == board_->executed() ? board_->set_held(sack.held, bitmap) : expected;
    Psn responses{expected.count() + expected.distance_to(sack.answered)};
    const Psn probed = probed_stamp_ != 0 && echo >= probed_stamp_ ? probed_ : flight_.acknowledged;
    requests = rewound_until_ < requests ? max(requests, probed) : probed;
    if (!(rewound_until_ < responses))
        responses = min(responses, probed);
    board_->overtake({run.now, requests, responses, echo});
    return News::kSome;
}

void Repairer::catch_up(Run& run)
{
    board_->execute_before(flight_.acknowledged);
    responses_.drop_before(run.now, flight_.acknowledged);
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

void Repairer::note_loss(Instant now)
{
    lossy_until_ = now + kLossMemory;
    negotiation_.revive(now);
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

void Repairer::judge(Run& run)
{
    Path& path = run.ep.path;
    const Psn before = reported_.value_or(delivered());
    reported_ = max(before, min(delivered(), flight_.sent));
    if (std::exchange(answered_, false) || heard_)
        path.delivered(run.now, *reported_ - before);
    if (std::exchange(heard_, false))
        detector_.stop_probing();
    responses_.expire(run.now);
    if (!active()) [[likely]]
        return;

    const auto [requests, responses] = board_->judge(run.now, path);
    if (requests.packets + responses.packets == 0)
        return;
    run.count(hca_packet_seq_err, requests.packets != 0 ? 1 : 0);
    run.count(hca_implied_nak_seq_err, responses.packets != 0 ? 1 : 0);
    run.trace_retry(requests.packets != 0 ? "selective repeat" : "lost response", flight_.acknowledged.on_wire());
    note_loss(run.now);
    path.lost(run.now, {requests.packets + responses.packets, max(requests.most_in_a_row, responses.most_in_a_row)},
              run.counters);
}

// A lost packet still counts as in flight, so its repair needs no more of the window.
void Repairer::repair(Run& run)
{
    const Path& path = run.ep.path;
    if (!enabled(run.ep) || path.stalled())
        return;
    ProbeBody body{};
    u32 ranges = 0;
    bool any = false;
    for (auto psn = board_->next_lost(flight_.acknowledged); psn; psn = board_->next_lost(*psn)) {
        if (!board_->may_repair(path.cwnd() / 2) || !run.may_work())
            break;
        if (*psn < board_->executed()) {
            const auto offset = static_cast<u16>(*psn - flight_.acknowledged);
            selective::Range* last = ranges != 0 ? &body.ranges[ranges - 1] : nullptr;
            if (last != nullptr && last->offset + last->packets == offset) {
                last->packets = last->packets + 1;
            } else if (ranges < body.ranges.size()) {
                body.ranges[ranges++] = {offset, 1};
            } else {
                run.run_again();
                break;
            }
            board_->repairing(*psn, detector_.last_stamp());
        } else if (!repair_request(run, *psn)) {
            break;
        }
        any = true;
    }
    if (any) {
        send_probe(run, body, ranges);
        detector_.start_probing(run.now, path.probe_delay());
    }
}

// With no AckReq, a READ that has been executed after all is not answered again.
bool Repairer::repair_request(Run& run, Psn psn)
{
    SendEntry& entry = entry_of(run.ep.sends, psn);
    const bool is_answered = entry.is(kAnsweredOperations);
    const Psn end = is_answered ? flight_.rd_atomics.end_after(psn).value_or(psn + 1) : psn + 1;
    if (entry.failed() || !(is_answered ? send_rd_atomic_packet(run, entry, psn, end, AckRequest::kNo)
                                        : send_data_packet(run, entry, psn, AckRequest::kNo)))
        return false;
    run.count(hca_retransmitted_packets);
    board_->repairing(psn, detector_.last_stamp());
    return true;
}

// Until it has met loss, a QP waits long enough that a slow peer on a clean link sees no probe.
Nanoseconds Repairer::probe_delay(const Run& run) const
{
    const Path& path = run.ep.path;
    if (run.now < lossy_until_)
        return path.probe_delay();
    return max(min(run.ep.ack_timeout() / 4, kLatestFirstProbe), 4 * path.rtt());
}

void Repairer::probe_if_silent(Run& run)
{
    if (flight_.packets() == 0 || !enabled(run.ep)) {
        detector_.stop_probing();
    } else if (!detector_.probing()) {
        detector_.start_probing(run.now, probe_delay(run));
    } else if (detector_.probe_due(run.now, [&] { return run.may_work(); })) [[unlikely]] {
        ProbeBody body{};
        if (env_queued_bytes(run.ep.owner) == 0)
            send_probe(run, body, 0);
        else
            detector_.start_probing(run.now, probe_delay(run));
    }
}

void Repairer::send_probe(Run& run, ProbeBody& body, u32 ranges)
{
    body.probe = {negotiation_.own_selective().value_or(0), detector_.next_stamp(run.now)};
    const auto bytes = bytes_of(body).first(sizeof(selective::Probe) + ranges * sizeof(selective::Range));
    if (run.send(run.ep.packet_for_peer(kProbe, flight_.acknowledged), {.bytes = bytes}) != Sent::kYes)
        return;
    run.count(hca_tx_probes);
    if (probed_stamp_ == 0 || probed_ != flight_.next) {
        probed_stamp_ = detector_.last_stamp();
        probed_ = flight_.next;
    }
}

Instant Repairer::deadline(const Path& path) const
{
    return min(min(detector_.deadline(), responses_.deadline()), active() ? board_->deadline(path) : kNever);
}

}  // namespace softhca::rc
