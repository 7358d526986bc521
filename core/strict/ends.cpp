// SPDX-License-Identifier: GPL-2.0
// The table of ends. Its lock keeps a listing alive while another QP reads it.
#include "core/strict/ends.h"

namespace softhca::strict {

End End::of(u32 qpn, hca_qp_state state, const hca_qp_attr& attr)
{
    return {.source = load_unaligned<Gid>(attr.av.source),
            .destination = load_unaligned<Gid>(attr.av.destination),
            .qpn = qpn,
            .dest_qp_num = attr.dest_qp_num,
            .rq_psn = attr.rq_psn,
            .sq_psn = attr.sq_psn,
            .access = attr.access,
            .path_mtu = static_cast<u16>(attr.path_mtu),
            .state = static_cast<u8>(state),
            .rnr_retry = attr.rnr_retry,
            .max_rd_atomic = attr.max_rd_atomic,
            .max_dest_rd_atomic = attr.max_dest_rd_atomic};
}

Errno Ends::add(Listing& listing)
{
    const u32 qpn = listing.end_.qpn;
    TRY(listings_.prepare(qpn, Sleep::kAllowed));
    const Guard guard{lock_};
    listings_.store(qpn, &listing);
    listing.listed_ = true;
    highest_.store(max(highest(), qpn), std::memory_order_relaxed);
    return Errno::kOk;
}

void Ends::update(Listing& listing, const End& end)
{
    const Guard guard{lock_};
    listing.end_ = end;
    if (!end.is_connected())
        listing.announced_ = 0;
}

void Ends::remove(Listing& listing)
{
    const Guard guard{lock_};
    if (std::exchange(listing.listed_, false))
        listings_.store(listing.end_.qpn, nullptr);
}

std::optional<End> Ends::find(u32 qpn)
{
    const Guard guard{lock_};
    const Listing* listing = listing_of(qpn);
    return listing != nullptr ? std::optional{listing->end_} : std::nullopt;
}

// Thousands of QPs can fail at once, so the search is a short one.
std::optional<End> Ends::find_aiming_at(const End& end)
{
    constexpr u32 kMostSearched = 1024;
    const Guard guard{lock_};
    for (u32 age = 0; age < min(highest(), kMostSearched); ++age) {
        const Listing* listing = listing_of(highest() - age);
        if (listing != nullptr && listing->end_.aims_at(end))
            return listing->end_;
    }
    return {};
}

void Ends::announce(const End& from, u64 messages)
{
    const Guard guard{lock_};
    Listing* listing = listing_of(from.dest_qp_num);
    if (listing == nullptr || !listing->end_.aims_at(from) || listing->end_.rq_psn != from.sq_psn)
        return;
    listing->announced_.store(messages, std::memory_order_release);
    env_qp_wake(listing->owner_);
}

}  // namespace softhca::strict
