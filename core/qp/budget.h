// SPDX-License-Identifier: GPL-2.0
// How much work is left to the present run, so that QPs take turns, and whether the QP needs another.
#pragma once

#include "core/api.h"
#include "core/base/types.h"

namespace softhca {

class Budget : Immovable {
public:
    // A packet or a request costs about this much work, whatever it carries.
    static constexpr u32 kLeastCharge = 512;

    // Asking when the budget is spent has the QP run again.
    [[nodiscard]] bool may_work()
    {
        cut_short_ |= work_ == 0;
        return work_ != 0;
    }
    void charge(u32 bytes = 0, u32 times = 1) { work_ -= min(work_, times * max(bytes, kLeastCharge)); }
    // How many packets of this size it covers, with something to spare.
    u32 covers(u32 bytes) const { return (max(work_, 1) - 1) / max(bytes, kLeastCharge); }
    bool is_spent_by(u32 bytes) const { return work_ <= max(bytes, kLeastCharge); }

    // What arrives has a budget of its own.
    bool may_receive() const { return receiving_ != 0; }
    void charge_received(u32 bytes, u32 packets = 1)
    {
        receiving_ -= min(receiving_, max(bytes, packets * kLeastCharge));
    }

    void run_again() { cut_short_ = true; }
    bool cut_short() const { return cut_short_; }

    // Work is waiting for something that will not wake the QP: room in the network, memory, or the end of another QP's
    // use of a region. The QP tries again, less and less often until there is progress.
    void try_later() { blocked_ = true; }
    void note_progress() { progressed_ = true; }

private:
    friend class Qp;

    void begin_run(const hca_run& run)
    {
        work_ = run.send_budget;
        receiving_ = run.receive_budget;
        cut_short_ = blocked_ = progressed_ = false;
    }

    u32 work_ = 0;
    u32 receiving_ = 0;
    bool cut_short_ = false;
    bool blocked_ = false;
    bool progressed_ = false;
};

}  // namespace softhca
