// SPDX-License-Identifier: GPL-2.0
// The words of the fault language, and what each stands for.
#pragma once

#include "core/fault/api.h"
#include "core/fault/rule.h"
#include "core/fault/text.h"

namespace softhca::vocabulary {

template <typename T>
struct Word {
    Text name;
    T meaning;
};

template <typename T, size_t kCount>
constexpr Text name_of(const Word<T> (&words)[kCount], T meaning)
{
    for (const Word<T>& word : words) {
        if (word.meaning == meaning)
            return word.name;
    }
    return "unknown";
}

constexpr Word<Action> kActions[] = {
    {"drop", Action::kDrop},         {"delay", Action::kDelay}, {"duplicate", Action::kDuplicate},
    {"corrupt", Action::kCorrupt},   {"rnr", Action::kRnr},     {"nak", Action::kNak},
    {"complete", Action::kComplete}, {"fail", Action::kFail},
};

constexpr Word<hca_fault_event> kEvents[] = {
    {"qp-fatal", HCA_RAISE_QP_FATAL}, {"cq-error", HCA_RAISE_CQ_ERROR},         {"port-down", HCA_RAISE_PORT_DOWN},
    {"port-up", HCA_RAISE_PORT_UP},   {"device-fatal", HCA_RAISE_DEVICE_FATAL},
};

constexpr Word<Site> kDirections[] = {{"out", Site::kPacketOut}, {"in", Site::kPacketIn}};
constexpr Word<Site> kQueues[] = {{"send", Site::kSendRequest}, {"receive", Site::kReceiveRequest}};

constexpr Word<Site> kVerbs[] = {
    {"reg_mr", Site::kRegMr},
    {"create_cq", Site::kCreateCq},
    {"create_qp", Site::kCreateQp},
    {"modify_qp", Site::kModifyQp},
};

constexpr Word<u32> kTypes[] = {
    {"rc", type_bit(HCA_QP_RC)},
    {"uc", type_bit(HCA_QP_UC)},
    {"ud", type_bit(HCA_QP_UD)},
    {"gsi", type_bit(HCA_QP_GSI)},
    {"xrc-initiator", type_bit(HCA_QP_XRC_INITIATOR)},
    {"xrc-target", type_bit(HCA_QP_XRC_TARGET)},
    {"data", ~type_bit(HCA_QP_GSI)},
};

// ENOTTY and EPROTONOSUPPORT are left out: libibverbs answers them by making the call again in another way.
constexpr Word<u32> kErrnos[] = {
    {"EPERM", 1},   {"ENOENT", 2},  {"EINTR", 4},       {"EIO", 5},           {"EAGAIN", 11},
    {"ENOMEM", 12}, {"EACCES", 13}, {"EFAULT", 14},     {"EBUSY", 16},        {"ENODEV", 19},
    {"EINVAL", 22}, {"ENOSPC", 28}, {"EOPNOTSUPP", 95}, {"ENETUNREACH", 101}, {"ETIMEDOUT", 110},
};

constexpr Word<u32> kStatuses[] = {
    {"local-length", HCA_LOCAL_LENGTH_ERROR},
    {"local-operation", HCA_LOCAL_OPERATION_ERROR},
    {"local-protection", HCA_LOCAL_PROTECTION_ERROR},
    {"local-access", HCA_LOCAL_ACCESS_ERROR},
    {"bind", HCA_BIND_ERROR},
    {"bad-response", HCA_BAD_RESPONSE},
    {"invalid-request", HCA_REMOTE_INVALID_REQUEST},
    {"remote-access", HCA_REMOTE_ACCESS_ERROR},
    {"remote-operation", HCA_REMOTE_OPERATION_ERROR},
    {"retry-exceeded", HCA_RETRY_EXCEEDED},
    {"rnr-retry-exceeded", HCA_RNR_RETRY_EXCEEDED},
    {"fatal", HCA_FATAL_ERROR},
    {"general", HCA_GENERAL_ERROR},
};

}  // namespace softhca::vocabulary
