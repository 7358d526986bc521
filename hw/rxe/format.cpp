// SPDX-License-Identifier: GPL-2.0
// What an rxe-format device says about itself, and how it makes its objects.
#include "hw/rxe/format.h"

#include "hw/rxe/completion_queue.h"
#include "hw/rxe/work_queues.h"
#include "uapi/rxe_ring.h"

namespace softhca::rxe {
namespace {

constexpr hca_format_info kInfo = {
    .name = "rxe",
    .link_type = "softhca",
    .driver_id = abi::kDriverId,
    .abi_version = abi::kVersion,
    // The ids of in-tree rxe. A real adapter's would have applications assume that adapter's provider and features.
    .vendor_id = 0xff'ffff,
    .part_id = 0,
    .limits = kCoreLimits,
};

class RxeContext final : public Context {
public:
    using Context::Context;

    // Given a number, the provider puts that in its slots instead of an address vector that we could not trust.
    Errno announce_ah(u32 number, Call call) override { return call.reply(abi::CreateAhReply{number, 0}); }
};

class RxeFormat final : public Format {
public:
    const hca_format_info& info() const override { return kInfo; }

    Result<Owned<Context>> create_context(env_context* owner, Call /*call*/) const override
    {
        auto context = make<RxeContext>(owner);
        if (!context)
            return Errno::kNoMemory;
        return context;
    }

    Result<Owned<CompletionQueue>> create_cq(CqSpec& spec) const override { return create_completion_queue(spec); }
    Result<Owned<SharedReceiveRing>> create_srq(SrqSpec& spec) const override { return create_shared_receives(spec); }
    Result<Owned<WorkQueues>> create_qp(QpSpec& spec) const override { return create_work_queues(spec); }
};

constexpr RxeFormat kFormat;

}  // namespace

const Format& format()
{
    return kFormat;
}

}  // namespace softhca::rxe
