// SPDX-License-Identifier: GPL-2.0
// What an mlx5-format device says about itself, and one process's open device. One page is all its UARs and its clock.
#include "hw/formats.h"

#include "hw/mlx5/completion_ring.h"
#include "hw/mlx5/work_queues.h"
#include "hw/rxe/work_queues.h"

namespace softhca::mlx5 {
namespace {

constexpr u32 kClockRegister = 0x100;

constexpr hca_limits limits()
{
    hca_limits limits = kCoreLimits;
    limits.features = HCA_HAS_ATOMICS | HCA_HAS_WINDOWS_1 | HCA_HAS_WINDOWS_2 | HCA_HAS_UC | HCA_HAS_XRC;
    limits.cq_flags = HCA_CQ_TIMESTAMPS | HCA_CQ_IGNORE_OVERRUN;
    limits.max_qp_wr = abi::kMaxRingEntries / 4;  // The provider allows four blocks for each of RC's.
    limits.max_srq_sge = abi::kMaxReceiveWqeBytes / abi::kUnitBytes - 1;
    limits.max_dm_bytes = 128 << 10;
    limits.max_message_bytes = 1U << 30;  // The next bit of a length means inline data.
    return limits;
}

constexpr hca_format_info kInfo = {
    .name = "mlx5",
    .link_type = "softhca-mlx5",
    .driver_id = abi::kDriverId,
    .abi_version = abi::kVersion,
    .vendor_id = 0xff'ffff,
    .part_id = 0,
    .disguise = {.vendor_id = 0x02c9, .part_id = 0x1017, .pci_vendor_id = 0x15b3},  // A ConnectX-5.
    .limits = limits(),
};

// With no static registers the provider asks for UARs one by one, and with no BlueFlame a post is one store.
abi::ContextReply context_reply()
{
    return {.max_qps = kInfo.limits.max_qp,
            .cache_line_bytes = 64,
            .max_send_wqe_bytes = abi::kMaxUnits * abi::kUnitBytes,
            .max_receive_wqe_bytes = abi::kMaxReceiveWqeBytes,
            .max_send_blocks = abi::kMaxRingEntries,
            .max_receives = kInfo.limits.max_qp_wr,
            .max_shared_receives = kInfo.limits.max_srq_wr,
            .ports = 1,
            .comp_mask = abi::kHasClockRegister,
            .reply_bytes = sizeof(abi::ContextReply),
            .cqe_version = 1,
            .private_commands = abi::kKernelMakesAhs,
            .clock_info_versions = 1,
            .clock_register_offset = kClockRegister,
            .log_uar_bytes = env_page_shift(),
            .uars_per_page = 1};
}

// The second word of a store is a CQ's number, or a WQE's QPN over its size.
u32 watch_named(u32 offset, u64 stored)
{
    const u32 word = reorder<std::endian::big>(stored);
    if (offset == abi::kArmDoorbell)
        return watch_of_cq(word);
    return offset == abi::kSendDoorbells[0] || offset == abi::kSendDoorbells[1] ? word >> 8 : 0;
}

class Process final : public Context {
public:
    Process(env_context* owner, SharedMemory uar, SharedMemory clock_info)
        : Context(owner, {uar.mmap_offset(), kClockRegister, bytes_of(reply_)}), uar_(std::move(uar)),
          clock_info_(std::move(clock_info))
    {
        // Timestamps are the time of day already.
        clock_info_.put(0, abi::ClockInfo{.multiplier = 1, .mask = ~u64{0}, .overflow_period = ~u64{0}});
    }

    Errno announce_pd(u32 number, Call call) override { return call.reply(number); }
    Errno announce_ah(u32 /*number*/, Call call) override { return call.reply(abi::AhReply{sizeof(abi::AhReply), {}}); }
    Result<CqHalves> create_cq(CqSpec& spec) override { return CompletionRing::create(spec, owner(), doorbell_); }
    Result<SrqHalves> create_srq(SrqSpec& spec) override { return create_shared_receives(spec, owner()); }
    Result<QpHalves> create_qp(QpSpec& spec) override { return create_work_queues(spec, owner(), doorbell_); }
    u64 offset_of_memory(u32 number) const override { return abi::device_memory_page(number) << env_page_shift(); }

    void store(u32 offset, u64 value) override { doorbell_.ring(watch_named(offset, value)); }

    bool scan() override
    {
        uar_.store_release(kClockRegister, reorder<std::endian::big>(env_wall_clock()));
        u32 named = 0;
        for (const u32 offset : {abi::kArmDoorbell, abi::kSendDoorbells[0], abi::kSendDoorbells[1]}) {
            if (uar_.load_acquire<u64>(offset) != 0)
                named = watch_named(offset, uar_.exchange<u64>(offset, 0));
        }
        return doorbell_.scan(named);
    }

private:
    const abi::ContextReply reply_ = context_reply();
    SharedMemory uar_, clock_info_;
    Doorbell doorbell_;
};

// The provider asks for DEVX first, and then again without.
Result<Owned<Context>> open(env_context* owner, Call call)
{
    const auto request = TRY_GET(call.request<abi::ContextRequest>());
    if (request.flags != 0 || request.highest_cqe_version == 0 ||
        (request.library_abilities & abi::kKnowsDynamicUars) == 0)
        return Errno::kNotSupported;
    const u32 shift = env_page_shift();
    auto uar = TRY_GET(SharedMemory::create(owner, 1U << shift, ENV_RING_TRAP, abi::kClockRegisterPage << shift));
    auto clock_info =
        TRY_GET(SharedMemory::create(owner, 1U << shift, ENV_RING_READ_ONLY, abi::kClockInfoPage << shift));
    TRY(call.reply(context_reply()));
    return make<Process>(owner, std::move(uar), std::move(clock_info));
}

}  // namespace
}  // namespace softhca::mlx5

constexpr softhca::Format softhca::kMlx5Format = {.info = mlx5::kInfo,
                                                  .peer_operations = kSends | kWrites | kReads | kAtomics,
                                                  .open = mlx5::open,
                                                  .kernel_queues = rxe::kernel_queues};
