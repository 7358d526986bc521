// SPDX-License-Identifier: GPL-2.0
// Pairs CQEs with the requests in their ledgers.
#include "hw/irdma/host_cq.h"

namespace softhca::irdma {

Result<Owned<CompletionQueue>> HostCq::create(CqSpec& spec)
{
    if (spec.entries == 0 || spec.entries >= abi::kMaxCqSlots / 2)
        return Errno::kInvalid;
    const u32 slots = slots_for(spec.entries);
    auto memory = SharedMemory::create(nullptr, slots * sizeof(Slot) + abi::kShadowBytes);
    TRY(memory.error());
    Array<Ledger*> ledgers;
    TRY(ledgers.allocate(slots));

    auto cq = make<HostCq>(spec, memory.take(), std::move(ledgers));
    if (!cq)
        return Errno::kNoMemory;
    return cq;
}

HostCq::HostCq(const CqSpec& spec, SharedMemory memory, Array<Ledger*> ledgers)
    : CompletionRing(spec, std::move(memory), slots_for(spec.entries)), ledgers_(std::move(ledgers)),
      vacancies_(spec.entries)
{
}

// The queue holds the entries that it promised and no more, however few of them are extended.
Published HostCq::publish(const Cqe& cqe, Ledger* ledger)
{
    if (vacancies_ == 0)
        return Published::kOverflow;
    --vacancies_;
    ledgers_[producer().index()] = ledger;
    return CompletionRing::publish(cqe, ledger);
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
        Ledger* ledger = ledgers_[consumer_.index()];
        if (ledger != nullptr) {
            const bool first = replayed_++ == 0;
            const bool may_skip = first && abi::cqe::kSendQueue.set_in(cqe->header());
            const Ledger::Entry request = may_skip ? ledger->take_through(cqe->wqe_index()) : ledger->take_oldest();
            out[stored] = {.wr_id = request.wr_id, .opcode = request.opcode};
            decode_completion(*cqe, ledger->datagrams(), first, out[stored++]);
        }
        if (ledger == nullptr || replayed_ >= cqe->requests())
            pop(*cqe);
    }
    return stored;
}

void HostCq::forget(Ledger& ledger)
{
    const Guard guard{lock()};
    ledger.clear();
    for (SlotCursor place = consumer_; place.count() != producer().count(); place = place.next(slots())) {
        if (ledgers_[place.index()] == &ledger)
            ledgers_[place.index()] = nullptr;
    }
    for (auto cqe = front(); cqe && ledgers_[consumer_.index()] == nullptr; cqe = front())
        pop(*cqe);
}

}  // namespace softhca::irdma
