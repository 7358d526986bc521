// SPDX-License-Identifier: GPL-2.0
// A device's address handles, by the numbers with which datagram requests name them.
#pragma once

#include "core/base/directory.h"
#include "core/base/lock.h"
#include "core/limits.h"
#include "core/memory/region.h"

namespace softhca {

struct Address {
    hca_av av;
    PdNumber pd;
};

class AddressTable {
public:
    Errno publish(u32 number, const Address& address, Sleep sleep)
    {
        TRY(directory_.prepare(number, sleep));
        directory_.store(number, &address);
        return Errno::kOk;
    }

    void withdraw(u32 number)
    {
        const Guard guard{lock_};
        if (directory_.find(number) != nullptr)
            directory_.store(number, nullptr);
    }

    // A copy, because the handle may be destroyed at any moment.
    [[nodiscard]] bool copy(u32 number, PdNumber pd, hca_av& av)
    {
        const Guard guard{lock_};
        const Address* address = number < kAhNumberEnd ? directory_.find(number) : nullptr;
        if (address == nullptr || address->pd != pd)
            return false;
        av = address->av;
        return true;
    }

private:
    SpinLock lock_{ENV_LOCK_TABLE};
    Directory<const Address, kAhNumberEnd> directory_;
};

}  // namespace softhca
