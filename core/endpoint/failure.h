// SPDX-License-Identifier: GPL-2.0
// Puts a QP's failure into words, for the log that its device keeps. docs/observability.md describes the fields.
#pragma once

#include <optional>

#include "core/queue/send_queue.h"

namespace softhca {

class Endpoint;

// What a QP failed on, as far as that is known.
struct Culprit {
    const SendEntry* send = nullptr;
    std::optional<u8> peers_operation;
    bool took_receive = false;  // The receive that was held last has completed in error.
    bool by_key = false;        // The QP's latest KeyRefusal is the reason.
};

void log_failure(const Endpoint& ep, const char* cause, const Culprit& culprit);

}  // namespace softhca
