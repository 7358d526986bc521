// SPDX-License-Identifier: GPL-2.0
// An SRQ is a linked list of WQEs, which the provider links again in the order in which they complete.
#include "hw/mlx5/work_queues.h"

#include "hw/mlx5/completion_ring.h"
#include "hw/mlx5/wqe.h"

namespace softhca::mlx5 {
namespace {

class SharedReceives final : public SharedReceiveRing {
public:
    struct Parts {
        u32 entries, stride, user_index;
        CompletionRing* cq;
        SharedMemory memory;
        Record record;
    };

    explicit SharedReceives(Parts parts) : parts_(std::move(parts)) {}

    Fetched fetch_receive(ReceiveRequest& request, std::span<Sge> sges) override
    {
        const u32 posted = receives_posted();
        if (posted == 0 || posted > parts_.entries)
            return posted == 0 ? Fetched::kNothing : Fetched::kCorrupt;
        const SharedView wqe = parts_.memory.part(size_t{next_} * parts_.stride, parts_.stride);
        decode_receive(wqe.part(sizeof(abi::SrqLink), wqe.size() - sizeof(abi::SrqLink)), request, sges);
        request.cookie = std::exchange(next_, wqe.snapshot<abi::SrqLink>(0).next & (parts_.entries - 1));
        ++taken_;
        return Fetched::kRequest;
    }

    u32 receives_posted() override { return parts_.record.ahead_of(taken_, abi::kReceivesRecord); }

    Published complete_receive(const Completion& completion) override
    {
        return completion.signalled ? parts_.cq->publish_receive(completion, parts_.user_index) : Published::kNothing;
    }

private:
    const Parts parts_;
    u32 next_ = 0;
    u16 taken_ = 0;
};

}  // namespace

// The provider asks for one request fewer than it has made WQEs.
Result<SrqHalves> create_shared_receives(SrqSpec& spec, env_context* process)
{
    const auto request = TRY_GET(spec.call.request<abi::SrqRequest>());
    if (request.flags != 0)
        return Errno::kNotSupported;
    SharedReceives::Parts parts{.entries = spec.attr.max_wr + 1,
                                .stride = std::bit_ceil(max(spec.attr.max_sge + 1, 2) * abi::kUnitBytes),
                                .user_index = request.user_index & abi::kCountMask,
                                .cq = spec.cq != nullptr ? spec.cq->as<CompletionRing>() : nullptr};
    if (!is_power_of_two(parts.entries) || (spec.cq != nullptr && parts.cq == nullptr))
        return Errno::kInvalid;
    parts.memory = TRY_GET(pin_ring(process, request.ring, size_t{parts.entries} * parts.stride));
    parts.record = TRY_GET(Record::pin(process, request.record));
    TRY(spec.call.reply(abi::NumberReply{spec.number, 0}));
    spec.attr.max_sge = parts.stride / abi::kUnitBytes - 1;
    return make<SharedReceives>(std::move(parts));
}

}  // namespace softhca::mlx5
