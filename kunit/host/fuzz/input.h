// SPDX-License-Identifier: GPL-2.0
// What the fuzzers share: their input as a source of choices, and the memory that nothing may touch.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include "kunit/host/sim/pair.h"

namespace sim {

class Input : public FuzzedDataProvider {
public:
    using FuzzedDataProvider::FuzzedDataProvider;

    bool has_more() { return remaining_bytes() != 0; }
    u32 below(u32 end) { return ConsumeIntegralInRange<u32>(0, end - 1); }

    // Changes a few of `bytes`, often by little, so that most inputs stay close to valid.
    void disturb(std::span<u8> bytes)
    {
        for (u32 left = bytes.empty() ? 0 : below(4); left != 0; --left) {
            u8& byte = bytes[below(bytes.size())];
            byte += ConsumeIntegral<u8>();
        }
    }
};

// A region that the target has no right to change.
class Canary {
public:
    explicit Canary(const Region& region) : region_(region), before_(region.bytes()) {}
    Canary(const Canary&) = delete;
    ~Canary() { require(region_.bytes() == before_, "memory changed that nobody had a right to write"); }

    const Region& region() const { return region_; }

private:
    const Region& region_;
    Bytes before_;
};

}  // namespace sim
