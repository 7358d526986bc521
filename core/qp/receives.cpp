// SPDX-License-Identifier: GPL-2.0
// Fetches and completes receives, and changes an XRC target's source.
#include "core/qp/receives.h"

#include "core/qp/observer.h"

namespace softhca {

Fetched Receives::fetch()
{
    request_ = {};
    SharedReceiveQueue* srq = source_.srq;
    const Fetched fetched = srq != nullptr   ? srq->fetch(request_, sges_.span())
                            : has_own_queue_ ? queues_.fetch_receive(request_, sges_.span())
                                             : Fetched::kNothing;
    has_current_ = fetched == Fetched::kRequest;
    if (has_current_) {
        buffer_pd_ = srq != nullptr ? srq->pd() : source_.pd;
        length_ = min<u64>(total_length(buffer().sges), kMaxMessageBytes);
    }
    return fetched;
}

bool Receives::take_next()
{
    const Fetched fetched = fetch();
    if (fetched == Fetched::kCorrupt)
        qp_.fail("its receive ring is corrupt", HCA_EVENT_QP_FATAL);
    else if (fetched == Fetched::kNothing)
        monitor_.count(hca_out_of_buffer);
    else if (const Fault fault = monitor_.inject(Site::kReceiveRequest))
        request_.status = fault.value;
    if (Checker* checker = monitor_.checker(); checker != nullptr && !qp_.failed()) [[unlikely]]
        checker->sought_receive(has_current_);
    return has_current_;
}

void Receives::complete(const Completion& details)
{
    Completions::Item& item = completions_.add();
    item = {details, source_.cq, source_.srq, true};
    item.completion.wc.wr_id = request_.wr_id;
    item.completion.wc.qpn = qp_.number();
    item.completion.cookie = request_.cookie;
    item.completion.signalled = true;
    has_current_ = false;
}

void Receives::fail(u8 status)
{
    complete({.wc = {.vlan = HCA_NO_VLAN, .status = status, .opcode = HCA_WC_RECEIVE}, .operation = HCA_SEND});
    monitor_.count(hca_resp_cqe_error);
    if (status == HCA_FLUSHED)
        monitor_.count(hca_resp_cqe_flush_error);
}

// An SRQ's requests belong to no QP until one takes them.
bool Receives::flush(Budget& budget)
{
    while (has_current_ || (has_own_queue_ && fetch() == Fetched::kRequest)) {
        if (!budget.may_work())
            return false;
        budget.charge();
        fail(HCA_FLUSHED);
    }
    return true;
}

void Receives::abandon()
{
    if (std::exchange(has_current_, false) && uses_shared_queue())
        source_.srq->abandon(request_.cookie);
}

bool Receives::acquire_srq(u32 number)
{
    xrc_.in_use = xrc_.table.acquire(number, xrc_.domain);
    if (xrc_.in_use == nullptr)
        return false;
    xrc_.serial = xrc_.in_use->serial();
    xrc_.number = number;
    source_ = xrc_.in_use->source();
    return true;
}

Receives::Selected Receives::select_srq(u32 number)
{
    if (xrc_.in_use != nullptr && xrc_.number == number) [[likely]]
        return Selected::kYes;
    if (has_current_)
        return Selected::kInMidMessage;
    end_run();
    return acquire_srq(number) ? Selected::kYes : Selected::kUnknown;
}

void Receives::begin_run()
{
    const u64 serial = xrc_.serial;
    if (serial != 0 && has_current_)
        has_current_ = acquire_srq(xrc_.number) && xrc_.serial == serial;
}

void Receives::end_run()
{
    completions_.publish();
    if (xrc_.in_use == nullptr) [[likely]]
        return;
    source_ = {};
    std::exchange(xrc_.in_use, nullptr)->release();
}

}  // namespace softhca
