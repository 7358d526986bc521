// SPDX-License-Identifier: GPL-2.0
// What an irdma-format device says about itself, and which half makes each of its objects.
#include "hw/formats.h"

#include "hw/irdma/device_queues.h"
#include "hw/irdma/host_cq.h"
#include "hw/irdma/process.h"

namespace softhca::irdma {
namespace {

constexpr hca_limits limits()
{
    hca_limits limits = kCoreLimits;
    limits.features = HCA_HAS_WINDOWS_1;
    limits.max_srq = limits.max_srq_wr = limits.max_srq_sge = 0;
    limits.max_qp_wr = (abi::kMaxRingQuanta - abi::kSpareSendQuanta) / abi::kChunkQuanta;
    limits.max_send_sge = limits.max_recv_sge = abi::kMaxFragments;
    limits.max_sge_rd = abi::kMaxReadFragments;
    limits.max_inline = abi::kMaxInline;
    limits.max_cqe = abi::kMaxCqSlots / 2 - 1;
    limits.max_message_bytes = abi::fragment::kLength.largest();
    limits.page_sizes = 0;
    for (const u8 shift : abi::kPageShifts)
        limits.page_sizes |= u64{1} << shift;
    return limits;
}

static_assert(kAhNumberEnd - 1 <= abi::wqe::kAddressHandle.largest());

constexpr hca_format_info kInfo = {
    .name = "irdma",
    .link_type = "softhca-irdma",
    .driver_id = abi::kDriverId,
    .abi_version = abi::kVersion,
    // Not Intel's: perftest gives a vendor that it knows more inline data, by default, than this format can take.
    .vendor_id = 0xff'ffff,
    .part_id = 0,
    .limits = limits(),
};

Result<Owned<Context>> open(env_context* owner, Call call)
{
    // A provider that cannot read the hardware revision takes the device for an older one, with other rings.
    if (call.reply_room() < sizeof(abi::ContextReply))
        return Errno::kInvalid;
    auto page = TRY_GET(SharedMemory::create(owner, abi::kPageBytes, ENV_RING_TRAP));
    auto process = TRY_GET(make<Process>(owner, std::move(page)));

    TRY(call.reply(abi::ContextReply{.max_pds = kInfo.limits.max_pd,
                                     .max_qps = kInfo.limits.max_qp,
                                     .kernel_version = abi::kVersion,
                                     .doorbell_offset = process->facts().trap_offset,
                                     .max_fragments = abi::kMaxFragments,
                                     .max_read_fragments = abi::kMaxReadFragments,
                                     .max_inline = abi::kMaxInline,
                                     .max_receive_quanta = abi::kMaxRingQuanta,
                                     .max_send_quanta = abi::kMaxRingQuanta,
                                     .min_cq_entries = 1,
                                     // Newer providers keep one of these back.
                                     .max_cq_entries = kInfo.limits.max_cqe + 1,
                                     .chunk_quanta = abi::kChunkQuanta,
                                     .hardware_revision = abi::kHardwareRevision}));
    return process;
}

class Kernel final : public QueueFactory {
public:
    Result<CqHalves> create_cq(CqSpec& spec) override { return HostCq::create(spec); }

    Result<QpHalves> create_qp(QpSpec& spec) override
    {
        if (spec.type == HCA_QP_UC)
            return Errno::kNotSupported;
        return spec.within(kInfo.limits) ? create_host_queues(spec) : Errno::kInvalid;
    }
};

constinit Kernel kernel;

}  // namespace
}  // namespace softhca::irdma

constexpr softhca::Format softhca::kIrdmaFormat = {.info = irdma::kInfo,
                                                   .peer_operations = kSends | kWrites | kReads,
                                                   .open = irdma::open,
                                                   .kernel_queues = irdma::kernel};
