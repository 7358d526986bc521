// SPDX-License-Identifier: GPL-2.0
// Pairs CQEs with the requests in their logs.
#include "hw/irdma/host_cq.h"

namespace softhca::irdma {

Result<CqHalves> HostCq::create(CqSpec& spec)
{
    if (spec.entries == 0 || spec.entries >= abi::kMaxCqSlots / 2)
        return Errno::kInvalid;
    const u32 slots = slots_for(spec.entries);
    auto memory = TRY_GET(SharedMemory::create(nullptr, slots * sizeof(Slot) + abi::kShadowBytes));
    Array<WrLog*> logs;
    TRY(logs.allocate(slots));
    return make<HostCq>(spec, std::move(memory), std::move(logs));
}

HostCq::HostCq(const CqSpec& spec, SharedMemory memory, Array<WrLog*> logs)
    : CompletionRing(spec, std::move(memory), slots_for(spec.entries)), logs_(std::move(logs)), vacancies_(spec.entries)
{
}

// The ring has two slots for each entry, in case it is extended. The CQ still overflows at the size that was granted.
Published HostCq::publish(const Cqe& cqe, WrLog* log)
{
    if (vacancies_ == 0)
        return Published::kOverflow;
    --vacancies_;
    logs_[producer().index] = log;
    return CompletionRing::publish(cqe, log);
}

std::optional<Cqe> HostCq::front() const
{
    Cqe cqe{.entry = read(consumer_)};
    if ((cqe.header() & abi::kValid.mask()) != consumer_.valid_bit())
        return std::nullopt;
    if (cqe.extended())
        cqe.extension = read(consumer_.next(slots()));
    return cqe;
}

void HostCq::pop(const Cqe& cqe)
{
    for (u32 slot = 0; slot < cqe.slots(); ++slot)
        consumer_ = consumer_.next(slots());
    hand_back(consumer_);
    replayed_ = 0;
    ++vacancies_;
}

// A flush entry stays at the front until it has yielded each of its requests, which may take several calls. It counts
// them, so a request that the device has not seen yet is never reported: that one gets an entry of its own.
u32 HostCq::poll(std::span<hca_wc> out)
{
    u32 stored = 0;
    while (stored < out.size()) {
        const auto cqe = front();
        if (!cqe)
            break;
        WrLog* log = logs_[consumer_.index];
        if (log != nullptr) {
            const u32 nth = replayed_++;
            const bool may_skip = nth == 0 && abi::cqe::kSendQueue.set_in(cqe->header());
            const WrLog::Entry request = may_skip ? log->take_through(cqe->wqe_index()) : log->take_oldest();
            out[stored] = {.wr_id = request.wr_id, .opcode = request.opcode};
            decode_completion(*cqe, log->datagrams(), nth, out[stored++]);
        }
        if (log == nullptr || replayed_ >= cqe->requests())
            pop(*cqe);
    }
    return stored;
}

void HostCq::forget(WrLog& log)
{
    const Guard guard{lock()};
    log.clear();
    for (SlotCursor place = consumer_; place.count != producer().count; place = place.next(slots())) {
        if (logs_[place.index] == &log)
            logs_[place.index] = nullptr;
    }
    for (auto cqe = front(); cqe && logs_[consumer_.index] == nullptr; cqe = front())
        pop(*cqe);
}

}  // namespace softhca::irdma
