// SPDX-License-Identifier: GPL-2.0
// Walks a work ring, and decides which CQEs its requests need.
#include "hw/irdma/work_queue.h"

namespace softhca::irdma {
namespace {

// A request's cookie says where in the ring it lies.
struct Extent {
    Position begin, end;
};

constexpr bool is_padding(u64 header, Position at)
{
    return abi::wqe::kOpcode.of(header) == abi::kNop && at % abi::kChunkQuanta != 0;
}

}  // namespace

// Steps over padding, which ends with the chunk at the latest.
std::optional<u64> WorkQueue::next_header()
{
    // While the provider replays a flush entry, it completes new posts by itself, and so can get a whole lap ahead of
    // the cursor. Then the WQEs at the cursor and just before it both have the next lap's valid bit, and we skip a lap.
    // Garbage can look like that on every lap, so each flush skips only one.
    if (flush_entry_ && in_core_ == 0 && !ring_.is_posted(cursor_) && !ring_.is_posted(cursor_ - stride_) &&
        !std::exchange(skipped_lap_, true)) {
        cursor_ += ring_.quanta();
        returned_ = reported_ = cursor_;
    }

    for (;; ++cursor_) {
        const u64 header = ring_.header(cursor_);
        if (!ring_.is_valid(header, cursor_))
            return std::nullopt;
        if (!origin_.sends || !is_padding(header, cursor_))
            return header;
    }
}

u32 WorkQueue::take(u32 quanta)
{
    const Position begin = std::exchange(cursor_, cursor_ + quanta);
    ++in_core_;
    return std::bit_cast<u32>(Extent{begin, cursor_});
}

Fetched WorkQueue::fetch(Dialect dialect, SendRequest& request, SendPayload payload)
{
    const auto header = next_header();
    if (!header)
        return Fetched::kNothing;

    const u32 quanta = min(send_quanta(*header), quanta_left_in_chunk(cursor_));
    Wqe wqe;
    ring_.read(cursor_, quanta, *header, wqe);
    if (quanta != send_quanta(*header) || !decode_send(wqe, dialect, request, payload))
        request = {.work = {.operation = HCA_SEND}, .status = HCA_LOCAL_OPERATION_ERROR};
    request.cookie = take(quanta);
    return Fetched::kRequest;
}

Fetched WorkQueue::fetch(ReceiveRequest& request, std::span<Sge> sges)
{
    const auto header = next_header();
    if (!header)
        return Fetched::kNothing;

    const u32 quanta = min(receive_quanta(*header), stride_);
    Wqe wqe;
    ring_.read(cursor_, quanta, *header, wqe);
    if (quanta != receive_quanta(*header) || !decode_receive(wqe, request, sges))
        request = {.status = HCA_LOCAL_OPERATION_ERROR};
    request.cookie = take(stride_);
    return Fetched::kRequest;
}

// The ring has no producer index, so this searches for the first WQE that is not valid.
u32 WorkQueue::count_receives() const
{
    u32 count = 0;
    for (u32 step = ring_.quanta() / stride_ / 2; step != 0; step /= 2) {
        if (ring_.is_posted(cursor_ + (count + step - 1) * stride_))
            count += step;
    }
    return count;
}

Published WorkQueue::complete(const Completion& completion)
{
    const auto [begin, end] = std::bit_cast<Extent>(completion.cookie);
    const u8 status = completion.wc.status;
    --in_core_;

    if (status != HCA_SUCCESS) {
        record_failure(completion, begin);
        returned_ = reported_ = end;
        settle_failure();
        return cq_.overflowed() ? Published::kOverflow : Published::kNothing;
    }

    // A datagram QP can recover from a failed send at any moment.
    if (failure_.requests != 0 && !flush_entry_)
        publish_failure();
    flush_entry_.reset();
    failure_ = {};
    skipped_lap_ = false;

    returned_ = end;
    if (!completion.signalled)
        return Published::kNothing;
    reported_ = end;
    return cq_.publish(encode_success(origin_, ring_.index(begin), completion), log_);
}

void WorkQueue::record_failure(const Completion& completion, Position at)
{
    before_last_failed_ = returned_;
    if (failure_.requests++ != 0)
        return;
    failure_.status = completion.wc.status;
    failure_.operation = completion.operation;
    first_failed_ = at;

    // A replay starts at the oldest request that the provider has not been told of, and gives that one the error, even
    // if it succeeded unsignalled. But a replay skips NOPs, so those requests are overwritten with NOPs. The provider
    // still counts their quanta as in use.
    if (origin_.sends && !flush_entry_)
        ring_.fill_with_nops(reported_, at);
}

// Publishes a flush entry for the failures so far, unless an earlier entry has covered them. That happens because a
// replay goes on until the provider's queue is empty, even over requests posted after the entry. A needless entry would
// find the queue empty, which makes the provider end its poll early, and can strand the CQEs behind it.
void WorkQueue::settle_failure()
{
    if (failure_.requests == 0 || in_core_ != 0 || next_header())
        return;
    if (flush_entry_ && !cq_.is_consumed(flush_entry_->place))
        return;

    // Between the steps of a replay, the provider writes its progress into the entry.
    if (flush_entry_ && cq_.wqe_index_at(flush_entry_->place) == replay_index(before_last_failed_))
        failure_ = {};
    else
        publish_failure();
}

void WorkQueue::publish_failure()
{
    const Cqe cqe = encode_failure(origin_, replay_index(first_failed_), std::exchange(failure_, {}));
    const SlotCursor place = cq_.producer();
    if (cq_.overflowed() || cq_.publish(cqe, log_) == Published::kOverflow) {
        cq_.overflow();
        return;
    }
    cq_.announce(Notify::kSolicited);
    if (log_ == nullptr)
        flush_entry_ = {place, first_failed_};
}

void WorkQueue::catch_up()
{
    if (failure_.requests == 0)
        return;
    const Guard guard{cq_.lock()};
    settle_failure();
}

void WorkQueue::reset()
{
    for (u32 skipped = 0; skipped < ring_.quanta(); ++skipped) {
        const auto header = next_header();
        if (!header)
            break;
        cursor_ += origin_.sends ? min(send_quanta(*header), quanta_left_in_chunk(cursor_)) : stride_;
    }

    // Left in the CQ, a flush entry would be replayed over the requests of the QP's next life.
    const Guard guard{cq_.lock()};
    if (failure_.requests != 0)
        reported_ = first_failed_;
    if (flush_entry_ && cq_.withdraw(flush_entry_->place))
        reported_ = flush_entry_->first_failed;
    flush_entry_.reset();
    failure_ = {};
    returned_ = cursor_;
    in_core_ = 0;
}

}  // namespace softhca::irdma
