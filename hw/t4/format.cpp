// SPDX-License-Identifier: GPL-2.0
// What a T4 device advertises, a process's context, and which queues each kind of QP gets.
#include "hw/formats.h"

#include "hw/t4/device_queues.h"

namespace softhca::t4 {
namespace {

constexpr hca_limits limits()
{
    hca_limits limits = kCoreLimits;
    limits.features = 0;
    limits.max_mw = limits.max_ah = 0;
    limits.max_qp_wr = limits.max_srq_wr = abi::kMaxEntries - 1;
    limits.max_send_sge = abi::kMaxSendSge;
    limits.max_recv_sge = limits.max_srq_sge = abi::kMaxReceiveSge;
    limits.max_sge_rd = 1;
    limits.max_inline = abi::kMaxInline;
    limits.max_cqe = kMaxCqCapacity;
    limits.max_multicast_groups = limits.max_group_members = 0;
    return limits;
}

constexpr hca_format_info kInfo = {
    .name = "t4",
    .link_type = "softhca-t4",
    .driver_id = abi::kDriverId,
    .abi_version = abi::kVersion,
    // perftest sends inline data only on a vendor that it knows. The provider reads the chip from the part's top digit.
    .vendor_id = 0x1425,
    .part_id = 0x4000,
    .limits = limits(),
};

static_assert(is_power_of_two(kInfo.limits.max_mr));

// The provider sizes its tables by these ranges, and indexes them unchecked.
constexpr abi::DeviceStatus kDeviceStatus = {
    .doorbells_off = 1,
    .first_qpn = kFirstQpn,
    .qpn_count = kQpnEnd - kFirstQpn,
    .first_cq = 1,
    .cq_count = kCoreLimits.max_cq,
};

// T4 has WQEs for RC alone.
Errno grant(QpSpec& spec)
{
    if (spec.type != HCA_QP_RC)
        return Errno::kNotSupported;
    if (!spec.within(kInfo.limits))
        return Errno::kInvalid;
    hca_qp_caps& caps = spec.caps;
    caps.max_send_wr = max(caps.max_send_wr, 1);
    caps.max_send_sge = max(caps.max_send_sge, 1);
    if (spec.srq == nullptr) {
        caps.max_recv_wr = max(caps.max_recv_wr, 1);
        caps.max_recv_sge = abi::kMaxReceiveSge;
    }
    return Errno::kOk;
}

class Process final : public Context {
public:
    Process(env_context* owner, SharedMemory status, SharedMemory doorbells)
        : Context(owner), status_(std::move(status)), doorbells_(std::move(doorbells))
    {
        status_.put(0, kDeviceStatus);
    }

    Errno announce_pd(u32 number, Call call) override { return call.reply(abi::PdReply{number}); }
    Result<CqHalves> create_cq(CqSpec& spec) override { return ProcessCq::create(owner(), spec); }
    Result<SrqHalves> create_srq(SrqSpec& spec) override
    {
        return create_process_srq(owner(), doorbells_.mmap_offset(), spec);
    }

    Result<QpHalves> create_qp(QpSpec& spec) override
    {
        TRY(grant(spec));
        return create_process_queues(owner(), doorbells_.mmap_offset(), spec);
    }

private:
    SharedMemory status_;
    // The provider maps a doorbell page for each queue. A store there holds an increment, which the next store would
    // erase, so we never read one, and all of a context's queues get the same page.
    SharedMemory doorbells_;
};

Result<Owned<Context>> open(env_context* owner, Call call)
{
    auto status = TRY_GET(SharedMemory::create(owner, abi::kPageBytes, ENV_RING_READ_ONLY));
    auto doorbells = TRY_GET(SharedMemory::create(owner, abi::kPageBytes));
    TRY(call.reply(abi::ContextReply{.status_key = status.mmap_offset(), .status_bytes = abi::kPageBytes}));
    return make<Process>(owner, std::move(status), std::move(doorbells));
}

class Kernel final : public QueueFactory {
public:
    Result<CqHalves> create_cq(CqSpec& spec) override { return KernelCq::create(spec); }
    Result<SrqHalves> create_srq(SrqSpec& spec) override { return create_kernel_srq(spec); }

    // Connection management needs datagrams. Such a QP gets rings of the rxe format and completes straight into the
    // software CQ. It cannot have an SRQ, because only a CQE frees an SRQ's entry.
    Result<QpHalves> create_qp(QpSpec& spec) override
    {
        if ((spec.type == HCA_QP_UD || spec.type == HCA_QP_GSI) && spec.srq == nullptr)
            return spec.within(kInfo.limits) ? rxe::create_work_queues_on<KernelCq>(nullptr, spec) : Errno::kInvalid;
        TRY(grant(spec));
        return create_kernel_queues(spec);
    }
};

constinit Kernel kernel;

}  // namespace
}  // namespace softhca::t4

constexpr softhca::Format softhca::kT4Format = {
    .info = t4::kInfo,
    .peer_operations = Operations{HCA_SEND, HCA_SEND_INV, HCA_WRITE, HCA_WRITE_IMM, HCA_READ},
    // The provider keeps a table of max_mr regions, and indexes it by key unchecked.
    .key_index_end = t4::kInfo.limits.max_mr,
    .receives_ring_doorbell = true,
    .open = t4::open,
    .kernel_queues = t4::kernel,
};
