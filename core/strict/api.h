/* SPDX-License-Identifier: GPL-2.0 */
/* Calls into the sanitizer. docs/strict.md describes what it finds. */
#pragma once

#include "core/api.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { HCA_FINDING_BYTES = 640 };

/* Turns names with commas between them into `suppressed` of struct hca_strict_config. -EINVAL for an unknown one. */
int hca_parse_kinds(const char* names, uint32_t* kinds);

/* What env_find_sanitizer() returns for this device. */
struct hca_sanitizer* hca_device_sanitizer(struct hca_device* device);
bool hca_device_is_strict(const struct hca_device* device);

/* Writes one of the findings that a device keeps as a terminated line. False past the last. */
bool hca_finding_read(struct hca_device* device, uint32_t index, char line[HCA_FINDING_BYTES]);

/* The environment has refused the address vector of a modify, or with a null `qp` of a process's address handle. */
void hca_address_refused(struct hca_device* device, struct hca_qp* qp, int error);

#ifdef __cplusplus
}
#endif
