// SPDX-License-Identifier: GPL-2.0
// What an rxe-format device says about itself, and how it makes its objects.
#include "hw/formats.h"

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

class Process final : public Context {
public:
    using Context::Context;

    // Given a number, the provider puts that in its slots instead of an address vector that we could not trust.
    Errno announce_ah(u32 number, Call call) override { return call.reply(abi::CreateAhReply{number, 0}); }

    Result<CqHalves> create_cq(CqSpec& spec) override { return create_completion_queue(owner(), spec); }
    Result<SrqHalves> create_srq(SrqSpec& spec) override { return create_shared_receives(owner(), spec); }
    Result<QpHalves> create_qp(QpSpec& spec) override { return create_work_queues_on<CompletionRing>(owner(), spec); }
};

Result<Owned<Context>> open(env_context* owner, Call /*call*/)
{
    return make<Process>(owner);
}

}  // namespace

constinit KernelQueues kernel_queues;

Result<CqHalves> KernelQueues::create_cq(CqSpec& spec)
{
    return create_completion_queue(nullptr, spec);
}

Result<QpHalves> KernelQueues::create_qp(QpSpec& spec)
{
    return create_work_queues_on<KernelCq>(nullptr, spec);
}

}  // namespace softhca::rxe

constexpr softhca::Format softhca::kRxeFormat = {
    .info = rxe::kInfo, .rings_have_wr_id = true, .open = rxe::open, .kernel_queues = rxe::kernel_queues};
