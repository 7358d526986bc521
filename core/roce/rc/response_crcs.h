// SPDX-License-Identifier: GPL-2.0
// The CRCs of the READ responses that were sent last.
//
// Go-back-N reads everything after a lost response again, so a later READ never returns older data than an earlier one.
// Sending one response alone keeps that order only if its data is what it was the first time, which its CRC shows.
#pragma once

#include "core/roce/port/port.h"

namespace softhca::roce::rc {

class ResponseCrcs {
public:
    // Makes room for the responses of so many PSNs, if memory allows.
    void reserve(u64 psns)
    {
        const u32 size = std::bit_ceil(min<u64>(max<u64>(psns, kLeast), kMost));
        Array<DataCrc> larger;
        if (size <= ring_.size() || larger.allocate(size, Sleep::kForbidden) != Errno::kOk)
            return;
        for (Psn psn = begin_; psn < end_; psn += 1)
            larger[psn.count() & (size - 1)] = *find(psn);
        std::swap(ring_, larger);
    }

    DataCrc* find(Psn psn) const
    {
        return psn < begin_ || !(psn < end_) ? nullptr : &ring_[psn.count() & (ring_.size() - 1)];
    }

    // Where to record the CRC of a response that is about to be sent, or null.
    DataCrc* make(Psn psn)
    {
        if (ring_.size() != 0 && !(psn < end_)) {
            begin_ = begin_ == end_ ? psn : max(begin_, Psn{psn.count() + 1 - ring_.size()});
            end_ = psn + 1;
        }
        return find(psn);
    }

private:
    static constexpr u32 kLeast = 16;
    static constexpr u32 kMost = 4096;

    Array<DataCrc> ring_;
    Psn begin_, end_;
};

}  // namespace softhca::roce::rc
