// SPDX-License-Identifier: GPL-2.0
// The keys that a device has lost last, with who took each away and when.
#pragma once

#include <optional>

#include "core/base/lock.h"
#include "core/base/time.h"
#include "core/memory/region.h"

namespace softhca::strict {

class DeadKeys : Immovable {
public:
    struct Death {
        Key key;
        PdNumber pd;
        bool any_low_byte;  // Its owner could change that.
        Instant at;
        env_process by;
    };

    void add(const Death& death)
    {
        const Guard guard{lock_};
        latest_[count_++ % latest_.size()] = death;
    }

    // Only a key of the same PD is found, so that nobody learns of another's.
    std::optional<Death> find(Key key, PdNumber pd)
    {
        const Guard guard{lock_};
        for (u64 age = 1; age <= min<u64>(count_, latest_.size()); ++age) {
            const Death& death = latest_[(count_ - age) % latest_.size()];
            if (death.pd == pd && (death.any_low_byte ? index_of(death.key) == index_of(key) : death.key == key))
                return death;
        }
        return {};
    }

private:
    SpinLock lock_{ENV_LOCK_TABLE};
    u64 count_ = 0;
    std::array<Death, 512> latest_{};
};

}  // namespace softhca::strict
