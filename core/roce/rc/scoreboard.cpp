// SPDX-License-Identifier: GPL-2.0
// Each first transmission is judged once, and each repair once, so the work for a packet does not grow with the window.
#include "core/roce/rc/scoreboard.h"

namespace softhca::roce::rc {
namespace {

// Counts packets that are lost, in the order in which they were sent.
class LossCounter {
public:
    explicit LossCounter(Losses& losses) : losses_(losses) {}

    void add(Psn first, Psn end)
    {
        in_a_row_ = first == previous_end_ ? in_a_row_ + 1 : 1;
        previous_end_ = end;
        losses_ = {losses_.packets + 1, max(losses_.most_in_a_row, in_a_row_)};
    }

private:
    Losses& losses_;
    Psn previous_end_;
    u32 in_a_row_ = 0;
};

}  // namespace

Scoreboard::Scoreboard(const SendQueue& sends, const InFlight& flight, const HeldPackets& responses,
                       const LossDetector& detector)
    : sends_(sends), flight_(flight), responses_(responses), detector_(detector), executed_(flight.acknowledged),
      answered_(executed_), requests_judged_(executed_), responses_judged_(executed_), held_from_(executed_),
      held_end_(executed_)
{
}

bool Scoreboard::is_held(Psn psn) const
{
    return psn < held_end_ && held_.has(psn - held_from_);
}

bool Scoreboard::is_missing(Psn psn) const
{
    return wanted_.has(psn.count()) && (psn < executed_ || !is_held(psn));
}

Psn Scoreboard::psn_of(u32 member) const
{
    return flight_.acknowledged + (member - flight_.acknowledged.count()) % kMostPacketsInFlight;
}

void Scoreboard::execute_before(Psn psn)
{
    for (; executed_ < psn; executed_ += 1) {
        held_count_ -= held_count_ != 0 && is_held(executed_) ? 1 : 0;
        wanted_.remove(executed_.count());
        lost_.remove(executed_.count());
    }
}

Psn Scoreboard::set_held(u32 packets, std::span<const u8> bitmap)
{
    held_from_ = held_end_ = executed_;
    Be64 word;
    for (u32 i = 0; i < PsnSet::kWords && take(bitmap, word); ++i) {
        held_.words[i] = word;
        if (held_.words[i] != 0)
            held_end_ = held_from_ + (64 * i + std::bit_width(held_.words[i]));
    }
    held_count_ = min<u32>(packets, held_end_ - held_from_);
    return held_end_;
}

void Scoreboard::execute_request_of(Psn response)
{
    if (!(response < executed_))
        execute_before(flight_.rd_atomics.end_after(response).value_or(response + 1));
}

void Scoreboard::response_arrived(Psn psn)
{
    execute_request_of(psn);
    if (!wanted_.has(psn.count()))
        return;
    wanted_.remove(psn.count());
    lost_.remove(psn.count());
    --wanted_responses_;
}

// When the queue is full, news joins the latest entry, whose judgement then comes a little late.
void Scoreboard::overtake(const Overtaking& news)
{
    const Overtaking bounded{news.at, min(news.requests, flight_.next),
                             min(min(news.responses, executed_), flight_.next), news.echo};
    answered_ = max(answered_, bounded.responses);
    if (overtakings_.empty() || (overtakings_.back().at != news.at && !overtakings_.full()))
        return overtakings_.push(bounded);
    Overtaking& last = overtakings_.back();
    last = {news.at, max(last.requests, bounded.requests), max(last.responses, bounded.responses),
            max(last.echo, news.echo)};
}

Instant Scoreboard::deadline() const
{
    return overtakings_.empty() ? kNever : detector_.lost_at(overtakings_.front().at);
}

Scoreboard::Found Scoreboard::judge(Instant now)
{
    Found found;
    for (; now >= deadline(); overtakings_.pop()) {
        const Overtaking& news = overtakings_.front();
        judge_repairs(news.echo, found);
        judge_requests(news.requests, found.requests);
        judge_responses(news.responses, found.responses);
    }
    any_lost_ |= found.requests.packets + found.responses.packets != 0;
    return found;
}

// Packets that were held may have been thrown away. That shows when the first of them has its turn, and all are then
// judged again.
void Scoreboard::judge_requests(Psn end, Losses& losses)
{
    if (requests_judged_ < executed_ || (!is_held(executed_) && !wanted_.has(executed_.count())))
        requests_judged_ = executed_;
    LossCounter counter{losses};
    for (Psn& psn = requests_judged_; psn < end;) {
        if (is_held(psn)) {
            psn += 1;
            continue;
        }
        const bool is_answered = entry_of(sends_, psn).is(kAnsweredOperations);
        const Psn after = is_answered ? flight_.rd_atomics.end_after(psn).value_or(psn + 1) : psn + 1;
        if (!wanted_.has(psn.count())) {
            counter.add(psn, after);
            lost_.add(psn.count());
            wanted_.add(psn.count());
        }
        psn = after;
    }
}

void Scoreboard::judge_responses(Psn end, Losses& losses)
{
    const Psn oldest = flight_.acknowledged;
    if (responses_judged_ < oldest || (!responses_.covers(oldest) && !wanted_.has(oldest.count())))
        responses_judged_ = oldest;
    LossCounter counter{losses};
    for (Psn& psn = responses_judged_; psn < end;) {
        if (responses_.covers(psn) || wanted_.has(psn.count())) {
            psn += 1;
        } else if (const SendEntry& entry = entry_of(sends_, psn); !entry.is(kAnsweredOperations)) {
            psn = max(end_of(entry), psn + 1);
        } else {
            counter.add(psn, psn + 1);
            wanted_.add(psn.count());
            lost_.add(psn.count());
            ++wanted_responses_;
        }
    }
}

// Responses that are missing again count as one loss, since it may be the probe that was lost.
void Scoreboard::judge_repairs(LossDetector::Stamp echo, Found& found)
{
    while (echo != 0 && !repairs_.empty() && static_cast<s32>(repairs_.front().stamp - echo) < 0) {
        const Repair repair = repairs_.front();
        repairs_.pop();
        const Psn psn = psn_of(repair.psn);
        if (repair.of_request && psn < executed_)
            continue;
        if (!is_missing(psn)) {
            wanted_.remove(psn.count());
            continue;
        }
        lost_.add(psn.count());
        if (repair.of_request)
            ++found.requests.packets;
        else
            found.responses.packets = max(found.responses.packets, 1);
    }
}

std::optional<Psn> Scoreboard::next_lost(Psn from)
{
    while (any_lost_) {
        u32 member = lost_.next(from.count() % kMostPacketsInFlight);
        if (member == kMostPacketsInFlight)
            member = lost_.next(0);
        any_lost_ = member != kMostPacketsInFlight;
        if (!any_lost_)
            break;
        if (const Psn psn = psn_of(member); is_missing(psn))
            return psn;
        lost_.remove(member);
        wanted_.remove(member);
    }
    return {};
}

bool Scoreboard::may_repair(u32 most_under_way)
{
    while (!repairs_.empty() && !wanted_.has(repairs_.front().psn))
        repairs_.pop();
    return !repairs_.full() && repairs_.size() < most_under_way;
}

void Scoreboard::repairing(Psn psn, LossDetector::Stamp stamp)
{
    lost_.remove(psn.count());
    repairs_.push({static_cast<u32>(stamp), static_cast<u16>(psn.count()), !(psn < executed_)});
}

}  // namespace softhca::roce::rc
