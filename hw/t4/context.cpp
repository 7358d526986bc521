// SPDX-License-Identifier: GPL-2.0
// Sets up a process's context.
#include "hw/t4/context.h"

#include "uapi/t4_ring.h"

namespace softhca::t4 {
namespace {

// The provider sizes its tables by these ranges, and indexes them unchecked.
constexpr abi::DeviceStatus kDeviceStatus = {
    .doorbells_off = 1,
    .first_qpn = kFirstQpn,
    .qpn_count = kQpnEnd - kFirstQpn,
    .first_cq = 1,
    .cq_count = kCoreLimits.max_cq,
};

class ProcessContext final : public Context {
public:
    ProcessContext(env_context* owner, SharedMemory status, SharedMemory doorbells)
        : Context(owner), status_(std::move(status)), doorbells_(std::move(doorbells))
    {
        status_.put(0, kDeviceStatus);
    }

    Errno announce_pd(u32 number, Call call) override { return call.reply(abi::PdReply{number}); }

    abi::ContextReply reply() const { return {.status_key = status_.mmap_offset(), .status_bytes = abi::kPageBytes}; }
    u64 doorbell_key() const { return doorbells_.mmap_offset(); }

private:
    SharedMemory status_;
    SharedMemory doorbells_;
};

}  // namespace

Result<Owned<Context>> create_context(env_context* owner, Call call)
{
    auto status = SharedMemory::create(owner, abi::kPageBytes, ENV_RING_READ_ONLY);
    TRY(status.error());
    auto doorbells = SharedMemory::create(owner, abi::kPageBytes);
    TRY(doorbells.error());

    auto context = make<ProcessContext>(owner, status.take(), doorbells.take());
    if (!context)
        return Errno::kNoMemory;
    TRY(call.reply(context->reply()));
    return context;
}

u64 doorbell_key(const Context& context)
{
    return static_cast<const ProcessContext&>(context).doorbell_key();
}

}  // namespace softhca::t4
