// SPDX-License-Identifier: GPL-2.0
// An XRC target has no PD, receive queue or CQ. For each request it borrows those of the SRQ that the request names.
#pragma once

#include "core/endpoint/inbound_message.h"

namespace softhca {

Verdict select_srq(Run& run, u32 number);
// These begin and end a target's run. A receive that it holds keeps it with that SRQ, and goes if the SRQ has gone.
void resume_srq(Run& run);
void release_srq(Run& run);

}  // namespace softhca
