// SPDX-License-Identifier: GPL-2.0
// Shows a target's segments to the `rnr` and `nak` fault rules as the request packets that plain RC would have sent,
// so that a rule strikes the same request whichever protocol carries it.
#pragma once

#include "core/roce/tid/stream.h"

namespace softhca::roce::tid {

class RuleView {
public:
    // For the request that would open the segment at the stream's horizon. A verdict that only puts the segment off is
    // given again, without asking the rules, until reported() is called.
    Verdict judge(const Validator& validator, const Connection& connection, const Stream& stream,
                  const Message& request)
    {
        const u32 bytes = min(request.request.remaining, segment_bytes(connection.mtu()));
        const Segment& previous = stream[stream.horizon() - 1];
        const bool first = previous.ends_message();
        const bool last = bytes == request.request.remaining;
        const u32 packets = request.of_reads() ? u32{first} : connection.packets_for(bytes);

        while (verdict_.accepted() && passed_ < packets) {
            const u8 ends = (first ? kFirst : kMiddle) | (last ? kLast : kMiddle);
            const auto position = static_cast<Position>(position_of(passed_, packets) & ends);
            verdict_ =
                validator.ask_fault_rules(request.of_reads() ? u8{kReadRequest} : data_opcode(HCA_WRITE, position));
            passed_ += verdict_.accepted() ? 1 : 0;
        }
        if (verdict_.accepted())
            passed_ = 0;
        return verdict_;
    }

    void reported() { verdict_ = {}; }

private:
    u32 passed_ = 0;  // Packets of that segment which no rule has struck.
    Verdict verdict_;
};

}  // namespace softhca::roce::tid
