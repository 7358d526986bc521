// SPDX-License-Identifier: GPL-2.0
// A little work is done on the spot, in the doorbell or the softirq, which is quickest. A stream of it goes to a thread
// on another CPU: there requests gather into trains, and sender and receiver work at the same time.
#include <atomic>

#include "core/base/time.h"
#include "core/placement/api.h"

using namespace softhca;

namespace {

constexpr u32 kSpotSendBudget = 64 * 1024;
constexpr u32 kThreadSendBudget = 256 * 1024;

// An arrival longer than this may be the first of many in one softirq, so it waits for the rest.
constexpr u32 kShortArrivalBytes = 512;
constexpr u32 kStreamBytes = 32 * 1024;
// Beyond this the softirq does the work itself, which holds back whatever is feeding it.
constexpr u32 kOverloadBytes = 2 * 1024 * 1024;
// A peer's retries would run out if it had to wait for a thread that has very many QPs to serve.
constexpr Nanoseconds kLongestWait = 40 * kMillisecond;

constexpr u32 kLonelyTurns = 2;
constexpr u32 kLeastCredit = 32;
constexpr u32 kMostCredit = 2048;

constexpr hca_turn kOnTheSpot{.send_budget = kSpotSendBudget, .place = HCA_ON_THE_SPOT};
constexpr hca_turn kInThread{.send_budget = kThreadSendBudget, .place = HCA_IN_THREAD, .waits = true};

// Several CPUs use the habits with no lock. A race costs only speed.
template <typename T>
T peek(T& habit)
{
    return std::atomic_ref<T>{habit}.load(std::memory_order_relaxed);
}

template <typename T>
void poke(T& habit, std::type_identity_t<T> value)
{
    std::atomic_ref<T>{habit}.store(value, std::memory_order_relaxed);
}

// Sending is left to the thread, if there is one, so that it stays on one CPU.
hca_turn respond(hca_load load)
{
    return {.send_budget = load.has_thread ? 0 : kSpotSendBudget, .place = HCA_ON_THE_SPOT};
}

bool claim_overdue_turn(hca_habits& habits)
{
    const Nanoseconds now = env_now();
    if (now < peek(habits.served_at) + kLongestWait)
        return false;
    poke(habits.served_at, now);
    return true;
}

}  // namespace

void hca_habits_init(hca_habits* habits)
{
    *habits = {.credit = kLeastCredit, .next_credit = kLeastCredit};
}

hca_turn hca_place_arrival(hca_habits* habits, hca_load load, uint32_t bytes, bool alone)
{
    if (load.has_thread && claim_overdue_turn(*habits)) [[unlikely]]
        return kOnTheSpot;
    if (load.device_bytes >= kOverloadBytes) [[unlikely]]
        return {.send_budget = 0, .place = HCA_ON_THE_SPOT, .waits = true};
    if (load.inbox_bytes >= kStreamBytes)
        return kInThread;
    return bytes <= kShortArrivalBytes && alone ? respond(load) : hca_turn{.place = HCA_IN_SOFTIRQ};
}

hca_turn hca_place_wake_up(hca_load load)
{
    return load.inbox_bytes >= kStreamBytes ? kInThread : respond(load);
}

hca_turn hca_place_doorbell(hca_habits* habits, bool has_thread)
{
    hca_turn turn = kOnTheSpot;
    if (const u32 credit = peek(habits->credit); credit != 0) {
        poke(habits->credit, credit - 1);
        return turn;
    }
    turn.timed_from = has_thread ? 0 : env_now();
    if (turn.timed_from > peek(habits->quiet_from))
        return turn;
    poke(habits->doorbells, peek(habits->doorbells) + 1);
    return kInThread;
}

// A process that is back in half the time that its doorbell took spends most of its time here.
void hca_doorbell_served(hca_habits* habits, hca_turn turn)
{
    if (turn.timed_from == 0)
        return;
    const Nanoseconds now = env_now();
    poke(habits->quiet_from, now + (now - turn.timed_from) / 2);
}

void hca_thread_queued(hca_habits* habits)
{
    poke(habits->served_at, env_now());
}

hca_turn hca_thread_begins(hca_habits* habits)
{
    habits->turn_doorbells = std::atomic_ref{habits->doorbells}.exchange(0);
    return kInThread;
}

// A process that posts again at once may be streaming, or may have been waiting for an answer that came at once. Only
// trying tells: if the thread finds one request each time, it only adds delay.
void hca_thread_ends(hca_habits* habits, bool unfinished)
{
    if (habits->turn_doorbells > 1 || unfinished) {
        habits->lonely_turns = 0;
        habits->next_credit = kLeastCredit;
        poke(habits->credit, 0);
    } else if (habits->turn_doorbells == 1 && ++habits->lonely_turns >= kLonelyTurns) {
        habits->lonely_turns = 0;
        poke(habits->credit, habits->next_credit);
        habits->next_credit = min(habits->next_credit * 8, kMostCredit);
    }
}
