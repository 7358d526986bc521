// SPDX-License-Identifier: GPL-2.0
// The calls on regions and windows.
#include "core/entry/objects.h"
#include "core/memory/page_fault.h"

using namespace softhca;

namespace {

template <typename Prepare>
Result<Owned<hca_mr>> create(hca_pd& pd, Prepare prepare)
{
    auto mr = TRY_GET(make<hca_mr>(pd.device, pd.context == nullptr));
    TRY(prepare(*mr));
    return mr;
}

Errno register_memory(hca_mr& mr, hca_pd& pd, const hca_mr_spec& spec, Call call)
{
    if (pd.context != nullptr)
        mr.queue_memory = TRY_GET(pd.context->claim_memory(spec.address, spec.length, call));

    if (mr.queue_memory)
        return mr.registration.reserve(pd.id(), RegionKind::kFixed);
    TRY(pd.device.shared.faults.verb(Site::kRegMr));
    return mr.registration.register_pages(pd.owner(), pd.id(), spec);
}

Errno register_dmabuf(hca_mr& mr, hca_pd& pd, const hca_mr_spec& spec, int fd)
{
    TRY(pd.device.shared.faults.verb(Site::kRegMr));
    return mr.registration.register_dmabuf(pd.owner(), pd.id(), spec, fd);
}

Errno register_dm(hca_mr& mr, hca_pd& pd, const hca_mr_spec& spec, const hca_dm& dm)
{
    TRY(pd.device.shared.faults.verb(Site::kRegMr));
    if (spec.address > dm.bytes || spec.length > dm.bytes - spec.address)
        return Errno::kInvalid;
    const Mapping mapping = kernel_mapping(0, spec.length, static_cast<u8*>(dm.ring.memory) + spec.address);
    return mr.registration.register_kernel(pd.id(), spec.access, mapping);
}

hca_census census_of(hca_device& device)
{
    hca_census census{};
    device.shared.keys.count(census);
    return census;
}

int explained_region(int error, hca_device& device, const char* verb, const hca_mr_spec& spec)
{
    return explained(error, device, true, verb, [&](const strict::Refusal& refusal) {
        refusal.of_region(device.shared.limits, spec, census_of(device).mrs);
    });
}

Result<Owned<hca_mr>> create_window(hca_pd& pd, u32 type)
{
    if (type != 1 && type != 2)
        return Errno::kInvalid;
    if ((pd.device.shared.limits.features & (type == 1 ? HCA_HAS_WINDOWS_1 : HCA_HAS_WINDOWS_2)) == 0)
        return Errno::kNotSupported;
    const RegionKind kind = type == 1 ? RegionKind::kWindow1 : RegionKind::kWindow2;
    return create(pd, [&](hca_mr& made) { return made.registration.reserve(pd.id(), kind); });
}

}  // namespace

int hca_mr_register(hca_pd* pd, const hca_mr_spec* spec, env_call* call, hca_mr** mr)
{
    const int error =
        hand_over(create(*pd, [&](hca_mr& made) { return register_memory(made, *pd, *spec, Call{call}); }), mr);
    return explained_region(error, pd->device, "ibv_reg_mr", *spec);
}

int hca_mr_register_dmabuf(hca_pd* pd, const hca_mr_spec* spec, int fd, hca_mr** mr)
{
    const int error = hand_over(create(*pd, [&](hca_mr& made) { return register_dmabuf(made, *pd, *spec, fd); }), mr);
    // Libraries pass no file, to learn whether the verb exists.
    return fd < 0 ? error : explained_region(error, pd->device, "ibv_reg_dmabuf_mr", *spec);
}

int hca_mr_register_dm(hca_pd* pd, const hca_mr_spec* spec, hca_dm* dm, hca_mr** mr)
{
    const int error = hand_over(create(*pd, [&](hca_mr& made) { return register_dm(made, *pd, *spec, *dm); }), mr);
    return explained_region(error, pd->device, "ibv_reg_dm_mr", *spec);
}

int hca_mr_reregister(hca_mr* mr, uint32_t changes, hca_pd* pd, const hca_mr_spec* spec)
{
    const int error = to_c(mr->registration.reregister(changes, pd != nullptr ? pd->id() : PdNumber{}, *spec));
    return explained_region(error, mr->device, "ibv_rereg_mr", *spec);
}

int hca_mr_create_dma(hca_pd* pd, uint32_t access, hca_mr** mr)
{
    return hand_over(create(*pd, [&](hca_mr& made) { return made.registration.register_kernel(pd->id(), access); }),
                     mr);
}

int hca_mr_create_fast(hca_pd* pd, uint32_t max_pages, hca_mr** mr)
{
    if (max_pages == 0 || max_pages > pd->device.shared.limits.max_fast_reg_pages)
        return to_c(Errno::kInvalid);
    return hand_over(create(*pd, [&](hca_mr& made) { return made.registration.reserve_fast(pd->id(), max_pages); }),
                     mr);
}

int hca_mr_stage_page(hca_mr* mr, uint32_t index, uint64_t address)
{
    return to_c(mr->registration.stage_page(index, address));
}

int hca_mw_create(hca_pd* pd, uint32_t type, hca_mr** mw)
{
    const int error = hand_over(create_window(*pd, type), mw);
    return explained(error, pd->device, true, "ibv_alloc_mw", [&](const strict::Refusal& refusal) {
        refusal.of_count("max_mw", pd->device.shared.limits.max_mw, census_of(pd->device).mws);
    });
}

uint32_t hca_mr_key(const hca_mr* mr)
{
    return static_cast<u32>(mr->registration.key());
}

// The key's end is noted first, since a QP can fail on it as soon as the region has been closed.
int hca_mr_destroy(hca_mr* mr)
{
    Registration& registration = mr->registration;
    strict::DeadKeys::Death death{registration.key(), registration.pd(), registration.kind() != RegionKind::kFixed,
                                  Instant{env_now()}};
    if (!mr->for_kernel)
        env_identify(nullptr, &death.by);
    mr->device.sanitizer.dead_keys.add(death);

    const int error = to_c(registration.withdraw());
    if (error != 0)
        return explained(error, mr->device, !mr->for_kernel, "ibv_dereg_mr",
                         [](const strict::Refusal& refusal) { refusal.of_deregistration(); });
    delete mr;
    return 0;
}

int hca_mr_advise(hca_pd* pd, uint32_t advice, bool wait, const hca_sge* ranges, uint32_t count)
{
    Errno error = advice <= HCA_PREFETCH_NO_FAULT ? Errno::kOk : Errno::kNotSupported;
    const Advice given{static_cast<hca_advice>(min<u32>(advice, HCA_PREFETCH_NO_FAULT)), wait, pd->owner()};
    for (u32 i = 0; i < count && error == Errno::kOk; ++i)
        error = advise(pd->device.shared.keys, pd->id(), given, ranges[i]);
    return to_c(error);
}

void hca_mirror_forget(hca_mirror* mirror, uint64_t first, uint64_t last)
{
    static_cast<Mirror*>(mirror)->forget(first, last);
}

int hca_page_job_run(hca_page_job* job)
{
    return to_c(static_cast<PageJob*>(job)->run());
}
