// SPDX-License-Identifier: GPL-2.0
// The window is granted a train at a time, first come first served. However many QPs share it, each then sends whole
// trains, and one that waits has nothing in the network that could time out.
#include "core/roce/path/peer.h"

#include "core/limits.h"

namespace softhca::roce {
namespace {

constexpr u32 kLargestQuantum = 64;

}  // namespace

Peer::Peer(PeerTable& table, const Key& key)
    : flows_(table.flows_of_peer_, table.flows_in_use_), table_(table), key_(key), swift_(max<u32>(key.mtu, kMinMtu))
{
}

u32 Peer::quantum() const
{
    return min(swift_.cwnd() / 4, kLargestQuantum);
}

Grant Peer::update(Share& share, Instant now, const Usage& usage)
{
    const Guard guard{lock_};
    if (!answered_.line.empty())
        swift_.note_limited(now);
    if (usage.rtt != 0) {
        swift_.sample(now, usage.rtt);
        answered_at_ = now;
        answered_up_to_ = max(answered_up_to_, now.earlier_by(usage.rtt));
    }
    if (usage.delivered != 0) {
        swift_.delivered(now, usage.delivered);
        answered_at_ = heard_at_ = now;
    }
    if (usage.answered && !share.answered_) [[unlikely]] {
        give_back(share);
        share.answered_ = true;
    }

    Account& account = account_of(share);
    account.used += usage.kept - std::exchange(share.packets_, usage.kept);
    if (usage.declines_grant) {
        share.leave();
        account.used -= std::exchange(share.granted_, 0);
    }
    if (usage.wanted != 0 && share.granted_ == 0)
        ask(share, usage.wanted);
    serve(share);

    const u32 packets = usage.wanted != 0 ? std::exchange(share.granted_, 0) : 0;
    share.packets_ += packets;
    return {packets,
            share.granted_ != 0,
            share.granted_ != 0 || share.waiting(),
            {swift_.cwnd(), swift_.rtt().smoothed(), swift_.rtt().base(), swift_.congested_until()}};
}

void Peer::ask(Share& share, u32 wanted)
{
    share.wanted_ = wanted;
    if (share.waiting())
        return;
    if (!share.answered_) {
        // If it has packets in flight, their answer will have it ask again.
        if (share.packets_ == 0 || spare() >= min(wanted, quantum()))
            unanswered_.line.join(share);
        return;
    }
    // A lone packet does not wait behind other QPs' streams, within limits that keep such packets from taking over.
    const bool may_overdraw = overdrafts_ < quantum() && answered_.used < swift_.cwnd() + quantum();
    if (wanted == 1 && share.packets_ == 0 && may_overdraw) {
        overdrafts_ += answered_.line.empty() ? 0 : 1;
        grant(share, 1);
    } else {
        answered_.line.join(share);
    }
}

void Peer::grant(Share& share, u32 packets)
{
    share.leave();
    share.granted_ = packets;
    account_of(share).used += packets;
}

// QPs that have never been answered get what the others leave. If that is too little, each gets the one packet that
// shows whether its peer is there, up to a second window of those.
void Peer::serve(const Share& asking)
{
    const auto serve_with = [&](Share& share, u32 packets) {
        grant(share, packets);
        if (&share != &asking)
            share.wake();
    };
    while (!answered_.line.empty()) {
        Share& share = answered_.line.first();
        const u32 packets = min(share.wanted_, quantum());
        if (answered_.used + packets > swift_.cwnd())
            break;
        serve_with(share, packets);
        overdrafts_ = 0;
    }
    while (!unanswered_.line.empty() && unanswered_.used < 2 * swift_.cwnd()) {
        Share& share = unanswered_.line.first();
        const u32 packets = min(share.wanted_, quantum());
        serve_with(share, packets <= spare() ? packets : 1);
    }
}

void Peer::give_back(Share& share)
{
    share.leave();
    account_of(share).used -= std::exchange(share.packets_, 0) + std::exchange(share.granted_, 0);
}

void Peer::release(Share& share)
{
    const Guard guard{lock_};
    give_back(share);
    serve(share);
}

// If other QPs have been answered meanwhile, the fault is this connection's and not the path's. Otherwise the peer may
// be dead. Each waiting QP then gets one packet, so that they all find out together and not one after another. Silence
// means congestion only once no QP that has been answered before is left to hear anything.
bool Peer::release_after_silence(Share& share, Instant now, Instant since)
{
    release(share);
    const Guard guard{lock_};
    if (heard_at_ > since)
        return false;
    for (Account* account : {&answered_, &unanswered_}) {
        while (!account->line.empty()) {
            Share& waiting = account->line.first();
            grant(waiting, 1);
            waiting.wake();
        }
    }
    if (!share.answered_ || answered_.used != 0)
        return false;
    heard_at_ = now;  // Those that fell silent with this QP need not do the same.
    return swift_.back_off(now, Congestion::kGoBackN);
}

bool Peer::is_behind(Instant sent_at, Instant recently)
{
    const Guard guard{lock_};
    return answered_at_ > recently && answered_up_to_ <= sent_at;
}

bool Peer::lost(Instant now, Losses losses)
{
    const Guard guard{lock_};
    return swift_.lost(now, losses);
}

bool Peer::back_off(Instant now, Congestion sign)
{
    const Guard guard{lock_};
    return swift_.back_off(now, sign);
}

bool Peer::charge_held(u32 bytes)
{
    const u32 own = held_bytes_ += bytes;
    const u32 all = table_.held_bytes_ += bytes;
    if (own + all <= kMostHeldBytes)
        return true;
    uncharge_held(bytes);
    return false;
}

void Peer::uncharge_held(u32 bytes)
{
    held_bytes_ -= bytes;
    table_.held_bytes_ -= bytes;
}

PeerRef::~PeerRef()
{
    if (peer_ != nullptr)
        peer_->table_.put(*peer_);
}

Peer** PeerTable::link_to(const Peer::Key& key)
{
    constexpr u64 kGoldenRatio = 0x9e37'79b9'7f4a'7c15;
    Peer** link = &chains_[(key.addresses.back() ^ key.addresses.back() >> 32) * kGoldenRatio >> 56];
    while (*link != nullptr && !((*link)->key_ == key))
        link = &(*link)->next_;
    return link;
}

Result<PeerRef> PeerTable::find(const hca_av& av, u32 mtu)
{
    const Peer::Key key{{load_unaligned<u64>(&av.source[0]), load_unaligned<u64>(&av.source[8]),
                         load_unaligned<u64>(&av.destination[0]), load_unaligned<u64>(&av.destination[8])},
                        av.network,
                        av.vrf,
                        static_cast<u16>(mtu),
                        av.traffic_class};
    Owned<Peer> fresh = TRY_GET(make<Peer>(*this, key));
    const Guard guard{lock_};
    Peer*& peer = *link_to(key);
    if (peer == nullptr)
        peer = fresh.release();
    ++peer->users_;
    return PeerRef{*peer};
}

void PeerTable::put(Peer& peer)
{
    Owned<Peer> unused;
    const Guard guard{lock_};
    if (--peer.users_ == 0)
        unused = Owned{std::exchange(*link_to(peer.key_), peer.next_)};
}

}  // namespace softhca::roce
