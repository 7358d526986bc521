// SPDX-License-Identifier: GPL-2.0
// A range that finds no room is ignored. The peer takes that for one more loss, and asks again.
#include "core/roce/rc/sack_sender.h"

namespace softhca::roce::rc {

void SackSender::cancel()
{
    wants_ = {};
    changed_ = false;
}

void SackSender::probed(u32 stamp, Psn first, std::span<const u8> ranges)
{
    echo_ = stamp;
    if (!ranges.empty() && !wants_)
        wants_ = make<Wants, Sleep::kForbidden>().take();
    for (selective::Range range; wants_ && !wants_->full() && take(ranges, range);)
        wants_->push({first + range.offset, first + range.offset + range.packets});
}

bool SackSender::repeat_wanted(SavedResponses& saved)
{
    for (; !wants_->empty(); wants_->pop()) {
        for (Wanted& wanted = wants_->front(); wanted.next < wanted.end && !changed_; wanted.next += 1) {
            const std::optional<Sent> sent = saved.repeat(wanted.next);
            if (!sent)
                break;
            if (sent == Sent::kLater)
                return false;
            changed_ = sent != Sent::kYes;
        }
    }
    return true;
}

bool SackSender::send(const State& state, const HeldPackets& held)
{
    static_assert(sizeof(selective::Sack) + sizeof(PsnSet) <= sizeof(TrainReader::Bounce));
    u8* bytes = connection_.spare_bytes().data();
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

    if (connection_.send(connection_.packet(kSack, state.expected), {.bytes = {bytes, size}}) != Sent::kYes)
        return false;
    monitor_.count(hca_tx_sacks);
    ++serial_;
    changed_ = false;
    return true;
}

}  // namespace softhca::roce::rc
