// SPDX-License-Identifier: GPL-2.0
// What the core can do at most. A queue format advertises these limits or lower ones.
#pragma once

#include "core/base/types.h"

namespace softhca {

constexpr u32 kMaxSge = 32;
constexpr u32 kMaxInline = 512;
constexpr u32 kMaxRdAtomic = 128;  // As rxe's, since perftest asks each end for its peer's limit.
constexpr u32 kMaxMessageBytes = 1U << 31;
constexpr u32 kMinMtu = 256;
constexpr u32 kMaxMtu = 4096;

constexpr u32 kGsiQpn = 1;
// Other QPNs come from a range larger than the quota, so that a number rests before it is used again.
constexpr u32 kFirstQpn = 16;
constexpr u32 kQpnEnd = 1U << 19;
// PDs, CQs and SRQs are numbered from 1 to their quota, and beyond that from the reserve.
// Address handles are numbered from 1 to less than this.
constexpr u32 kAhNumberEnd = 1U << 17;

// Once a quota has been used up, kernel consumers can have this many more.
constexpr u32 kKernelReserve = 1024;
constexpr u32 kKernelRegionReserve = 16 * kKernelReserve;

// Device memory is counted in these.
constexpr u32 kDeviceMemoryUnit = 64;

constexpr hca_limits kCoreLimits = {
    .features = HCA_HAS_ATOMICS | HCA_HAS_WINDOWS_1 | HCA_HAS_WINDOWS_2 | HCA_HAS_SRQ_RESIZE | HCA_HAS_FLUSH |
                HCA_HAS_ATOMIC_WRITE | HCA_HAS_UC,
    .max_pd = 1U << 14,
    .max_qp = 1U << 18,
    .max_cq = 1U << 18,
    .max_srq = 1U << 12,
    .max_mr = 1U << 17,
    .max_mw = 1U << 16,
    .max_ah = 1U << 16,
    .max_qp_wr = (1U << 15) - 1,
    .max_send_sge = kMaxSge,
    .max_recv_sge = kMaxSge,
    .max_sge_rd = kMaxSge,
    .max_inline = kMaxInline,
    .max_cqe = (1U << 21) - 1,
    .max_srq_wr = (1U << 15) - 1,
    .max_srq_sge = kMaxSge,
    .max_qp_rd_atom = kMaxRdAtomic,
    .max_fast_reg_pages = 512,
    .max_multicast_groups = 8192,
    .max_group_members = 64,
    .max_mr_bytes = u64{1} << 40,
    .page_sizes = 0xffff'f000,
    .max_message_bytes = kMaxMessageBytes,
};

}  // namespace softhca
