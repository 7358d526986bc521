// SPDX-License-Identifier: GPL-2.0
// Requests to T4 WQEs and back. Decoding gives a malformed request an error status.
#pragma once

#include "hw/t4/work_ring.h"

namespace softhca::t4 {

constexpr Flag kSendFlags[] = {
    {HCA_SIGNALLED, abi::kSignalled}, {HCA_SOLICITED, abi::kSolicited}, {HCA_FENCE, abi::kFenced}};
constexpr Flag kRights[] = {
    {HCA_LOCAL_WRITE, abi::kLocalWrite}, {HCA_REMOTE_WRITE, abi::kRemoteWrite}, {HCA_REMOTE_READ, abi::kRemoteRead}};

void decode_send(const Wqe& wqe, Poster poster, SendRequest& request, SendPayload payload);
void decode_receive(const Wqe& wqe, ReceiveRequest& request, std::span<Sge> sges);

// These fill a zeroed WQE, but for its index. The SGEs or the inline data are within the format's limits.
Errno encode_send(const hca_send_wr& wr, Wqe& wqe);
void encode_receive(std::span<const Sge> sges, Wqe& wqe);

}  // namespace softhca::t4
