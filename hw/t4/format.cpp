// SPDX-License-Identifier: GPL-2.0
// What a T4 device advertises, and which queues each kind of QP gets.
#include "hw/t4/format.h"

#include "hw/rxe/work_queues.h"
#include "hw/t4/context.h"
#include "hw/t4/device_queues.h"
#include "hw/t4/shared_receives.h"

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

void grant(hca_qp_caps& caps, bool has_srq)
{
    caps.max_send_wr = max(caps.max_send_wr, 1);
    caps.max_send_sge = max(caps.max_send_sge, 1);
    if (!has_srq) {
        caps.max_recv_wr = max(caps.max_recv_wr, 1);
        caps.max_recv_sge = abi::kMaxReceiveSge;
    }
}

class T4Format final : public Format {
public:
    const hca_format_info& info() const override { return kInfo; }
    // The provider keeps a table of max_mr regions, and indexes it by key unchecked.
    u32 key_index_end() const override { return kInfo.limits.max_mr; }

    Result<Owned<Context>> create_context(env_context* owner, Call call) const override
    {
        return t4::create_context(owner, call);
    }

    Result<Owned<CompletionQueue>> create_cq(CqSpec& spec) const override { return create_completion_queue(spec); }
    Result<Owned<SharedReceiveRing>> create_srq(SrqSpec& spec) const override { return create_shared_receives(spec); }

    Result<Owned<WorkQueues>> create_qp(QpSpec& spec) const override
    {
        if (spec.type != HCA_QP_RC && !is_kernel_datagram_qp(spec))
            return Errno::kNotSupported;
        if (spec.srq != nullptr)
            spec.caps.max_recv_wr = spec.caps.max_recv_sge = 0;
        if (!spec.within(kInfo.limits))
            return Errno::kInvalid;
        if (spec.type != HCA_QP_RC)
            return rxe::create_work_queues(spec);

        grant(spec.caps, spec.srq != nullptr);
        auto rings = QpRings::create(spec);
        TRY(rings.error());
        return spec.context != nullptr ? create_process_queues(spec, rings.take())
                                       : create_kernel_queues(spec, rings.take());
    }

private:
    // T4 has no WQE for a datagram, but connection management needs them. Such a QP gets rings of the rxe format and
    // completes straight into the software CQ, so it has no CQE with which to free an SRQ entry.
    static bool is_kernel_datagram_qp(const QpSpec& spec)
    {
        return (spec.type == HCA_QP_UD || spec.type == HCA_QP_GSI) && spec.context == nullptr && spec.srq == nullptr;
    }
};

constexpr T4Format kFormat;

static_assert(std::has_single_bit(kInfo.limits.max_mr));

}  // namespace

const Format& format()
{
    return kFormat;
}

}  // namespace softhca::t4
