// SPDX-License-Identifier: GPL-2.0
// The list of queue formats, which is all that ties a back end to the core.
#include "hw/irdma/format.h"
#include "hw/rxe/format.h"
#include "hw/t4/format.h"

namespace softhca {

const Format* find_format(u32 index)
{
    static constexpr std::array kFormats = {
        &rxe::format,
        &t4::format,
        &irdma::format,
    };
    return index < kFormats.size() ? &kFormats[index]() : nullptr;
}

}  // namespace softhca
