// SPDX-License-Identifier: GPL-2.0
// What the sanitizer keeps for one device, strict or not.
#pragma once

#include "core/strict/dead_keys.h"
#include "core/strict/ends.h"
#include "core/strict/findings.h"

struct hca_sanitizer {};

namespace softhca::strict {

struct Sanitizer : hca_sanitizer, Immovable {
    Sanitizer(const hca_strict_config& settings, KeyTable& device_keys) : config(settings), keys(device_keys) {}

    // That of the device on this machine which has the destination of `av`, or null. It lasts for this run.
    static Sanitizer* at(const hca_av& av) { return static_cast<Sanitizer*>(env_find_sanitizer(&av)); }

    bool is_strict() const { return config.mode != HCA_STRICT_OFF; }

    const hca_strict_config config;
    KeyTable& keys;
    Findings findings{config};
    DeadKeys dead_keys;
    Ends ends;
    std::atomic<u32> port_mtu = kMaxMtu;
};

}  // namespace softhca::strict
