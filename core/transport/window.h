// SPDX-License-Identifier: GPL-2.0
// How many packets a sender may have in flight: it doubles until the first loss, then grows slowly and halves.
#pragma once

#include "core/base/types.h"

namespace softhca {

class Window {
public:
    Window() = default;
    // `step` is the growth for each window's worth that is acknowledged.
    Window(u32 mtu, u32 step)
        : most_(min(kMostBytes / mtu, kMostPackets)), step_(step), packets_(kFirstPackets), threshold_(most_)
    {
    }

    u32 packets() const { return packets_; }

    void grow(u32 acknowledged)
    {
        if (packets_ < threshold_) {
            packets_ = min(packets_ + acknowledged, threshold_);
        } else if (packets_ < most_) {
            credit_ += min(acknowledged, packets_) * step_;
            const u32 earned = credit_ / packets_;
            credit_ %= packets_;
            packets_ = min(packets_ + earned, most_);
        }
    }

    void shrink() { threshold_ = packets_ = max(packets_ / 2, kLeastPackets); }

private:
    static constexpr u32 kMostBytes = 1U << 20;
    static constexpr u32 kMostPackets = 1024;
    static constexpr u32 kFirstPackets = 128;
    static constexpr u32 kLeastPackets = 8;

    u32 most_ = 0;
    u32 step_ = 0;
    u32 packets_ = 0;
    u32 threshold_ = 0;
    u32 credit_ = 0;
};

}  // namespace softhca
