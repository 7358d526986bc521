// SPDX-License-Identifier: GPL-2.0
// The calls on QPs.
#include "core/entry/objects.h"

using namespace softhca;

namespace {

// Stands in for the format where a QP has no rings, which is to say for an XRC target.
class NoQueues final : public WorkQueues {
public:
    using WorkQueues::WorkQueues;

    Fetched fetch_send(SendRequest& /*request*/, SendPayload /*payload*/) override { return Fetched::kNothing; }
    Fetched fetch_receive(ReceiveRequest& /*request*/, std::span<Sge> /*sges*/) override { return Fetched::kNothing; }
    u32 receives_posted() override { return 0; }
    Published complete_send(const Completion& /*completion*/) override { return Published::kNothing; }
    Published complete_receive(const Completion& /*completion*/) override { return Published::kNothing; }
    void reset() override {}
};

// Takes from the spec what its type of QP does not have, and checks the rest.
Errno settle(hca_qp_spec& given, const QpType& type)
{
    if (given.type == HCA_QP_XRC_TARGET) {
        given = {.type = given.type, .device = given.device, .xrc_domain = given.xrc_domain};
    } else {
        given.device = &given.pd->device;
        given.recv_cq = type.xrc() ? given.send_cq : given.recv_cq;
        given.srq = type.xrc() ? nullptr : given.srq;
        if (given.send_cq == nullptr || given.recv_cq == nullptr || (given.srq != nullptr && given.srq->queue.is_xrc()))
            return Errno::kInvalid;
    }
    const bool has_xrc = (given.device->shared.limits.features & HCA_HAS_XRC) != 0 &&
                         (given.pd == nullptr || given.pd->context != nullptr);
    return !type.xrc() || has_xrc ? Errno::kOk : Errno::kNotSupported;
}

CompletionQueue* queue_of(hca_cq* cq)
{
    return cq != nullptr ? cq->queue.device.get() : nullptr;
}

Result<QpHalves> create_queues(const hca_qp_spec& given, QpSpec& spec)
{
    if (given.pd == nullptr)
        return make<NoQueues>(spec.owner);
    // The format must not size a ring by them, and may round them up all the same.
    const auto drop_unused_caps = [&] {
        if (!spec.has_receive_queue())
            spec.caps.max_recv_wr = spec.caps.max_recv_sge = 0;
    };
    drop_unused_caps();
    auto queues = factory_for(*given.device, given.pd->context).create_qp(spec);
    drop_unused_caps();
    return queues;
}

Result<Owned<hca_qp>> create_qp(env_qp* owner, hca_qp_spec& given, Call call)
{
    const QpType* type = (given.pd != nullptr ? given.pd->device : *given.device).fabric->find(given.type);
    if (type == nullptr)
        return Errno::kNotSupported;
    TRY(settle(given, *type));
    hca_device& device = *given.device;
    TRY(device.shared.faults.verb(Site::kCreateQp, {.type = type->type}));
    const bool for_kernel = given.pd != nullptr && given.pd->context == nullptr;
    auto number = TRY_GET(given.type == HCA_QP_GSI ? device.gsi_qps.take() : device.qps.take(for_kernel));

    SharedReceiveQueue* srq = given.srq != nullptr ? &given.srq->queue : nullptr;
    QpSpec spec{
        .call = call,
        .owner = owner,
        .qpn = number.value(),
        .type = type->type,
        .signal_all = given.signal_all,
        .cqs = {queue_of(given.send_cq), queue_of(given.recv_cq)},
        .srq = srq != nullptr ? &srq->ring() : nullptr,
        .caps = given.caps,
    };
    const PdNumber pd = given.pd != nullptr ? given.pd->id() : PdNumber{};
    Device& shared = device.shared;
    const Qp::Surroundings around{shared.format, *device.fabric,      shared.keys, shared.faults, shared.xrc_srqs,
                                  *type,         ++device.qp_serials, pd,          srq,           given.xrc_domain};
    auto queues = TRY_GET(create_queues(given, spec));
    // An adapter may grant no more than it is asked for, so a strict device does that where it can count the slots.
    if (device.sanitizer.is_strict() && spec.unguarded_send_slots != 0)
        spec.caps.max_send_wr = max(given.caps.max_send_wr, 1U);
    const u32 ordinal = given.pd != nullptr ? given.pd->qps_made++ : 0;
    auto qp = TRY_GET(make<hca_qp>(device, std::move(number), around, spec, std::move(queues), ordinal));
    // A strict QP copies each request when it is posted, up to the one that is too many.
    TRY(qp->qp.create(device.sanitizer.is_strict() ? spec.caps.max_send_wr + 1 : given.caps.max_send_wr, spec));
    given.caps = spec.caps;
    return qp;
}

}  // namespace

int hca_qp_create(env_qp* owner, hca_qp_spec* spec, env_call* call, hca_qp** qp)
{
    hca_device& device = spec->pd != nullptr ? spec->pd->device : *spec->device;
    const int error = hand_over(create_qp(owner, *spec, Call{call}), qp);
    return explained(error, device, call != nullptr, "ibv_create_qp", [&](const strict::Refusal& refusal) {
        refusal.of_qp(device.shared.limits, *spec, device.qps.in_use());
    });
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

bool hca_qp_hasten(hca_qp* qp)
{
    return qp->qp.hasten();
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
