// SPDX-License-Identifier: GPL-2.0
// The offer of extensions as it travels, big-endian: a vendor-specific management datagram, from QP1 to QP1.
// docs/transport.md gives its meaning.
#pragma once

#include "core/base/byte_order.h"

namespace softhca::negotiation {

enum Feature : u16 {
    kSelectiveRepeat = 1 << 0,  // selective_wire.h
    kTidRdma = 1 << 1,          // tid_wire.h
    kPadding = 1 << 2,          // Packets may be padded to the length of others in their train.
    kJoinedReads = 1 << 3,      // The parts of one READ take one of the responder's slots.
};
constexpr u16 kAllFeatures = kSelectiveRepeat | kTidRdma | kPadding | kJoinedReads;

constexpr u8 kMadVersion = 1;
constexpr u8 kVendorClass = 0x4f;
constexpr u8 kGet = 0x01;
constexpr u8 kGetResponse = 0x81;
constexpr u16 kOfferAttribute = 0xff46;
constexpr u16 kInvalidField = 0x1c;
constexpr u32 kOui = 0x02'53'48;               // Locally administered.
constexpr u64 kMagic = 0x736f'6674'6863'6146;  // "softhcaF"
constexpr u32 kMadBytes = 256;

struct Offer {
    u8 base_version;
    u8 management_class;
    u8 class_version;
    u8 method;
    Be16 status;
    Be16 class_specific;
    Be64 nonce;  // The transaction ID.
    Be16 attribute;
    Be16 reserved;
    Be32 modifier;
    std::array<u8, 12> rmpp;
    Be32 oui;

    Be64 magic;
    Be16 features;  // Those that the initiator has, or in an answer those of them that the target has too.
    Be16 mtu;
    Be32 initiator_qpn;
    Be32 target_qpn;
    Be32 first_psn;
};
static_assert(sizeof(Offer) == 64);

}  // namespace softhca::negotiation
