// SPDX-License-Identifier: GPL-2.0
// The calls on device memory, which is ours, and which its process maps.
#include "core/entry/objects.h"

using namespace softhca;

namespace {

Result<Owned<hca_dm>> create_memory(hca_device& device, Context& context, u64 bytes)
{
    const u32 most = device.shared.limits.max_dm_bytes;
    if (most == 0)
        return Errno::kNotSupported;
    if (bytes == 0 || bytes > most)
        return Errno::kInvalid;
    auto dm = TRY_GET(make_numbered<hca_dm>(device, device.dms.take()));
    dm->bytes = bytes;
    dm->charged = round_up<u32>(bytes, kDeviceMemoryUnit);
    if ((device.dm_bytes += dm->charged) > most)
        return Errno::kNoMemory;
    env_ring ring{.offset = context.offset_of_memory(dm->number.value())};
    TRY(from_env(env_ring_create(context.owner(), bytes, 0, &ring)));
    dm->ring = ring;
    return dm;
}

}  // namespace

hca_dm::~hca_dm()
{
    if (ring.memory != nullptr)
        env_ring_destroy(&ring);
    device.dm_bytes -= charged;
}

int hca_dm_create(hca_device* device, hca_context* context, uint64_t bytes, hca_dm** dm)
{
    return hand_over(create_memory(*device, *context->format, bytes), dm);
}

uint32_t hca_dm_number(const hca_dm* dm)
{
    return dm->number.value();
}

void hca_dm_destroy(hca_dm* dm)
{
    delete dm;
}
