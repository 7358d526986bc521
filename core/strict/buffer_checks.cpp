// SPDX-License-Identifier: GPL-2.0
// The mistakes in a request's memory: buffer-changed, unfenced and stale-registration.
#include "core/strict/request_checker.h"

namespace softhca::strict {

void RequestChecker::note_buffer(u64 index)
{
    const SendEntry& entry = qp_.sends[index];
    if (entry.is(kSends | kWrites) && !entry.sges().empty() && !depends_on_read(index))
        note_of(index).sum = sum(entry);
}

// Whether an unfinished READ or atomic will fill some of the request's buffer. Requests start in order, so a fence on
// one that lies between the two serves as well as its own.
bool RequestChecker::depends_on_read(u64 index)
{
    const SendEntry& entry = qp_.sends[index];
    bool fenced = false;
    for (u64 later = index, left = progress_.reads; left != 0 && later != qp_.sends.head(); --later) {
        fenced |= (qp_.sends[later].work().flags & HCA_FENCE) != 0;
        const SendEntry& earlier = qp_.sends[later - 1];
        left -= note_of(later - 1).is_read ? 1 : 0;
        if (!earlier.is(kReads | kAtomics) || earlier.done())
            continue;
        work_ += sizeof(Sge) * entry.sges().size() * earlier.sges().size();
        const std::optional<u64> address = buffers_.overlap(entry.sges(), earlier.sges());
        if (!address)
            continue;
        note_of(index).sum_at_start = fenced;
        if (!fenced) {
            witness_.report({Kind::kUnfenced, 0, {.send = &entry}}, [&](TextWriter& text) {
                text << "It sends from " << Hex{*address} << ", which an earlier "
                     << (earlier.is(kReads) ? "READ" : "atomic")
                     << " of this QP has yet to fill. Post it with IBV_SEND_FENCE, or wait for that completion.";
            });
        }
        return true;
    }
    return false;
}

std::optional<u64> RequestChecker::sum(const SendEntry& entry)
{
    if (!witness_.sanitizer().findings.wants(Kind::kBufferChanged))
        return {};
    work_ += min(entry.length(), Buffers::kMostSummed);
    return buffers_.sum(entry.sges());
}

void RequestChecker::check_unchanged(const SendEntry& entry, const Note& note)
{
    if (!note.sum || sum(entry).value_or(*note.sum) == *note.sum)
        return;
    witness_.report({Kind::kBufferChanged, entry.work().operation, {.send = &entry}}, [&](TextWriter& text) {
        text << "The buffer at " << Hex{entry.sges()[0].address}
             << " changed between the post and its completion. Wait for "
             << (is_signalled(entry) ? "the" : "a later request's") << " completion before reusing it, or send inline.";
    });
}

void RequestChecker::check_pages(const Buffers& buffers, std::span<const Sge> sges, const Culprit& request) const
{
    if (const Sge* stale = buffers.find_stale(sges))
        report_stale(*stale, request);
}

void RequestChecker::exposed(const Region& region, const Sge& range, u32 rights)
{
    if (!is_stale(region, range))
        return;
    const u8 operation = rights == HCA_REMOTE_WRITE ? HCA_WRITE : rights == HCA_REMOTE_READ ? HCA_READ : HCA_FLUSH;
    report_stale(range, rights == HCA_REMOTE_ATOMIC ? Culprit{} : Culprit{.peers_operation = operation});
}

void RequestChecker::report_stale(const Sge& range, const Culprit& request) const
{
    const bool is_own = request.send != nullptr || request.receive;
    witness_.report({Kind::kStaleRegistration, is_own ? 0U : 1U, request}, [&](TextWriter& text) {
        text << (is_own ? "It" : "The peer") << " uses " << range.length << " bytes at " << Hex{range.address}
             << " with key " << Hex{range.key}
             << ", but that memory was freed or mapped anew after it was registered, so the device has the old pages. "
                "Deregister memory before freeing it.";
    });
}

}  // namespace softhca::strict
