// SPDX-License-Identifier: GPL-2.0
// Encodes CQEs, and answers arming and resizing. The provider moves entries about, so none is ever read back.
#include "hw/mlx5/completion_ring.h"

namespace softhca::mlx5 {
namespace {

constexpr u8 kUnknownSyndrome = 0xff;  // The provider reports it as a general error.
constexpr std::pair<hca_status, u8> kSyndromes[] = {
    {HCA_LOCAL_LENGTH_ERROR, 0x01},
    {HCA_LOCAL_OPERATION_ERROR, 0x02},
    {HCA_LOCAL_PROTECTION_ERROR, 0x04},
    {HCA_FLUSHED, 0x05},
    {HCA_BIND_ERROR, 0x06},
    {HCA_BAD_RESPONSE, 0x10},
    {HCA_LOCAL_ACCESS_ERROR, 0x11},
    {HCA_REMOTE_INVALID_REQUEST, 0x12},
    {HCA_REMOTE_ACCESS_ERROR, 0x13},
    {HCA_REMOTE_OPERATION_ERROR, 0x14},
    {HCA_RETRY_EXCEEDED, 0x15},
    {HCA_RNR_RETRY_EXCEEDED, 0x16},
};

constexpr std::pair<hca_operation, abi::CqeKind> kReceiveKinds[] = {
    {HCA_WRITE_IMM, abi::kReceivedWriteImmediate},
    {HCA_SEND_IMM, abi::kReceivedSendImmediate},
    {HCA_SEND_INV, abi::kReceivedSendInvalidate},
};

// The provider asks for one entry fewer than it has made slots.
Result<CompletionRing::Slots> pin_slots(env_context* process, u64 address, u32 entries, u32 slot_bytes)
{
    if (entries == 0 || entries > kCoreLimits.max_cqe || !is_power_of_two(entries + 1) ||
        (slot_bytes != sizeof(abi::Cqe) && slot_bytes != 2 * sizeof(abi::Cqe)))
        return Errno::kInvalid;
    auto memory = TRY_GET(pin_ring(process, address, size_t{entries + 1} * slot_bytes));
    return CompletionRing::Slots{std::move(memory), entries + 1, slot_bytes};
}

abi::Cqe entry_for(const Completion& completion, u32 user_index)
{
    return {.user_index = user_index,
            .length = completion.wc.length,
            .opcode_and_qpn = completion.cookie >> 16 << 24 | completion.wc.qpn,
            .counter = static_cast<u16>(completion.cookie)};
}

}  // namespace

// An arm is seen as a change of the record, and the first may be all zeroes. So the record starts as all ones.
CompletionRing::CompletionRing(const CqSpec& spec, env_context* process, Doorbell& doorbell, Slots slots, Record record)
    : CompletionQueue(spec.owner), Watch(watch_of_cq(spec.number)), process_(process), doorbell_(doorbell),
      flags_(spec.flags), slots_(std::move(slots)), record_(std::move(record))
{
    record_.store(abi::kArmRecord, last_arm_);
    doorbell_.add(*this);
}

Result<CqHalves> CompletionRing::create(CqSpec& spec, env_context* process, Doorbell& doorbell)
{
    const auto request = TRY_GET(spec.call.request<abi::CqRequest>());
    if (request.compressed != 0 || (request.flags & ~abi::kCqNamesItsUar) != 0)
        return Errno::kNotSupported;
    auto slots = TRY_GET(pin_slots(process, request.ring, spec.entries, request.slot_bytes));
    auto record = TRY_GET(Record::pin(process, request.record));
    TRY(spec.call.reply(abi::NumberReply{spec.number, 0}));
    return make<CompletionRing>(spec, process, doorbell, std::move(slots), std::move(record));
}

// A count that makes no sense reads as a full ring.
u32 CompletionRing::unconsumed() const
{
    const u32 record = record_.load(abi::kConsumerRecord);
    return min<u32>((produced_ - record - (record == record_at_resize_ ? unreported_ : 0)) & abi::kCountMask,
                    slots_.count);
}

void CompletionRing::write(abi::Cqe& cqe, u8 kind_and_flags)
{
    const size_t end = ((produced_ & (slots_.count - 1)) + 1) * slots_.bytes;
    const u8 owner = (produced_++ & slots_.count) != 0 ? 1 : 0;
    slots_.memory.write(end - sizeof(cqe), &cqe, sizeof(cqe) - 1);
    slots_.memory.store_release<u8>(end - 1, kind_and_flags | owner);
}

Published CompletionRing::publish(abi::Cqe& cqe, abi::CqeKind kind, const Completion& completion)
{
    // The record is in the consumer's cache, so it is read only when the last reading has been used up.
    if (known_free_ == 0)
        known_free_ = slots_.count - ((flags_ & HCA_CQ_IGNORE_OVERRUN) != 0 ? 0 : unconsumed());
    if (known_free_ == 0)
        return Published::kOverflow;
    --known_free_;

    const bool failed = completion.wc.status != HCA_SUCCESS;
    if (failed)
        cqe.timestamp = look_up(kSyndromes, completion.wc.status, kUnknownSyndrome);
    else if ((flags_ & HCA_CQ_TIMESTAMPS) != 0)
        cqe.timestamp = env_wall_clock();
    write(cqe, kind << 4 | (completion.solicited ? abi::kSolicitedEntry : 0));
    if (failed || completion.solicited)
        solicited_end_ = produced_;
    return Published::kEntry;
}

Published CompletionRing::publish_send(const Completion& completion, u32 user_index)
{
    if (!completion.signalled)
        return Published::kNothing;
    abi::Cqe cqe = entry_for(completion, user_index);
    return publish(cqe, completion.wc.status == HCA_SUCCESS ? abi::kSent : abi::kSendFailed, completion);
}

Published CompletionRing::publish_receive(const Completion& completion, u32 user_index)
{
    const hca_wc& wc = completion.wc;
    abi::Cqe cqe = entry_for(completion, user_index);
    if ((wc.flags & HCA_WC_GRH) != 0)
        cqe.source =
            abi::kHasGrh | abi::kOverUdp | (wc.ip_version == 4 ? abi::kOverIpv4 : abi::kOverIpv6) | wc.source_qpn;
    cqe.immediate = (wc.flags & HCA_WC_IMMEDIATE) != 0 ? reorder<std::endian::big>(wc.immediate) : wc.invalidated_key;
    const abi::CqeKind kind = look_up(kReceiveKinds, completion.operation, abi::kReceivedSend);
    return publish(cqe, wc.status == HCA_SUCCESS ? kind : abi::kReceiveFailed, completion);
}

bool CompletionRing::take_arm(Notify entries)
{
    if (!CompletionQueue::take_arm(entries))
        return false;
    announced_ = produced_;
    return true;
}

// An arm says how far its consumer had come. Entries beyond that raise the event at once, unless they were there at the
// last event: a consumer may arm again before it polls. The record also has a count of the events that have been read,
// so one that is unchanged asks for nothing new.
env_qp* CompletionRing::look()
{
    const u32 word = record_.load(abi::kArmRecord);
    if (std::exchange(last_arm_, word) == word)
        return nullptr;
    const Guard guard{lock()};
    arm((word & abi::kArmSolicitedOnly) != 0 ? Notify::kSolicited : Notify::kAny);
    if (const u64 unseen = min((produced_ - word) & abi::kCountMask, produced_ - announced_); unseen != 0)
        announce(solicited_end_ != 0 && produced_ - solicited_end_ < unseen ? Notify::kSolicited : Notify::kAny);
    return nullptr;
}

// The provider moves what it has not polled, up to the entry that ends the old ring.
Errno CompletionRing::resize(u32& entries, Call call)
{
    const auto request = TRY_GET(call.request<abi::ResizeRequest>());
    auto other = TRY_GET(pin_slots(process_, request.ring, entries, request.slot_bytes));
    const Guard guard{lock()};
    if (overflowed() || unconsumed() >= min(slots_.count, other.count))
        return Errno::kInvalid;
    abi::Cqe last{};
    write(last, abi::kResized << 4);
    const u32 record = record_.load(abi::kConsumerRecord);
    unreported_ = std::exchange(record_at_resize_, record) == record ? unreported_ + 1 : 1;
    known_free_ = 0;
    std::swap(slots_, other);
    return Errno::kOk;
}

}  // namespace softhca::mlx5
