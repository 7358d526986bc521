// SPDX-License-Identifier: GPL-2.0
// Offers and answers. A foreign peer's management layer answers "unsupported" or nothing, and both mean plain RC.
#include "core/roce/features/negotiation.h"

namespace softhca::roce {
namespace {

using namespace negotiation;

constexpr u8 kTries = 3;
constexpr Nanoseconds kFirstWait = 20 * kMillisecond;
constexpr Nanoseconds kRest = 1000 * kMillisecond;
constexpr u8 kMadOpcode = kDatagram | kSendOnly;

bool is_ours(const Offer& offer)
{
    return offer.management_class == kVendorClass && offer.attribute == kOfferAttribute && offer.oui == kOui &&
           offer.magic == kMagic && (offer.method == kGet || offer.method == kGetResponse);
}

bool same_connection(const Offer& a, const Offer& b)
{
    return a.initiator_qpn == b.initiator_qpn && a.target_qpn == b.target_qpn && a.first_psn == b.first_psn &&
           a.mtu == b.mtu;
}

}  // namespace

Offer Negotiation::make_offer(u8 method, u64 nonce) const
{
    const hca_qp_attr& attr = qp_.attr();
    const bool own = method == kGet;
    return {
        .base_version = kMadVersion,
        .management_class = kVendorClass,
        .class_version = kMadVersion,
        .method = method,
        .nonce = nonce,
        .attribute = kOfferAttribute,
        .oui = kOui,
        .magic = kMagic,
        .features = kAllFeatures,
        .mtu = static_cast<u16>(attr.path_mtu),
        .initiator_qpn = own ? qp_.number() : attr.dest_qp_num,
        .target_qpn = own ? attr.dest_qp_num : qp_.number(),
        .first_psn = (own ? attr.sq_psn : attr.rq_psn) & kLow24,
    };
}

bool Negotiation::send(const Offer& offer)
{
    std::array<u8, kMadBytes> mad{};
    store_unaligned(mad.data(), offer);
    const Packet packet{.opcode = kMadOpcode, .qpn = kGsiQpn, .qkey = kGsiQkey, .source_qpn = kGsiQpn};
    return connection_.send(packet, {.bytes = mad}) == Sent::kYes;
}

u32 Negotiation::steer(ArrivalBytes& arrival, u32 offset, u32 bytes)
{
    constexpr u32 kHeaderBytes = kOpcodes[kMadOpcode].header_bytes;
    if (bytes != kHeaderBytes + kMadBytes + kIcrcBytes)
        return kGsiQpn;
    const auto offer = arrival.read<Offer>(offset + kHeaderBytes);
    const u32 qpn = offer.method == kGet ? offer.target_qpn : offer.initiator_qpn;
    return is_ours(offer) && qpn >= kFirstQpn && qpn < kQpnEnd ? qpn : kGsiQpn;
}

void Negotiation::begin()
{
    if (!enabled_ || state_ != State::kNotBegun)
        return;
    state_ = State::kAsking;
    nonce_ = u64{env_random()} << 32 | env_random();
    again_.set(kAtOnce);
}

void Negotiation::revive()
{
    if (state_ != State::kUnanswered || timers_.now() - asked_at_ < kRest)
        return;
    state_ = State::kAsking;
    tries_ = kTries - 1;
    again_.start(0);
}

void Negotiation::receive(const Packet& packet)
{
    if (packet.opcode != kMadOpcode || packet.payload.size() != kMadBytes || !enabled_)
        return monitor_.count(hca_rx_drop_unexpected);
    const auto offer = load_unaligned<Offer>(packet.payload.data());
    if (!is_ours(offer))
        monitor_.count(hca_rx_drop_unexpected);
    else if (offer.method == kGet)
        on_offer(offer);
    else
        on_answer(offer);
}

// A connection takes one nonce for good, or the packets of an earlier one could be made current again.
void Negotiation::on_offer(const Offer& offer)
{
    if (offer.initiator_qpn != qp_.attr().dest_qp_num)
        return monitor_.count(hca_rx_drop_wrong_peer);
    const u64 nonce = offer.nonce;
    answer_owed_ = nonce;
    accepts_ = peer_nonce_.value_or(nonce) == nonce && same_connection(offer, make_offer(kGetResponse, nonce));
    if (!accepts_ || peer_nonce_)
        return;
    peer_nonce_ = nonce;
    peers_features_ = offer.features & kAllFeatures;
    // Our own offer may have come before the peer was ready for it.
    if (state_ == State::kAsking || state_ == State::kUnanswered) {
        state_ = State::kAsking;
        tries_ = 0;
        again_.start(0);
    }
}

void Negotiation::on_answer(const Offer& answer)
{
    if ((state_ != State::kAsking && state_ != State::kUnanswered) || answer.nonce != nonce_)
        return;
    const bool agreed = answer.status == 0 && same_connection(answer, make_offer(kGet, nonce_));
    state_ = agreed ? State::kAgreed : State::kRefused;
    own_features_ = agreed ? answer.features & kAllFeatures : 0;
    again_.stop();
    monitor_.count(hca_tid_connections, agreed ? 1 : 0);
}

bool Negotiation::accepts_sack(u32 nonce)
{
    if ((state_ == State::kAsking || state_ == State::kUnanswered) && nonce == static_cast<u32>(nonce_))
        own_features_ = kSelectiveRepeat;
    return own_selective() == nonce;
}

void Negotiation::refuse(const Packet& packet)
{
    monitor_.count(hca_rx_drop_unexpected);
    if (enabled_)
        refusal_owed_ = {.opcode = packet.opcode, .start = load_unaligned<selective::Start>(packet.payload.data())};
}

void Negotiation::end_own()
{
    state_ = State::kRefused;
    own_features_ = 0;
    monitor_.count(hca_extension_fallbacks);
}

void Negotiation::end_peers()
{
    peers_features_ = 0;
    monitor_.count(hca_extension_fallbacks);
}

void Negotiation::send_owed()
{
    if (answer_owed_) {
        Offer answer = make_offer(kGetResponse, *answer_owed_);
        answer.status = accepts_ && peers_features_ != 0 ? 0 : kInvalidField;
        answer.features = peers_features_;
        if (send(answer))
            answer_owed_.reset();
    }
    if (refusal_owed_) {
        (void)connection_.send(connection_.packet(kRefusal, {}), {.bytes = bytes_of(*refusal_owed_)});
        refusal_owed_.reset();
    }
    if (again_.expire())
        ask();
}

void Negotiation::ask()
{
    if (tries_ == kTries) {
        state_ = State::kUnanswered;
        return;
    }
    send(make_offer(kGet, nonce_));
    asked_at_ = timers_.now();
    again_.start(kFirstWait << 2 * tries_++);
}

const char* Negotiation::describe() const
{
    constexpr std::array kNames = {"unasked", "asking", "unanswered", "refused", "agreed"};
    return enabled_ ? kNames[static_cast<u8>(state_)] : "off";
}

}  // namespace softhca::roce
