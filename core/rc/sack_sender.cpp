// SPDX-License-Identifier: GPL-2.0
// A range that finds no room is ignored. The peer takes that for one more loss, and asks again.
#include "core/rc/sack_sender.h"

namespace softhca::rc {

void SackSender::cancel()
{
    wants_ = {};
    owed_ = changed_ = false;
}

void SackSender::probed(u32 stamp, Psn first, std::span<const u8> ranges)
{
    owed_ = true;
    echo_ = stamp;
    if (!ranges.empty() && !wants_)
        wants_ = make<Wants, Sleep::kForbidden>().take();
    for (selective::Range range; wants_ && !wants_->full() && take(ranges, range);)
        wants_->push({first + range.offset, first + range.offset + range.packets});
}

bool SackSender::repeat_responses(Run& run, SavedResponses& saved)
{
    for (; wants_ && !wants_->empty(); wants_->pop()) {
        for (Wanted& wanted = wants_->front(); wanted.next < wanted.end && !changed_; wanted.next += 1) {
            const std::optional<Sent> sent = saved.repeat(run, wanted.next);
            if (!sent)
                break;
            if (sent == Sent::kLater)
                return false;
            changed_ = sent != Sent::kYes;
        }
    }
    return true;
}

// The bitmap is too large for a kernel stack, and the run's bounce buffer is free once arrivals have been read.
bool SackSender::send(Run& run, const State& state, const HeldPackets& held)
{
    static_assert(sizeof(selective::Sack) + sizeof(PsnSet) <= sizeof(TrainReader::Bounce));
    auto* bytes = reinterpret_cast<u8*>(&run.bounce());
    store_unaligned(bytes, selective::Sack{.nonce = state.nonce,
                                           .serial = serial_,
                                           .echo = echo_,
                                           .answered = state.answered.on_wire(),
                                           .flags = changed_ ? u8{selective::kChanged} : u8{0},
                                           .syndrome = state.syndrome,
                                           .duplicates = duplicates_,
                                           .held = static_cast<u16>(held.count())});
    u32 size = sizeof(selective::Sack);
    for (Psn psn = state.expected; !held.empty() && psn < held.end(); psn += 64, size += sizeof(Be64))
        store_unaligned(bytes + size, Be64{held.word_from(psn)});

    if (run.send(run.ep.packet_for_peer(kSack, state.expected), {.bytes = {bytes, size}}) != Sent::kYes)
        return false;
    run.count(hca_tx_sacks);
    ++serial_;
    owed_ = changed_ = false;
    return true;
}

}  // namespace softhca::rc
