// SPDX-License-Identifier: GPL-2.0
// What all the QPs of one device share.
#pragma once

#include "core/endpoint/address_table.h"
#include "core/endpoint/xrc_table.h"
#include "core/fault/injector.h"
#include "core/memory/key_table.h"
#include "core/path/peer.h"
#include "core/queue/format.h"

namespace softhca {

struct Device : Immovable {
    Device(const Format& queue_format, const hca_device_config& config)
        : format(queue_format), limits(format.info.limits), batching(config.batching), tid(config.tid),
          tid_always(config.tid_always), keys(limits, format.key_index_end), peers(config.tid_flows)
    {
    }

    const Format& format;
    const hca_limits& limits;
    const bool batching;
    const bool tid;  // Whether it has any extension at all.
    const bool tid_always;
    std::atomic<u32> mtu = 1024;  // The port's active MTU.
    Injector faults;
    KeyTable keys;
    AddressTable addresses;
    XrcTable xrc_srqs;
    PeerTable peers;
};

}  // namespace softhca
