// SPDX-License-Identifier: GPL-2.0
// A doorbell record: two words of a process's memory, which say how far it has come in a queue.
#pragma once

#include "core/base/shared_memory.h"
#include "uapi/mlx5_ring.h"

namespace softhca::mlx5 {

class Record {
public:
    Record() = default;

    u32 load(u32 offset) const { return reorder<std::endian::big>(memory_.load_acquire<u32>(offset)); }
    void store(u32 offset, u32 value) const { memory_.store_release(offset, reorder<std::endian::big>(value)); }
    // How many have been posted beyond `taken`.
    u16 ahead_of(u16 taken, u32 offset) const { return load(offset) - taken; }

    static Result<Record> pin(env_context* context, u64 address)
    {
        if (address % abi::kRecordBytes != 0)
            return Errno::kInvalid;
        Record record;
        record.memory_ = TRY_GET(SharedMemory::pin(context, address, abi::kRecordBytes));
        return record;
    }

private:
    SharedMemory memory_;
};

inline Result<SharedMemory> pin_ring(env_context* context, u64 address, size_t bytes)
{
    if (bytes == 0)
        return SharedMemory{};
    return address % abi::kBlockBytes == 0 ? SharedMemory::pin(context, address, bytes) : Errno::kInvalid;
}

}  // namespace softhca::mlx5
