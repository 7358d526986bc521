// SPDX-License-Identifier: GPL-2.0
// Child processes, pacing, and what the kernel says of memory.
#pragma once

#include <sys/types.h>

#include "support/cases.h"

namespace support {

// How often a race is to be run: $ROUNDS.
int rounds();
void pause_up_to(int microseconds);

// Runs `body` in a child that has opened both devices for itself.
pid_t in_child(const Devices& devices, const std::function<void(const Devices&)>& body);
// Waits for it to end.
int status_of(pid_t child);

// A line of a file like /proc/meminfo, by its name without the colon.
long kib_in(const std::string& file, const std::string& name);
// A line of the device's `objects` in debugfs, such as "qp".
long object_count(const Device& device, const std::string& kind);

}  // namespace support
