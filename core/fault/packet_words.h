// SPDX-License-Identifier: GPL-2.0
// The words of the fault language that stand for RoCE's packets.
#pragma once

#include "core/fault/vocabulary.h"
#include "core/roce/wire/packet.h"
#include "uapi/tid_wire.h"

namespace softhca::vocabulary {

namespace tid = roce::tid;

constexpr Word<u32> kNaks[] = {
    {"sequence", kNakSequence},
    {"invalid-request", kNakInvalidRequest},
    {"remote-access", kNakRemoteAccess},
    {"remote-operation", kNakRemoteOperation},
};

// A family takes in every service, and the extensions' packets that do the same job.
using OpcodeFamily = bool (*)(u8 opcode);

constexpr bool requests(u8 opcode, u32 operation)
{
    return kOpcodes[opcode].role == Role::kRequest && kOpcodes[opcode].operation == operation;
}

constexpr Word<OpcodeFamily> kOpcodeFamilies[] = {
    {"send", [](u8 o) { return requests(o, HCA_SEND) || requests(o, HCA_SEND_IMM) || requests(o, HCA_SEND_INV); }},
    {"write",
     [](u8 o) {
         return requests(o, HCA_WRITE) || requests(o, HCA_WRITE_IMM) || o == tid::wire::kWriteData ||
                o == tid::wire::kWriteDataLast;
     }},
    {"read", [](u8 o) { return o == kReadRequest || o == tid::wire::kReadRequest; }},
    {"read-response",
     [](u8 o) { return (o >= kReadResponseFirst && o <= kReadResponseOnly) || o == tid::wire::kReadResponse; }},
    {"atomic", [](u8 o) { return o == kCompareSwap || o == kFetchAdd; }},
    {"ack", [](u8 o) { return o == kAcknowledge || o == kAtomicAcknowledge || o == kSack || o == tid::wire::kAck; }},
    {"tid", [](u8 o) { return kOpcodes[o].role == Role::kTid; }},
};

}  // namespace softhca::vocabulary
