// SPDX-License-Identifier: GPL-2.0
// Checks and places the packets of SENDs and WRITEs.
#include "core/roce/port/inbound_message.h"

namespace softhca::roce {
namespace {

Verdict receive_has_gone()
{
    return Verdict::invalid("an SRQ was destroyed in mid-message");
}

}  // namespace

Completion completion_for(const Packet& packet, u32 length)
{
    const OpcodeInfo& info = packet.info();
    Completion completion{.operation = info.operation, .solicited = packet.solicited};
    hca_wc& wc = completion.wc;
    wc.length = length;
    wc.vlan = HCA_NO_VLAN;
    wc.opcode = info.operation == HCA_WRITE_IMM ? HCA_WC_RECEIVE_WRITE_IMM : HCA_WC_RECEIVE;
    if (info.has(kImmediateData)) {
        wc.flags = HCA_WC_IMMEDIATE;
        wc.immediate = packet.immediate;
    } else if (info.has(kIeth)) {
        wc.flags = HCA_WC_INVALIDATED;
        wc.invalidated_key = packet.invalidate_key;
    }
    return completion;
}

Verdict InboundMessage::accept(const Packet& packet)
{
    const OpcodeInfo& info = packet.info();
    const bool is_write = kWrites.has(info.operation);
    const u32 bytes = packet.payload.size(), mtu = connection_.mtu();
    if (info.first == in_progress_ || (!info.first && is_write != is_write_))
        return Verdict::invalid("the peer's opcodes were out of order");
    if (info.last ? bytes > mtu || (bytes == 0 && !info.first) : bytes != mtu)
        return Verdict::invalid("the peer's packet did not suit the path MTU");

    if (info.first)
        offset_ = 0;
    const Verdict verdict = is_write ? accept_write(packet) : accept_send(packet);
    if (!verdict.accepted())
        return verdict;
    offset_ += bytes;
    is_write_ = is_write;
    in_progress_ = !info.last;
    if (!info.last)
        return verdict;
    if (info.has(kIeth)) {
        unfinished_ = completion_for(packet, offset_);
        return finish();
    }
    monitor_.count(is_write ? hca_rx_write_requests : hca_rx_send_requests);
    if (info.operation != HCA_WRITE)
        receives_.complete(completion_for(packet, offset_));
    return verdict;
}

u32 InboundMessage::accept_middles(Incoming& packets, Psn psn, bool& ack_request)
{
    if (!in_progress_ || !(is_write_ || receives_.has_current()))
        return 0;
    const u32 room = is_write_ ? target_.length - offset_ - 1 : receives_.length() - offset_, mtu = connection_.mtu();
    Middles wanted{is_write_ ? kWriteMiddle : kSendMiddle, psn.on_wire(), mtu, room / mtu};
    const u32 placed = packets.place_middles(
        wanted, is_write_ ? validator_.buffer_at(target_, HCA_REMOTE_WRITE) : receives_.buffer(), offset_);
    offset_ += placed * mtu;
    ack_request |= wanted.ack_request;
    return placed;
}

Verdict InboundMessage::finish()
{
    if (!receives_.has_current()) {
        unfinished_.reset();
        return receive_has_gone();
    }
    hca_work invalidation{.operation = HCA_LOCAL_INV};
    invalidation.invalidate_key = unfinished_->wc.invalidated_key;
    const KeyChange change = memory_.change_key(receives_.pd(), invalidation);
    if (change == KeyChange::kInUse)
        return {};
    const Completion completion = *std::exchange(unfinished_, std::nullopt);
    if (change == KeyChange::kRefused) {
        receives_.fail(HCA_REMOTE_INVALID_REQUEST);
        return {.syndrome = kNakRemoteAccess,
                .completed = true,
                .by_key = true,
                .operation = HCA_SEND_INV,
                .cause = "the peer named a key that cannot be invalidated"};
    }
    monitor_.count(hca_rx_send_requests);
    receives_.complete(completion);
    return {};
}

Verdict InboundMessage::fail_receive(u8 status)
{
    const bool by_key = status == HCA_LOCAL_PROTECTION_ERROR && receives_.status() == HCA_SUCCESS;
    receives_.fail(status);
    if (status != HCA_LOCAL_LENGTH_ERROR)
        return {
            .syndrome = kNakRemoteOperation, .completed = true, .by_key = by_key, .cause = "a receive request was bad"};
    monitor_.count(hca_resp_local_length_error);
    return {.syndrome = kNakInvalidRequest, .completed = true, .cause = "a message was longer than its receive"};
}

Verdict InboundMessage::accept_send(const Packet& packet)
{
    if (in_progress_ && !receives_.has_current())
        return receive_has_gone();
    if (!receives_.take())
        return Verdict::not_ready();
    if (receives_.status() != HCA_SUCCESS)
        return fail_receive(receives_.status());
    if (packet.payload.size() > receives_.length() - offset_)
        return fail_receive(HCA_LOCAL_LENGTH_ERROR);
    const Placed placed = memory_.write(receives_.buffer(), offset_, packet.payload, Ending{packet.info().last});
    return placed == Placed::kRefused ? fail_receive(HCA_LOCAL_PROTECTION_ERROR) : Verdict::of(placed);
}

Verdict InboundMessage::accept_write(const Packet& packet)
{
    const OpcodeInfo& info = packet.info();
    if (info.first)
        target_ = packet.remote;
    const u32 left = target_.length - offset_;
    if (info.last ? packet.payload.size() != left : packet.payload.size() >= left)
        return Verdict::invalid("the peer's WRITE did not have the length that it stated");
    if (info.first) {
        if (const Verdict verdict = validator_.check(target_, HCA_REMOTE_WRITE); !verdict.accepted())
            return verdict;
    }
    if (info.has(kImmediateData)) {
        if (!receives_.take())
            return Verdict::not_ready();
        if (receives_.status() != HCA_SUCCESS)
            return fail_receive(receives_.status());
    }
    return Verdict::of(
        memory_.write(validator_.buffer_at(target_, HCA_REMOTE_WRITE), offset_, packet.payload, Ending{info.last}));
}

}  // namespace softhca::roce
