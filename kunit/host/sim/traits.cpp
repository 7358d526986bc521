// SPDX-License-Identifier: GPL-2.0
// What each queue format lacks. One that is not named here lacks nothing.
#include "kunit/host/sim/traits.h"

namespace sim {
namespace {

Traits unadvertised_traits(const std::string& name)
{
    if (name == "t4")
        return {.uc = false, .send_immediate = false, .cq_resize = false};
    if (name == "irdma")
        return {.uc = false, .cq_resize = false};
    return {};
}

}  // namespace

Traits traits_of(u32 format)
{
    const hca_format_info& info = *hca_format(format);
    const auto has = [&](hca_feature feature) { return (info.limits.features & feature) != 0; };
    Traits traits = unadvertised_traits(info.name);
    traits.srq = info.limits.max_srq != 0;
    traits.srq_resize = has(HCA_HAS_SRQ_RESIZE);
    traits.atomics = has(HCA_HAS_ATOMICS);
    traits.windows_1 = has(HCA_HAS_WINDOWS_1);
    traits.windows_2 = has(HCA_HAS_WINDOWS_2);
    traits.flush = has(HCA_HAS_FLUSH);
    traits.atomic_write = has(HCA_HAS_ATOMIC_WRITE);
    return traits;
}

}  // namespace sim
