// SPDX-License-Identifier: GPL-2.0
// The calls on CQs and SRQs.
#include "core/entry/objects.h"

using namespace softhca;

namespace {

Result<Owned<hca_cq>> create_cq(hca_device& device, Context* context, CqSpec& spec)
{
    if ((spec.flags & ~(context != nullptr ? device.shared.limits.cq_flags : 0)) != 0)
        return Errno::kNotSupported;
    TRY(device.shared.faults.verb(Site::kCreateCq));
    auto cq = TRY_GET(make_numbered<hca_cq>(device, device.cqs.take(context == nullptr)));
    spec.number = cq->number.value();
    cq->queue = TRY_GET(factory_for(device, context).create_cq(spec));
    return cq;
}

Result<Owned<hca_srq>> create_srq(hca_pd& pd, env_srq* owner, SrqSpec& spec)
{
    hca_device& device = pd.device;
    if (device.shared.limits.max_srq == 0)
        return Errno::kNotSupported;
    auto srq = TRY_GET(make_numbered<hca_srq>(device, device.srqs.take(pd.context == nullptr), owner, pd.id()));
    spec.number = srq->number.value();
    TRY(srq->queue.create(factory_for(device, pd.context), spec));
    return srq;
}

Result<Owned<hca_srq>> create_xrc_srq(hca_pd& pd, env_srq* owner, SrqSpec& spec, u64 domain)
{
    if ((pd.device.shared.limits.features & HCA_HAS_XRC) == 0 || pd.context == nullptr)
        return Errno::kNotSupported;
    auto srq = TRY_GET(create_srq(pd, owner, spec));
    TRY(pd.device.shared.xrc_srqs.publish(spec.number, srq->xrc, domain, {pd.id(), &srq->queue, spec.cq}));
    return srq;
}

// Ends the creation of an SRQ.
int hand_over_srq(hca_pd& pd, Result<Owned<hca_srq>> made, const SrqSpec& spec, hca_srq_attr& attr, hca_srq** srq)
{
    const int error = hand_over(std::move(made), srq);
    explained(error, pd.device, pd.context != nullptr, "ibv_create_srq", [&](const strict::Refusal& refusal) {
        refusal.of_srq(pd.device.shared.limits, attr, pd.device.srqs.in_use());
    });
    attr = spec.attr;
    return error;
}

}  // namespace

int hca_cq_create(hca_device* device, hca_context* context, env_cq* owner, uint32_t* entries, uint32_t flags,
                  env_call* call, hca_cq** cq)
{
    CqSpec spec{.call = Call{call}, .owner = owner, .entries = *entries, .flags = flags};
    const int error = hand_over(create_cq(*device, format_of(context), spec), cq);
    explained(error, *device, context != nullptr, "ibv_create_cq", [&](const strict::Refusal& refusal) {
        refusal.of_cq(device->shared.limits, *entries, device->cqs.in_use());
    });
    *entries = spec.entries;
    return error;
}

int hca_cq_resize(hca_cq* cq, uint32_t* entries, env_call* call)
{
    const u32 wanted = *entries;
    const int error = to_c(wanted == 0 ? Errno::kInvalid : cq->queue.device->resize(*entries, Call{call}));
    return explained(error, cq->device, call != nullptr, "ibv_resize_cq",
                     [&](const strict::Refusal& refusal) { refusal.of_cq(cq->device.shared.limits, wanted, 0); });
}

void hca_cq_destroy(hca_cq* cq)
{
    delete cq;
}

uint32_t hca_cq_poll(hca_cq* cq, hca_wc* completions, uint32_t most)
{
    const Guard guard{cq->queue.device->lock()};
    const u32 stored = cq->queue.host != nullptr ? cq->queue.host->poll({completions, most}) : 0;
    if (stored < most)
        cq->queue.device->found_empty();
    return stored;
}

bool hca_cq_arm(hca_cq* cq, bool solicited_only)
{
    const Guard guard{cq->queue.device->lock()};
    cq->queue.device->arm(solicited_only ? Notify::kSolicited : Notify::kAny);
    return cq->queue.device->may_have_entries();
}

int hca_srq_create(hca_pd* pd, env_srq* owner, hca_srq_attr* attr, env_call* call, hca_srq** srq)
{
    SrqSpec spec{.call = Call{call}, .attr = *attr};
    return hand_over_srq(*pd, create_srq(*pd, owner, spec), spec, *attr, srq);
}

int hca_srq_create_xrc(hca_pd* pd, env_srq* owner, hca_srq_attr* attr, uint64_t domain, hca_cq* cq, env_call* call,
                       hca_srq** srq)
{
    SrqSpec spec{.call = Call{call}, .attr = *attr, .cq = cq->queue.device.get()};
    return hand_over_srq(*pd, create_xrc_srq(*pd, owner, spec, domain), spec, *attr, srq);
}

uint32_t hca_srq_number(const hca_srq* srq)
{
    return srq->number.value();
}

int hca_srq_modify(hca_srq* srq, hca_srq_attr* attr, uint32_t mask, env_call* call)
{
    const int error = to_c(srq->queue.modify(*attr, mask, Call{call}));
    return explained(error, srq->device, call != nullptr, "ibv_modify_srq", [&](const strict::Refusal& refusal) {
        refusal.of_srq_change(srq->device.shared.limits, (mask & HCA_SRQ_MAX_WR) != 0 ? *attr : hca_srq_attr{});
    });
}

void hca_srq_query(hca_srq* srq, hca_srq_attr* attr)
{
    *attr = srq->queue.query();
}

void hca_srq_destroy(hca_srq* srq)
{
    delete srq;
}

int hca_srq_post(hca_srq* srq, const env_recv_wr* chain, const env_recv_wr** bad)
{
    const Errno error = srq->queue.post(chain);
    return finish_post(error, chain, bad);
}
