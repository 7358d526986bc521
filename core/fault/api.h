/* SPDX-License-Identifier: GPL-2.0 */
/* Calls into the core that make a device fail on purpose. docs/fault-injection.md has the language. */
#pragma once

#include "core/api.h"

#ifdef __cplusplus
extern "C" {
#endif

enum hca_fault_event {
    HCA_RAISE_NOTHING,
    HCA_RAISE_QP_FATAL,
    HCA_RAISE_CQ_ERROR,
    HCA_RAISE_PORT_DOWN,
    HCA_RAISE_PORT_UP,
    HCA_RAISE_DEVICE_FATAL,
};

enum { HCA_FAULT_TEXT_BYTES = 384 };

struct hca_fault_outcome {
    uint32_t event; /* enum hca_fault_event, for the caller to raise. */
    uint32_t qpn;
    char refusal[HCA_FAULT_TEXT_BYTES]; /* Terminated, and empty unless the command failed. */
};

/* Carries out one line, which need not be terminated. May sleep. */
int hca_fault_command(struct hca_device* device, const char* line, size_t bytes, struct hca_fault_outcome* outcome);
/* A rule and its counts, as a line that hca_fault_command() would take. False past the last rule. */
bool hca_fault_describe(struct hca_device* device, uint32_t index, char text[HCA_FAULT_TEXT_BYTES]);

/* How many calls the `fail` rules have struck. Runs count all other strikes. */
uint64_t hca_fault_verbs_failed(const struct hca_device* device);

/* Any context. The second fails the QP's send CQ. */
void hca_qp_inject_fatal(struct hca_qp* qp);
void hca_qp_inject_cq_error(struct hca_qp* qp);

#ifdef __cplusplus
}
#endif
