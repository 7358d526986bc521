// SPDX-License-Identifier: GPL-2.0
// A little work is done in the caller, which is quickest. A stream of it goes to a thread on
// another CPU: there requests gather into trains, and sender and receiver work at the same time.
#include <atomic>

#include "core/base/time.h"
#include "core/placement/api.h"

using namespace softhca;

namespace {

constexpr u32 kCallerSendBudget = 64 * 1024;
constexpr u32 kThreadSendBudget = 256 * 1024;

// An arrival longer than this may be the first of many in one softirq, so it waits for the rest.
constexpr u32 kShortArrivalBytes = 512;
constexpr u32 kStreamBytes = 32 * 1024;
// Beyond this the softirq does the work itself, which holds back whatever is feeding it.
constexpr u32 kOverloadBytes = 2 * 1024 * 1024;
// A peer's retries would run out if it had to wait for a thread that has very many QPs to serve.
constexpr Nanoseconds kLongestWait = 40 * kMillisecond;

constexpr u32 kMostSingleDoorbellRuns = 2;
constexpr u32 kLeastBackoff = 32;
constexpr u32 kMostBackoff = 2048;

constexpr hca_run_plan kInCaller{.send_budget = kCallerSendBudget, .place = HCA_IN_CALLER};
constexpr hca_run_plan kInThread{.send_budget = kThreadSendBudget, .place = HCA_IN_THREAD, .waits = true};

// Several CPUs use the history with no lock. A race costs only speed.
template <typename T>
T read_once(T& field)
{
    return std::atomic_ref<T>{field}.load(std::memory_order_relaxed);
}

template <typename T>
void write_once(T& field, std::type_identity_t<T> value)
{
    std::atomic_ref<T>{field}.store(value, std::memory_order_relaxed);
}

// Sending is left to the thread, if there is one, so that it stays on one CPU.
hca_run_plan respond(hca_load load)
{
    return {.send_budget = load.has_thread ? 0 : kCallerSendBudget, .place = HCA_IN_CALLER};
}

bool claim_overdue_run(hca_run_history& history)
{
    const u64 now = env_now();
    if (now < read_once(history.queued_at) + kLongestWait)
        return false;
    write_once(history.queued_at, now);
    return true;
}

}  // namespace

void hca_run_history_init(hca_run_history* history, bool strict)
{
    *history = {.backoff = kLeastBackoff, .next_backoff = kLeastBackoff, .strict = strict};
}

// Choudhury and Hahne's dynamic threshold: no QP has more than is left, so some is left for a newcomer.
bool hca_may_park(uint32_t inbox_bytes, uint32_t device_bytes)
{
    return u64{inbox_bytes} + device_bytes < HCA_MOST_PARKED_BYTES;
}

hca_run_plan hca_place_arrival(hca_run_history* history, hca_load load, uint32_t bytes, uint32_t bytes_ahead)
{
    if (load.has_thread && claim_overdue_run(*history)) [[unlikely]]
        return kInCaller;
    if (load.device_bytes >= kOverloadBytes) [[unlikely]]
        return {.send_budget = 0, .place = HCA_IN_CALLER, .waits = true};
    if (load.inbox_bytes >= kStreamBytes)
        return kInThread;
    return bytes <= kShortArrivalBytes && bytes_ahead == 0 ? respond(load) : hca_run_plan{.place = HCA_IN_SOFTIRQ};
}

hca_run_plan hca_place_wake_up(hca_load load)
{
    return load.inbox_bytes >= kStreamBytes ? kInThread : respond(load);
}

hca_run_plan hca_place_doorbell(hca_run_history* history, bool has_thread)
{
    // The new request is not due yet, and any that are go to the thread.
    if (history->strict) [[unlikely]]
        return {.send_budget = 0, .place = HCA_IN_CALLER, .waits = true};
    hca_run_plan plan = kInCaller;
    if (const u32 backoff = read_once(history->backoff); backoff != 0) {
        write_once(history->backoff, backoff - 1);
        return plan;
    }
    plan.timed_from = has_thread ? 0 : env_now();
    if (plan.timed_from > read_once(history->burst_until))
        return plan;
    write_once(history->doorbells, read_once(history->doorbells) + 1);
    return kInThread;
}

// If the next doorbell comes within half the time that this one took, the process is spending most of its time in our
// runs, and would go faster with a thread to do them.
void hca_doorbell_served(hca_run_history* history, hca_run_plan plan)
{
    if (plan.timed_from == 0)
        return;
    const u64 now = env_now();
    write_once(history->burst_until, now + (now - plan.timed_from) / 2);
}

void hca_thread_queued(hca_run_history* history)
{
    write_once(history->queued_at, env_now());
}

hca_run_plan hca_thread_begins(hca_run_history* history)
{
    history->doorbells_of_run = std::atomic_ref{history->doorbells}.exchange(0);
    return kInThread;
}

// A burst of doorbells may be a stream, or a ping-pong whose answers come at once. In a ping-pong the thread finds one
// doorbell each time, and only adds delay. So doorbells then run in their caller again, for longer after each trial.
void hca_thread_ends(hca_run_history* history, bool unfinished)
{
    if (history->doorbells_of_run > 1 || unfinished) {
        history->single_doorbell_runs = 0;
        history->next_backoff = kLeastBackoff;
        write_once(history->backoff, 0);
    } else if (history->doorbells_of_run == 1 && ++history->single_doorbell_runs >= kMostSingleDoorbellRuns) {
        history->single_doorbell_runs = 0;
        write_once(history->backoff, history->next_backoff);
        history->next_backoff = min(history->next_backoff * 8, kMostBackoff);
    }
}
