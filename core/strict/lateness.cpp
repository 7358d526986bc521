// SPDX-License-Identifier: GPL-2.0
// The seeded delays, and the queue of completions that wait for them.
#include "core/strict/lateness.h"

namespace softhca::strict {

Nanoseconds Delays::before_start()
{
    const u64 nth = starts_++;
    return unit(nth) + draw(0, nth) % unit(nth);
}

Nanoseconds Delays::before_completion(bool of_receive)
{
    const u64 nth = completions_[of_receive ? 1 : 0]++;
    const u64 bits = draw(of_receive ? 2 : 1, nth);
    return bits % (of_receive ? 4 : 2) == 0 ? (bits >> 2) % (4 * unit(nth)) : 0;
}

Completions::Item HeldCompletions::take()
{
    const Completions::Item item = held_.front().item;
    held_.pop();
    return item;
}

void HeldCompletions::abandon()
{
    while (!empty()) {
        if (const Completions::Item item = take(); item.srq != nullptr)
            item.srq->abandon(item.completion.cookie);
    }
}

}  // namespace softhca::strict
