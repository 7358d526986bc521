// SPDX-License-Identifier: GPL-2.0
// Turns requests into WQEs and back. It works on private copies, and knows nothing of rings.
#pragma once

#include "core/queue/work_request.h"
#include "hw/irdma/work_ring.h"

namespace softhca::irdma {

// What a QP's WQEs may say. The same opcodes serve both kinds of QP, with different operands.
struct Dialect {
    bool datagrams;
    u32 capabilities;  // enum abi::Capability
    Poster poster;

    static constexpr Dialect of(hca_qp_type type, Poster poster = Poster::kKernel)
    {
        const u32 immediates =
            (type != HCA_QP_GSI ? u32{abi::kSendsImmediate} : 0) | (type == HCA_QP_RC ? u32{abi::kWritesImmediate} : 0);
        return {.datagrams = type != HCA_QP_RC, .capabilities = abi::kRoce | immediates, .poster = poster};
    }

    constexpr bool allows(u32 operation) const
    {
        if (operation == HCA_FAST_REG)
            return poster == Poster::kKernel;
        if (operation == HCA_SEND_IMM)
            return (capabilities & abi::kSendsImmediate) != 0;
        return operation != HCA_WRITE_IMM || (capabilities & abi::kWritesImmediate) != 0;
    }
};

// The opcode that carries `operation` with these send flags, or abi::kNop if none does.
abi::Opcode opcode_for(u32 operation, u32 flags = 0);

// ---- The device half ----

// As the header claims: it may be more than a chunk.
u32 send_quanta(u64 header);
u32 receive_quanta(u64 header);
// These return false for a WQE that is malformed, or too much for the QP.
[[nodiscard]] bool decode_send(const Wqe& wqe, Dialect dialect, SendRequest& request, SendPayload payload);
[[nodiscard]] bool decode_receive(const Wqe& wqe, ReceiveRequest& request, std::span<Sge> sges);

// ---- The host half. `wqe` starts zeroed, and gets no valid bits ----

// These return the size in quanta.
Result<u32> encode_send(const hca_send_wr& wr, Dialect dialect, Wqe& wqe);
Result<u32> encode_receive(const hca_recv_wr& wr, Wqe& wqe);

}  // namespace softhca::irdma
