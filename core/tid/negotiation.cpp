// SPDX-License-Identifier: GPL-2.0
// Offers and answers. A foreign peer's management layer answers "unsupported" or nothing, and both mean plain RC.
#include "core/tid/negotiation.h"

namespace softhca::tid {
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

Offer make_offer(const Endpoint& ep, u8 method, u64 nonce)
{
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
        .mtu = static_cast<u16>(ep.mtu()),
        .initiator_qpn = own ? ep.qpn : ep.attr.dest_qp_num,
        .target_qpn = own ? ep.attr.dest_qp_num : ep.qpn,
        .first_psn = (own ? ep.attr.sq_psn : ep.attr.rq_psn) & kLow24,
    };
}

bool same_connection(const Offer& a, const Offer& b)
{
    return a.initiator_qpn == b.initiator_qpn && a.target_qpn == b.target_qpn && a.first_psn == b.first_psn &&
           a.mtu == b.mtu;
}

bool send(Run& run, const Offer& offer)
{
    std::array<u8, kMadBytes> mad{};
    store_unaligned(mad.data(), offer);
    const Packet packet{.opcode = kMadOpcode, .qpn = kGsiQpn, .qkey = kGsiQkey, .source_qpn = kGsiQpn};
    return run.send(packet, {.bytes = mad}) == Sent::kYes;
}

}  // namespace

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
    if (state_ != State::kUnasked)
        return;
    state_ = State::kAsking;
    nonce_ = u64{env_random()} << 32 | env_random();
    again_.set(kAtOnce);
}

void Negotiation::revive(Instant now)
{
    if (state_ != State::kUnanswered || now - asked_at_ < kRest)
        return;
    state_ = State::kAsking;
    tries_ = kTries - 1;
    again_.set(now);
}

void Negotiation::receive(Run& run, const Packet& packet)
{
    if (packet.opcode != kMadOpcode || packet.payload.size() != kMadBytes || !run.ep.device.tid)
        return run.count(hca_rx_drop_unexpected);
    const auto offer = load_unaligned<Offer>(packet.payload.data());
    if (!is_ours(offer))
        run.count(hca_rx_drop_unexpected);
    else if (offer.method == kGet)
        on_offer(run, offer);
    else
        on_answer(run, offer);
}

// A connection takes one nonce for good, or the packets of an earlier one could be made current again.
void Negotiation::on_offer(Run& run, const Offer& offer)
{
    if (offer.initiator_qpn != run.ep.attr.dest_qp_num)
        return run.count(hca_rx_drop_wrong_peer);
    const u64 nonce = offer.nonce;
    answer_owed_ = nonce;
    accepts_ = peer_nonce_.value_or(nonce) == nonce && same_connection(offer, make_offer(run.ep, kGetResponse, nonce));
    if (!accepts_ || peer_nonce_)
        return;
    peer_nonce_ = nonce;
    peers_features_ = offer.features & kAllFeatures;
    // Our own offer may have come before the peer was ready for it.
    if (state_ == State::kAsking || state_ == State::kUnanswered) {
        state_ = State::kAsking;
        tries_ = 0;
        again_.set(run.now);
    }
}

void Negotiation::on_answer(Run& run, const Offer& answer)
{
    if ((state_ != State::kAsking && state_ != State::kUnanswered) || answer.nonce != nonce_)
        return;
    const bool agreed = answer.status == 0 && same_connection(answer, make_offer(run.ep, kGet, nonce_));
    state_ = agreed ? State::kAgreed : State::kRefused;
    own_features_ = agreed ? answer.features & kAllFeatures : 0;
    again_.clear();
    run.count(hca_tid_connections, agreed ? 1 : 0);
}

bool Negotiation::accepts_sack(u32 nonce)
{
    if ((state_ == State::kAsking || state_ == State::kUnanswered) && nonce == static_cast<u32>(nonce_))
        own_features_ = kSelectiveRepeat;
    return own_selective() == nonce;
}

void Negotiation::refuse(Run& run, const Packet& packet)
{
    run.count(hca_rx_drop_unexpected);
    if (run.ep.device.tid)
        refusal_owed_ = {.opcode = packet.opcode, .start = load_unaligned<selective::Start>(packet.payload.data())};
}

void Negotiation::end_own(Run& run)
{
    state_ = State::kRefused;
    own_features_ = 0;
    run.count(hca_extension_fallbacks);
}

void Negotiation::end_peers(Run& run)
{
    peers_features_ = 0;
    run.count(hca_extension_fallbacks);
}

void Negotiation::send_owed(Run& run)
{
    if (answer_owed_) {
        Offer answer = make_offer(run.ep, kGetResponse, *answer_owed_);
        answer.status = accepts_ && peers_features_ != 0 ? 0 : kInvalidField;
        answer.features = peers_features_;
        if (send(run, answer))
            answer_owed_.reset();
    }
    if (refusal_owed_) {
        (void)run.send(run.ep.packet_for_peer(kRefusal, {}), {.bytes = bytes_of(*refusal_owed_)});
        refusal_owed_.reset();
    }
    if (again_.expire(run.now))
        ask(run);
}

void Negotiation::ask(Run& run)
{
    if (tries_ == kTries) {
        state_ = State::kUnanswered;
        return;
    }
    send(run, make_offer(run.ep, kGet, nonce_));
    asked_at_ = run.now;
    again_.set(run.now + (kFirstWait << 2 * tries_++));
}

const char* Negotiation::describe() const
{
    constexpr std::array kNames = {"unasked", "asking", "unanswered", "refused", "agreed"};
    return kNames[static_cast<u8>(state_)];
}

}  // namespace softhca::tid
