// SPDX-License-Identifier: GPL-2.0
// The bytes of an arrival, which the network may have left in several pieces.
#pragma once

#include "core/base/types.h"

namespace softhca {

// Ranges lie inside the arrival. Reading is quickest in order.
class ArrivalBytes {
public:
    explicit ArrivalBytes(const hca_arrival& arrival) : buffer_(arrival.buffer) {}

    // The range where it lies, or in `spare` if it spans pieces.
    const u8* view(u32 offset, u32 bytes, u8* spare)
    {
        if (offset - piece_begin_ >= piece_end_ - piece_begin_)
            move_to(offset);
        return offset + bytes <= piece_end_ ? piece_ + (offset - piece_begin_) : gather(offset, bytes, spare);
    }

    template <typename T>
    T read(u32 offset)
    {
        std::array<u8, sizeof(T)> spare;
        return load_unaligned<T>(view(offset, sizeof(T), spare.data()));
    }

private:
    void move_to(u32 offset)
    {
        u32 contiguous = 0;
        piece_ = env_buffer_read(buffer_, offset, &contiguous);
        piece_begin_ = offset;
        piece_end_ = offset + contiguous;
    }

    [[gnu::noinline]] const u8* gather(u32 offset, u32 bytes, u8* to)
    {
        for (u32 at = offset, end = offset + bytes; at < end; at = piece_end_) {
            if (at >= piece_end_)
                move_to(at);
            copy_bytes(to + (at - offset), piece_ + (at - piece_begin_), min(end, piece_end_) - at);
        }
        return to;
    }

    env_buffer* buffer_;
    const u8* piece_ = nullptr;
    u32 piece_begin_ = 0;
    u32 piece_end_ = 0;
};

}  // namespace softhca
