// SPDX-License-Identifier: GPL-2.0
// A process's open device: the status page that tells the provider how to behave, and a page for its doorbells.
#pragma once

#include "core/base/shared_memory.h"
#include "core/queue/format.h"

namespace softhca::t4 {

Result<Owned<Context>> create_context(env_context* owner, Call call);

// The provider maps a doorbell page for each queue. A store there holds an increment, which the next store would
// erase, so we never read one: all of a context's queues get the same page.
u64 doorbell_key(const Context& context);

}  // namespace softhca::t4
