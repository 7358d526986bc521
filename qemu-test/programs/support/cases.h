// SPDX-License-Identifier: GPL-2.0
// Named cases that run on two devices in one process. rig/cases.py starts such a program.
#pragma once

#include "support/qp.h"

namespace support {

// Each case opens both devices afresh, so it sees no other case's objects or events.
struct Devices {
    Device server;
    Device client;
};

// A QP on each device, both ready to send.
struct Link {
    explicit Link(const Devices& devices, const QpOptions& options = {}) : Link(devices, options, options) {}
    Link(const Devices& devices, const QpOptions& for_server, const QpOptions& for_client);

    Qp server;
    Qp client;
};

bool add_case(const char* name, void (*body)(const Devices&), Where where = Where::current());

// The whole of main(), for `PROGRAM SERVER_DEVICE GID_INDEX CLIENT_DEVICE GID_INDEX`, with GoogleTest's options.
int run_cases(int argc, char** argv);

}  // namespace support

// Starts the test case.NAME, whose parameter is `devices`.
#define CASE(name)                                                                                                     \
    static void name(const support::Devices&);                                                                         \
    [[maybe_unused]] static const bool name##_added = support::add_case(#name, name);                                  \
    static void name(const support::Devices& devices)
