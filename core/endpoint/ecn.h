// SPDX-License-Identifier: GPL-2.0
// RoCEv2's congestion management, for connected QPs: packets are ECN-capable, a marked one draws a congestion
// notification packet, and a CNP slows its sender.
#pragma once

#include "core/endpoint/run.h"

namespace softhca {

// Addresses the run's packets to the QP's peer, and sends the CNP that is owed.
void aim_at_peer(Run& run);

// A packet has arrived with Congestion Experienced.
void note_mark(Run& run, const Packet& packet);
void receive_cnp(Run& run);

}  // namespace softhca
