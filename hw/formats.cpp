// SPDX-License-Identifier: GPL-2.0
// The list of queue formats, which is all that ties a back end to the core.
#include "hw/formats.h"

namespace softhca {

const Format* find_format(u32 index)
{
    static constexpr std::array kFormats = {&kRxeFormat, &kT4Format, &kIrdmaFormat, &kMlx5Format};
    return index < kFormats.size() ? kFormats[index] : nullptr;
}

}  // namespace softhca
