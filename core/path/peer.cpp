// SPDX-License-Identifier: GPL-2.0
// The window is lent out a train at a time, first come first served. However many QPs share it, each then sends whole
// trains, and one that waits has nothing in the network that could time out.
#include "core/path/peer.h"

#include "core/limits.h"

namespace softhca {
namespace {

constexpr u32 kLargestQuantum = 64;

}  // namespace

Peer::Peer(PeerTable& table, const Key& key)
    : flows(table.flows_of_peer_, table.flows_in_use_), table_(table), key_(key), cwnd_(max<u32>(key.mtu, kMinMtu))
{
}

u32 Peer::quantum() const
{
    return min(cwnd_.packets() / 4, kLargestQuantum);
}

Terms Peer::trade(Loan& loan, Instant now, const Trade& trade)
{
    const Guard guard{lock_};
    if (!answered_.line.empty())
        cwnd_.filled(now);
    if (trade.rtt != 0) {
        cwnd_.sample(now, trade.rtt);
        answered_at_ = now;
        answered_up_to_ = max(answered_up_to_, now.earlier_by(trade.rtt));
    }
    if (trade.delivered != 0) {
        cwnd_.delivered(now, trade.delivered);
        heard_at_ = now;
    }
    if (trade.answered && !loan.answered) [[unlikely]] {
        end_loan(loan);
        loan.answered = true;
    }

    Account& account = account_of(loan);
    account.lent += trade.kept - std::exchange(loan.packets, trade.kept);
    if (trade.waives_grant) {
        loan.leave();
        account.lent -= std::exchange(loan.granted, 0);
    }
    if (trade.wanted != 0 && loan.granted == 0)
        ask(loan, trade.wanted);
    serve(loan);

    const u32 lent = trade.wanted != 0 ? std::exchange(loan.granted, 0) : 0;
    loan.packets += lent;
    return {lent, loan.granted != 0, loan.granted != 0 || loan.waiting(), cwnd_.congested_until(), cwnd_.packets()};
}

void Peer::ask(Loan& loan, u32 wanted)
{
    loan.wanted = wanted;
    if (loan.waiting())
        return;
    if (!loan.answered) {
        // If it has packets in flight, their answer will have it ask again.
        if (loan.packets == 0 || spare() >= min(wanted, quantum()))
            unanswered_.line.join(loan);
        return;
    }
    // A lone packet does not wait behind other QPs' streams, within limits that keep such packets from taking over.
    const bool may_overdraw = overdrafts_ < quantum() && answered_.lent < cwnd_.packets() + quantum();
    if (wanted == 1 && loan.packets == 0 && may_overdraw) {
        overdrafts_ += answered_.line.empty() ? 0 : 1;
        grant(loan, 1);
    } else {
        answered_.line.join(loan);
    }
}

void Peer::grant(Loan& loan, u32 packets)
{
    loan.leave();
    loan.granted = packets;
    account_of(loan).lent += packets;
}

// QPs that have never been answered get what the others leave. If that is too little, each gets the one packet that
// shows whether its peer is there, up to a second window of those.
void Peer::serve(const Loan& trading)
{
    const auto lend = [&](Loan& loan, u32 packets) {
        grant(loan, packets);
        if (&loan != &trading)
            loan.wake();
    };
    while (!answered_.line.empty()) {
        Loan& loan = answered_.line.first();
        const u32 packets = min(loan.wanted, quantum());
        if (answered_.lent + packets > cwnd_.packets())
            break;
        lend(loan, packets);
        overdrafts_ = 0;
    }
    while (!unanswered_.line.empty() && unanswered_.lent < 2 * cwnd_.packets()) {
        Loan& loan = unanswered_.line.first();
        const u32 packets = min(loan.wanted, quantum());
        lend(loan, packets <= spare() ? packets : 1);
    }
}

void Peer::end_loan(Loan& loan)
{
    loan.leave();
    account_of(loan).lent -= std::exchange(loan.packets, 0) + std::exchange(loan.granted, 0);
}

void Peer::withdraw(Loan& loan)
{
    const Guard guard{lock_};
    end_loan(loan);
    serve(loan);
}

// If other QPs have been answered meanwhile, the fault is this connection's and not the path's. Otherwise the peer may
// be dead. Each waiting QP then gets one packet, so that they all find out together and not one after another. Silence
// means congestion only once no QP that has been answered before is left to hear anything.
bool Peer::write_off(Loan& loan, Instant now, Instant since)
{
    withdraw(loan);
    const Guard guard{lock_};
    if (heard_at_ > since)
        return false;
    for (Account* account : {&answered_, &unanswered_}) {
        while (!account->line.empty()) {
            Loan& waiting = account->line.first();
            grant(waiting, 1);
            waiting.wake();
        }
    }
    if (!loan.answered || answered_.lent != 0)
        return false;
    heard_at_ = now;  // Those that fell silent with this QP need not do the same.
    return cwnd_.back_off(now, Congestion::kGoBackN);
}

bool Peer::is_behind(Instant sent_at, Instant recently)
{
    const Guard guard{lock_};
    return answered_at_ > recently && answered_up_to_ <= sent_at;
}

bool Peer::lost(Instant now, Losses losses)
{
    const Guard guard{lock_};
    return cwnd_.lost(now, losses);
}

bool Peer::back_off(Instant now, Congestion sign)
{
    const Guard guard{lock_};
    return cwnd_.back_off(now, sign);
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

}  // namespace softhca
