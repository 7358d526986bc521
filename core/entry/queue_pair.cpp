// SPDX-License-Identifier: GPL-2.0
// The calls on QPs.
#include "core/entry/objects.h"

using namespace softhca;

namespace {

Result<Owned<hca_qp>> create_qp(env_qp* owner, hca_qp_spec& given, Call call)
{
    const ServiceTraits* traits = find_service(given.type);
    if (traits == nullptr)
        return Errno::kNotSupported;
    if (given.send_cq == nullptr || given.recv_cq == nullptr)
        return Errno::kInvalid;
    hca_device& device = given.pd->device;
    TRY(device.shared.faults.verb(Site::kCreateQp, {.type = traits->type}));
    auto number = TRY_GET((given.type == HCA_QP_GSI ? device.gsi_qps : device.qps).take());

    SharedReceiveQueue* srq = given.srq != nullptr ? &given.srq->queue : nullptr;
    QpSpec spec{
        .call = call,
        .owner = owner,
        .qpn = number.value(),
        .type = traits->type,
        .signal_all = given.signal_all,
        .cqs = {given.send_cq->queue.device.get(), given.recv_cq->queue.device.get()},
        .srq = srq != nullptr ? &srq->ring() : nullptr,
        .caps = given.caps,
    };
    if (srq != nullptr)
        spec.caps.max_recv_wr = spec.caps.max_recv_sge = 0;
    auto qp = TRY_GET(make<hca_qp>(device, std::move(number), spec,
                                   Endpoint::Identity{*traits, given.pd->id(), ++device.qp_serials, srq}));
    TRY(qp->qp.create(factory_for(device, given.pd->context), spec));
    given.caps = spec.caps;
    return qp;
}

}  // namespace

int hca_qp_create(env_qp* owner, hca_qp_spec* spec, env_call* call, hca_qp** qp)
{
    return hand_over(create_qp(owner, *spec, Call{call}), qp);
}

uint32_t hca_qp_number(const hca_qp* qp)
{
    return qp->number.value();
}

int hca_qp_modify(hca_qp* qp, const hca_qp_attr* attr, uint32_t mask)
{
    return to_c(qp->qp.modify(*attr, mask));
}

void hca_qp_query(hca_qp* qp, hca_qp_attr* attr, hca_qp_caps* caps)
{
    qp->qp.query(*attr, *caps);
}

void hca_qp_count_into(hca_qp* qp, uint64_t counters[HCA_COUNTERS])
{
    qp->qp.count_into(counters);
}

void hca_qp_report(hca_qp* qp, struct hca_qp_report* report)
{
    qp->qp.report(*report);
}

void hca_qp_destroy(hca_qp* qp)
{
    delete qp;
}

int hca_qp_doorbell(hca_qp* qp)
{
    return to_c(qp->qp.doorbell());
}

int hca_qp_post_send(hca_qp* qp, const env_send_wr* chain, const env_send_wr** bad)
{
    const Errno error = qp->qp.post_sends(chain);
    return finish_post(error, chain, bad);
}

int hca_qp_post_recv(hca_qp* qp, const env_recv_wr* chain, const env_recv_wr** bad)
{
    const Errno error = qp->qp.post_receives(chain);
    return finish_post(error, chain, bad);
}

void hca_qp_run(hca_qp* qp, hca_run* run)
{
    qp->qp.run(*run);
}
