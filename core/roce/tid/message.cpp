// SPDX-License-Identifier: GPL-2.0
// Checks that a TID packet has the length and the flags that its opcode calls for.
#include "core/roce/tid/message.h"

namespace softhca::roce::tid {
namespace {

bool suits_opcode(const Message& message)
{
    switch (message.packet.opcode) {
    case wire::kWriteResponse:
        return !message.of_reads() && message.from_target();
    case wire::kReadRequest:
        return message.of_reads() && !message.from_target();
    case wire::kReadResponse:
        return message.of_reads() && message.from_target();
    case wire::kResync:
        return !message.from_target();
    case wire::kAck:
        return message.of_reads() || message.from_target();
    default:
        return !message.of_reads() && !message.from_target();
    }
}

}  // namespace

bool Message::parse()
{
    rest = packet.payload;
    if (!take(rest, header) || !suits_opcode(*this))
        return false;
    if (is_data())
        return take(rest, data);
    if (is_request())
        return take(rest, request) && rest.empty() && request.remaining != 0;
    if (is_report())
        return take(rest, report) && report.granted <= wire::kSlots &&
               rest.size() == report.granted * sizeof(wire::Arrivals);
    return rest.empty();
}

}  // namespace softhca::roce::tid
