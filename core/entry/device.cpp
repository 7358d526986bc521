// SPDX-License-Identifier: GPL-2.0
// The calls on devices, contexts, PDs and address handles.
#include "core/base/byte_order.h"
#include "core/entry/objects.h"
#include "core/roce/fabric.h"

using namespace softhca;

namespace {

Result<Owned<hca_device>> create_device(const hca_device_config& config)
{
    const Format* format = find_format(config.format);
    if (format == nullptr)
        return Errno::kInvalid;
    auto device = TRY_GET(make<hca_device>(*format, config));
    device->fabric = TRY_GET(roce::make_fabric(config, format->peer_operations, device->shared.addresses));
    const hca_limits& limits = device->shared.limits;
    TRY(device->pds.init(1, limits.max_pd + 1, limits.max_pd));
    TRY(device->cqs.init(1, limits.max_cq + 1, limits.max_cq));
    TRY(device->srqs.init(1, limits.max_srq + 1, limits.max_srq));
    TRY(device->qps.init(kFirstQpn, kQpnEnd - kKernelReserve, limits.max_qp));
    TRY(device->gsi_qps.init(kGsiQpn, kGsiQpn + 1, 1));
    if (const u32 most = limits.max_dm_bytes / kDeviceMemoryUnit; most != 0)
        TRY(device->dms.init(1, most + 1, most));
    // QP1 needs address handles even where a process can have none.
    TRY(device->ahs.init(1, kAhNumberEnd - kKernelReserve, limits.max_ah != 0 ? limits.max_ah : kCoreLimits.max_ah,
                         Sleep::kForbidden));
    return device;
}

Result<Owned<hca_context>> create_context(hca_device& device, env_context* owner, Call call)
{
    auto context = TRY_GET(make<hca_context>());
    context->format = TRY_GET(device.shared.format.open(owner, call));
    // The sanitizer must see each request before its post returns.
    context->may_try_poller = !device.sanitizer.is_strict();
    return context;
}

Result<Owned<hca_pd>> create_pd(hca_device& device, Context* context, Call call)
{
    auto pd = TRY_GET(make_numbered<hca_pd>(device, device.pds.take(context == nullptr)));
    pd->context = context;
    if (context != nullptr)
        TRY(context->announce_pd(pd->number.value(), call));
    return pd;
}

// The kernel makes handles in a process's PD too, for the MADs that it sends. Those come with no call.
Result<Owned<hca_ah>> create_ah(hca_pd& pd, const hca_av& av, Sleep sleep, env_call* call)
{
    hca_device& device = pd.device;
    Result<Number> number = device.ahs.take(call == nullptr);
    auto made = TRY_GET(sleep == Sleep::kAllowed ? make_numbered<hca_ah>(device, std::move(number))
                                                 : make_numbered<hca_ah, Sleep::kForbidden>(device, std::move(number)));
    hca_ah& ah = *made;
    ah.address = {av, pd.id()};
    if (pd.context != nullptr && call != nullptr)
        TRY(pd.context->announce_ah(ah.number.value(), Call{call}));
    TRY(device.shared.addresses.publish(ah.number.value(), ah.address, sleep));
    return made;
}

}  // namespace

const hca_format_info* hca_format(uint32_t index)
{
    const Format* format = find_format(index);
    return format != nullptr ? &format->info : nullptr;
}

int hca_device_create(const hca_device_config* config, hca_device** device)
{
    return hand_over(create_device(*config), device);
}

void hca_device_destroy(hca_device* device)
{
    delete device;
}

void hca_device_set_mtu(hca_device* device, uint32_t mtu)
{
    device->fabric->set_mtu(mtu);
    device->sanitizer.port_mtu = mtu;
}

void hca_device_census(hca_device* device, hca_census* census)
{
    *census = {
        .pds = device->pds.in_use(),
        .ahs = device->ahs.in_use(),
        .cqs = device->cqs.in_use(),
        .srqs = device->srqs.in_use(),
        .qps = device->qps.in_use() + device->gsi_qps.in_use(),
    };
    device->shared.keys.count(*census);
    device->fabric->count(*census);
}

uint32_t hca_steer(const hca_device* device, const hca_arrival* arrival, uint32_t* qpn)
{
    return device->fabric->steer(*arrival, *qpn);
}

int hca_context_create(hca_device* device, env_context* owner, env_call* call, hca_context** context)
{
    return hand_over(create_context(*device, owner, Call{call}), context);
}

void hca_context_destroy(hca_context* context)
{
    delete context;
}

size_t hca_context_describe(hca_context* context, void* description, size_t room)
{
    const std::span<const u8> whole = context->format->facts().description;
    const size_t bytes = min(whole.size(), room);
    if (bytes != 0)
        copy_bytes(description, whole.data(), bytes);
    return bytes;
}

uint64_t hca_context_trap_offset(hca_context* context)
{
    return context->format->facts().trap_offset;
}

void hca_context_store(hca_context* context, uint32_t offset, uint64_t value)
{
    context->format->store(offset, value);
}

uint64_t hca_context_load(hca_context* context, uint32_t offset)
{
    const std::optional<u32> clock = context->format->facts().clock_register;
    if (!clock || (offset != *clock && offset != *clock + sizeof(u32)))
        return 0;
    return reorder<std::endian::big>(env_wall_clock()) >> 8 * (offset - *clock);
}

bool hca_context_scan(hca_context* context)
{
    return context->format->scan();
}

bool hca_context_tries_poller(hca_context* context)
{
    const std::optional<u32> posts =
        context->may_try_poller && context->trial.wants_progress() ? context->format->pollable_posts() : std::nullopt;
    return posts && context->trial.begins({Instant{env_now()}, *posts});
}

bool hca_context_keeps_poller(hca_context* context)
{
    const std::optional<u32> posts = context->format->pollable_posts();
    return posts && context->trial.goes_on({Instant{env_now()}, *posts});
}

int hca_pd_create(hca_device* device, hca_context* context, env_call* call, hca_pd** pd)
{
    const int error = hand_over(create_pd(*device, format_of(context), Call{call}), pd);
    return explained(error, *device, context != nullptr, "ibv_alloc_pd", [&](const strict::Refusal& refusal) {
        refusal.of_count("max_pd", device->shared.limits.max_pd, device->pds.in_use());
    });
}

void hca_pd_destroy(hca_pd* pd)
{
    delete pd;
}

uint32_t hca_pd_number(const hca_pd* pd)
{
    return pd->number.value();
}

int hca_ah_create(hca_pd* pd, const hca_av* av, bool may_sleep, env_call* call, hca_ah** ah)
{
    const int error = hand_over(create_ah(*pd, *av, Sleep{may_sleep}, call), ah);
    if (call == nullptr)
        return error;
    return explained(error, pd->device, true, "ibv_create_ah", [&](const strict::Refusal& refusal) {
        refusal.of_count("max_ah", pd->device.shared.limits.max_ah, pd->device.ahs.in_use());
    });
}

void hca_ah_destroy(hca_ah* ah)
{
    delete ah;
}

uint32_t hca_ah_number(const hca_ah* ah)
{
    return ah->number.value();
}
