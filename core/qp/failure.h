// SPDX-License-Identifier: GPL-2.0
// Puts a QP's failure into words, for the log that its device keeps. docs/observability.md describes the fields.
#pragma once

#include <optional>

#include "core/fault/text.h"
#include "core/memory/key_table.h"
#include "core/qp/send_queue.h"

namespace softhca {

// What a QP failed on, as far as that is known.
struct Culprit {
    struct Receive {
        u64 wr_id;
        u32 bytes;
    };

    const SendEntry* send = nullptr;
    std::optional<u8> peers_operation;
    std::optional<Receive> receive;  // It has completed in error.
    const KeyRefusal* key = nullptr;
};

// Like the hardware's, most rings do not have the wr_id. Their provider keeps it.
void describe_requests(TextWriter& line, const Culprit& culprit, bool has_wr_id);
void describe_failure(std::span<char> text, hca_qp_type type, const char* cause, const Culprit& culprit,
                      bool has_wr_id);

}  // namespace softhca
