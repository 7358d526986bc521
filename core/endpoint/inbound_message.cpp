// SPDX-License-Identifier: GPL-2.0
// Checks and places the packets of SENDs and WRITEs.
#include "core/endpoint/inbound_message.h"

namespace softhca {
namespace {

Verdict fail_receive(Run& run, u8 status)
{
    const bool by_key = status == HCA_LOCAL_PROTECTION_ERROR && run.ep.receive.request().status == HCA_SUCCESS;
    run.completions.fail_receive(status);
    if (status != HCA_LOCAL_LENGTH_ERROR)
        return {
            .syndrome = kNakRemoteOperation, .completed = true, .by_key = by_key, .cause = "a receive request was bad"};
    run.count(hca_resp_local_length_error);
    return {.syndrome = kNakInvalidRequest, .completed = true, .cause = "a message was longer than its receive"};
}

Verdict receive_has_gone()
{
    return Verdict::invalid("an SRQ was destroyed in mid-message");
}

Reached place(Run& run, const Buffer& buffer, u32 offset, const Packet& packet)
{
    return run.memory.write(buffer, offset, packet.payload, Ending{packet.info().last});
}

}  // namespace

Verdict check_remote(Run& run, const Sge& remote, u32 right)
{
    if ((run.ep.attr.access & right) == 0)
        return Verdict::invalid("the peer asked for what the QP's access flags forbid");
    if (remote.length > kMaxMessageBytes)
        return Verdict::invalid("the peer's message was too long");
    if (remote.length != 0 && run.memory.find(remote, run.ep.pd, right) == nullptr)
        return Verdict::denied();
    return {};
}

Verdict injected_verdict(Run& run, u8 opcode)
{
    const Fault fault = run.injected(run.ep.device.faults.answer(run.ep.subject(), opcode));
    if (!fault)
        return {};
    if (fault.action == Action::kRnr)
        return Verdict::not_ready();
    return {.syndrome = static_cast<u8>(fault.value), .cause = "a fault rule refused a request"};
}

void fail_responder(Run& run, const Verdict& verdict)
{
    hca_event event = HCA_EVENT_QP_FATAL;
    hca_counter counter = hca_resp_operation_errors;
    if (verdict.syndrome == kNakInvalidRequest) {
        event = HCA_EVENT_QP_REQUEST_ERROR;
        counter = hca_resp_invalid_request;
    } else if (verdict.syndrome == kNakRemoteAccess) {
        event = HCA_EVENT_QP_ACCESS_ERROR;
        counter = hca_resp_remote_access_errors;
    }
    run.count(counter);
    run.ep.fail(verdict.cause, verdict.completed ? std::nullopt : std::optional{event},
                {.peers_operation = verdict.operation, .took_receive = verdict.completed, .by_key = verdict.by_key});
}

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

Verdict InboundMessage::accept(Run& run, const Packet& packet)
{
    const OpcodeInfo& info = packet.info();
    const bool is_write = kWrites.has(info.operation);
    const u32 bytes = packet.payload.size();
    if (info.first == in_progress_ || (!info.first && is_write != is_write_))
        return Verdict::invalid("the peer's opcodes were out of order");
    if (info.last ? bytes > run.ep.mtu() || (bytes == 0 && !info.first) : bytes != run.ep.mtu())
        return Verdict::invalid("the peer's packet did not suit the path MTU");

    if (info.first)
        offset_ = 0;
    const Verdict verdict = is_write ? accept_write(run, packet) : accept_send(run, packet);
    if (!verdict.accepted())
        return verdict;
    offset_ += bytes;
    is_write_ = is_write;
    in_progress_ = !info.last;
    if (!info.last)
        return verdict;
    if (info.has(kIeth)) {
        unfinished_ = completion_for(packet, offset_);
        return finish(run);
    }
    run.count(is_write ? hca_rx_write_requests : hca_rx_send_requests);
    if (info.operation != HCA_WRITE)
        run.completions.complete_receive(completion_for(packet, offset_));
    return verdict;
}

u32 InboundMessage::accept_middles(Run& run, Incoming& packets, Psn psn, bool& ack_request)
{
    const Endpoint& ep = run.ep;
    if (!in_progress_ || !(is_write_ || ep.receive.holding()))
        return 0;
    const u32 room = is_write_ ? target_.length - offset_ - 1 : ep.receive.length() - offset_;
    Middles wanted{is_write_ ? kWriteMiddle : kSendMiddle, psn.on_wire(), ep.mtu(), room / ep.mtu()};
    const u32 placed = packets.place_middles(
        wanted, is_write_ ? Buffer{{&target_, 1}, ep.pd, HCA_REMOTE_WRITE} : ep.receive.buffer(), offset_);
    offset_ += placed * ep.mtu();
    ack_request |= wanted.ack_request;
    return placed;
}

Verdict InboundMessage::finish(Run& run)
{
    if (!run.ep.receive.holding()) {
        unfinished_.reset();
        return receive_has_gone();
    }
    const KeyChange change = run.memory.keys_unheld().invalidate(
        run.ep.accessor(), Key{unfinished_->wc.invalidated_key}, run.ep.key_refusal);
    if (change == KeyChange::kStillHeld) {
        run.wait_for_holds();
        return {};
    }
    const Completion completion = *std::exchange(unfinished_, std::nullopt);
    if (change == KeyChange::kRefused) {
        run.completions.fail_receive(HCA_REMOTE_INVALID_REQUEST);
        return {.syndrome = kNakRemoteAccess,
                .completed = true,
                .by_key = true,
                .operation = HCA_SEND_INV,
                .cause = "the peer named a key that cannot be invalidated"};
    }
    run.count(hca_rx_send_requests);
    run.completions.complete_receive(completion);
    return {};
}

Verdict InboundMessage::accept_send(Run& run, const Packet& packet) const
{
    if (in_progress_ && !run.ep.receive.holding())
        return receive_has_gone();
    if (!run.take_receive())
        return Verdict::not_ready();
    HeldReceive& receive = run.ep.receive;
    if (receive.request().status != HCA_SUCCESS)
        return fail_receive(run, receive.request().status);
    if (packet.payload.size() > receive.length() - offset_)
        return fail_receive(run, HCA_LOCAL_LENGTH_ERROR);
    const Reached reached = place(run, receive.buffer(), offset_, packet);
    return reached == Reached::kRefused ? fail_receive(run, HCA_LOCAL_PROTECTION_ERROR) : Verdict::of(reached);
}

Verdict InboundMessage::accept_write(Run& run, const Packet& packet)
{
    const OpcodeInfo& info = packet.info();
    if (info.first)
        target_ = packet.remote;
    const u32 left = target_.length - offset_;
    if (info.last ? packet.payload.size() != left : packet.payload.size() >= left)
        return Verdict::invalid("the peer's WRITE did not have the length that it stated");
    if (info.first) {
        if (const Verdict verdict = check_remote(run, target_, HCA_REMOTE_WRITE); !verdict.accepted())
            return verdict;
    }
    if (info.has(kImmediateData)) {
        if (!run.take_receive())
            return Verdict::not_ready();
        if (const u8 status = run.ep.receive.request().status; status != HCA_SUCCESS)
            return fail_receive(run, status);
    }
    return Verdict::of(place(run, {{&target_, 1}, run.ep.pd, HCA_REMOTE_WRITE}, offset_, packet));
}

}  // namespace softhca
