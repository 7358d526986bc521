// SPDX-License-Identifier: GPL-2.0
// The calls of core/strict/api.h.
#include "core/entry/objects.h"

using namespace softhca;

int hca_parse_kinds(const char* names, uint32_t* kinds)
{
    size_t length = 0;
    while (names[length] != '\0')
        ++length;
    const std::optional<u32> parsed = strict::parse_kinds({names, length});
    *kinds = parsed.value_or(0);
    return to_c(parsed ? Errno::kOk : Errno::kInvalid);
}

hca_sanitizer* hca_device_sanitizer(hca_device* device)
{
    return &device->sanitizer;
}

bool hca_device_is_strict(const hca_device* device)
{
    return device->sanitizer.is_strict();
}

bool hca_finding_read(hca_device* device, uint32_t index, char line[HCA_FINDING_BYTES])
{
    return device->sanitizer.findings.read(index, {line, HCA_FINDING_BYTES});
}

void hca_address_refused(hca_device* device, hca_qp* qp, int error)
{
    const strict::Suspect suspect = qp != nullptr ? qp->witness.suspect() : strict::Suspect{.is_caller = true};
    strict::Refusal{device->sanitizer, suspect, qp != nullptr ? "ibv_modify_qp" : "ibv_create_ah", from_env(error)}
        .of_address();
}
