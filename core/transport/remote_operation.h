// SPDX-License-Identifier: GPL-2.0
// The requests that get a response of their own: READ, the atomics, FLUSH and ATOMIC WRITE.
#pragma once

#include "core/transport/inbound_message.h"

namespace softhca {

// Checks the request and does what it asks, short of reading a READ's data. An atomic gives `original`.
Verdict perform_remote_operation(Run& run, const Packet& packet, u64& original);

}  // namespace softhca
