// SPDX-License-Identifier: GPL-2.0
// Checks on send requests, fences, local operations and completion.
#include "core/qp/sends.h"

#include "core/qp/observer.h"

namespace softhca {
namespace {

constexpr std::pair<hca_status, const char*> kCauses[] = {
    {HCA_LOCAL_LENGTH_ERROR, "a send request had a bad length"},
    {HCA_LOCAL_OPERATION_ERROR, "a send request was malformed"},
    {HCA_LOCAL_PROTECTION_ERROR, "a send request had a bad lkey or range"},
    {HCA_BIND_ERROR, "a bind, registration or invalidation was refused"},
    {HCA_BAD_RESPONSE, "the peer sent a bad response"},
    {HCA_REMOTE_INVALID_REQUEST, "the peer found a request invalid"},
    {HCA_REMOTE_ACCESS_ERROR, "the peer refused an rkey or range"},
    {HCA_REMOTE_OPERATION_ERROR, "the peer could not carry out a request"},
    {HCA_RETRY_EXCEEDED, "retries ran out"},
    {HCA_RNR_RETRY_EXCEEDED, "RNR retries ran out"},
};

bool uses_key(const SendEntry& entry, Key key)
{
    for (const Sge& sge : entry.sges()) {
        if (index_of(Key{sge.key}) == index_of(key))
            return true;
    }
    return false;
}

}  // namespace

// Works out the request's length, too.
hca_status Sends::check(SendEntry& entry) const
{
    SendRequest& request = entry.request_;
    if (!entry.is(qp_.type().operations))
        return HCA_LOCAL_OPERATION_ERROR;
    if (entry.is(kLocalOperations | kNop | Operations{HCA_FLUSH})) {
        request.sge_count = 0;
        request.length = 0;
        return HCA_SUCCESS;
    }
    if (request.work.operation == HCA_ATOMIC_WRITE)
        return entry.is_inline() && request.length == sizeof(u64) ? HCA_SUCCESS : HCA_LOCAL_LENGTH_ERROR;
    if (entry.is_inline()) {
        request.sge_count = 0;
        return entry.is(kSends | kWrites) ? HCA_SUCCESS : HCA_LOCAL_OPERATION_ERROR;
    }

    if (request.work.operation == HCA_READ_INV) {
        if (request.sge_count == 0)
            return HCA_LOCAL_OPERATION_ERROR;
        request.work.invalidate_key = entry.sges()[0].key;
    }

    if (request.prefix != 0 && !entry.is(kSends | kWrites))
        return HCA_LOCAL_OPERATION_ERROR;
    const u64 length = request.prefix + total_length(entry.sges());
    if (length > settings_.max_message_bytes || (entry.is(kAtomics) && length < sizeof(u64)))
        return HCA_LOCAL_LENGTH_ERROR;
    request.length = entry.is(kAtomics) ? sizeof(u64) : length;
    return HCA_SUCCESS;
}

// A fenced request waits for earlier READs and atomics, and a fenced local operation for all earlier requests. An
// invalidation also waits for earlier requests that use its key, since a retry would read their data again.
bool Sends::must_wait(const SendEntry& entry) const
{
    const bool fenced = (entry.work().flags & HCA_FENCE) != 0;
    const bool invalidates = entry.work().operation == HCA_LOCAL_INV;
    if (!fenced && !invalidates) [[likely]]
        return false;
    for (u64 i = head(); i != started(); ++i) {
        const SendEntry& earlier = (*this)[i];
        if (earlier.done())
            continue;
        if (fenced && (earlier.is(kAnsweredOperations) || entry.is(kLocalOperations)))
            return true;
        if (invalidates && uses_key(earlier, Key{entry.work().invalidate_key}))
            return true;
    }
    return false;
}

// Binds, registers or invalidates. False if that cannot finish in this run. A refusal marks the request as failed.
bool Sends::change_key(SendEntry& entry)
{
    const KeyChange change = memory_.change_key(settings_.pd, entry.work());
    if (change == KeyChange::kRefused)
        entry.fail(HCA_BIND_ERROR);
    return change != KeyChange::kInUse;
}

void Sends::fetch()
{
    Checker* const checker = monitor_.checker();
    while (!full() && (checker == nullptr || checker->may_fetch())) {
        const Fetched fetched = append(queues_);
        if (fetched == Fetched::kCorrupt)
            qp_.fail("its send ring is corrupt", HCA_EVENT_QP_FATAL);
        if (fetched != Fetched::kRequest)
            return;

        SendEntry& entry = (*this)[tail() - 1];
        if (!entry.failed())
            entry.request_.status = check(entry);
        if (const Fault fault = qp_.state() == HCA_RTS ? monitor_.inject(Site::kSendRequest) : Fault{}) [[unlikely]] {
            entry.request_.status = fault.value;
            entry.injected_ = true;
        }
        if (monitor_.tracing()) [[unlikely]]
            env_trace_post(qp_.owner(), &entry.work(), entry.length());
        if (checker != nullptr) [[unlikely]]
            checker->fetched(tail() - 1);
    }
}

SendEntry* Sends::next_to_start()
{
    while (qp_.state() == HCA_RTS) {
        if (!has_waiting())
            fetch();
        if (!has_waiting() || qp_.failed())
            break;
        SendEntry& entry = (*this)[started()];
        if (entry.failed()) {
            retire();
            break;
        }
        Checker* const checker = monitor_.checker();
        if (must_wait(entry) || (checker != nullptr && !checker->may_start(started())) || !budget_.may_work())
            break;
        if (!entry.is(kLocalOperations | kNop))
            return &entry;

        budget_.charge();
        // A READ that is done and has not retired is waiting to invalidate its key, and must do that first.
        if ((*this)[head()].done()) {
            budget_.try_later();
            break;
        }
        if (!entry.is(kNop) && !change_key(entry))
            break;
        if (!entry.failed()) {
            entry.finish();
            start();
        }
        retire();
    }
    return nullptr;
}

void Sends::retire()
{
    while (!empty() && qp_.state() < HCA_SQE) {
        SendEntry& entry = (*this)[head()];
        if (entry.done() && entry.work().operation == HCA_READ_INV && !change_key(entry))
            return;
        const u8 status = entry.status();
        if (status == HCA_SUCCESS && !entry.done())
            return;
        // In SQD a request that has not started stays as it is, bad or not.
        if (!has_started() && qp_.state() != HCA_RTS)
            return;
        complete(head(), status);
        if (status != HCA_SUCCESS) [[unlikely]] {
            const bool by_key =
                !entry.is_injected() && (status == HCA_LOCAL_PROTECTION_ERROR || status == HCA_BIND_ERROR);
            qp_.fail_sending(look_up(kCauses, status, "a send request failed"),
                             {.send = &entry, .key = by_key ? &memory_.last_refusal() : nullptr});
        }
    }
}

void Sends::fail_oldest(hca_status status)
{
    oldest_unfinished().fail(status);
    retire();
}

void Sends::complete_alone(u64 index, hca_status status)
{
    (*this)[index].finish();
    complete(index, status);
}

bool Sends::flush()
{
    for (;;) {
        if (empty())
            fetch();
        if (empty())
            return true;
        if (!budget_.may_work())
            return false;
        budget_.charge();
        complete(head(), HCA_FLUSHED);
    }
}

void Sends::complete(u64 index, u8 status)
{
    const SendRequest& request = (*this)[index].request();
    const bool failed = status != HCA_SUCCESS;
    if (Checker* checker = monitor_.checker()) [[unlikely]]
        checker->finished(index, status);
    completions_.add() = {
        .completion = {.wc = {.wr_id = request.work.wr_id,
                              .qpn = qp_.number(),
                              .length = failed ? 0 : request.length,
                              .vlan = HCA_NO_VLAN,
                              .status = status,
                              .opcode = static_cast<u8>(completion_opcode(request.work.operation))},
                       .cookie = request.cookie,
                       .operation = request.work.operation,
                       .signalled = failed || settings_.signal_all || (request.work.flags & HCA_SIGNALLED) != 0},
        .cq = settings_.cq,
    };
    remove(index);
    if (failed)
        monitor_.count(hca_req_cqe_error);
    if (status == HCA_FLUSHED)
        monitor_.count(hca_req_cqe_flush_error);
}

}  // namespace softhca
