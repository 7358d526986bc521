// SPDX-License-Identifier: GPL-2.0
// The hardware CQ: a ring of CQEs with generation bits, and both of its ends.
#pragma once

#include "hw/t4/cqe.h"
#include "hw/t4/work_ring.h"

namespace softhca::t4 {

class CqeRing {
public:
    static Result<CqeRing> create(env_context* owner, u32 capacity, u32 cqe_bytes);

    Circle entries() const { return entries_; }
    const SharedMemory& memory() const { return memory_; }
    SharedView status() const { return memory_.part(size_t{entries_.size()} * cqe_bytes_, sizeof(abi::Status)); }

    // The device's end. False if the ring is full, or the host's index is no index at all.
    bool produce(const Cqe& cqe);

    // The host's end, where that is ours. False if the ring is empty.
    bool consume(Cqe& cqe);
    u32 unconsumed() const { return entries_.distance(consumer_.index, producer_.index); }

private:
    struct End {
        u32 index = 0;
        u64 generation = abi::kGeneration;
    };

    SharedView entry(End end) const { return memory_.part(size_t{end.index} * cqe_bytes_, cqe_bytes_); }
    size_t stamp_offset() const { return cqe_bytes_ - sizeof(u64); }
    void step(End& end) const;
    bool has_room();

    SharedMemory memory_;
    Circle entries_;
    u32 cqe_bytes_ = 0;
    End producer_;
    u32 known_consumer_ = 0;  // The device's last reading of the host's index.
    End consumer_;
};

}  // namespace softhca::t4
