// SPDX-License-Identifier: GPL-2.0
// Each way in which two ends can disagree. A peer that has merely gone, or been moved to ERR, is none of them.
#include "core/strict/mismatch.h"

namespace softhca::strict {

void Mismatch::explain_silence() const
{
    Sanitizer* theirs = qp_.peers_sanitizer();
    if (check_link(qp_.sanitizer(), "its") || theirs == nullptr)
        return;
    const std::optional<End> named = theirs->ends.find(own_.dest_qp_num);
    if (!named || !named->aims_at(own_))
        return check_numbers(*theirs, named);
    if (named->rq_psn != own_.sq_psn) {
        report(kPsn, [&](TextWriter& text) {
            text << "This QP's sq_psn is " << own_.sq_psn << " (" << Hex{own_.sq_psn} << "), but the peer's rq_psn is "
                 << named->rq_psn << " (" << Hex{named->rq_psn} << "). Give each end the other's sq_psn as its rq_psn.";
        });
    } else if (!check_path_mtu(*named)) {
        check_link(*theirs, "the peer's");
    }
}

void Mismatch::explain_refusal() const
{
    const u8 operation = request_.peers_operation.value_or(HCA_SEND);
    if (check_access(operation))
        return;
    const std::optional<End> peer = qp_.peer();
    if (peer && check_path_mtu(*peer))
        return;
    const bool too_deep = own_.max_dest_rd_atomic == 0 || (peer && peer->max_rd_atomic > own_.max_dest_rd_atomic);
    if (!kAnsweredOperations.has(operation) || !too_deep)
        return;
    report(kDepth, [&](TextWriter& text) {
        text << "This QP's max_dest_rd_atomic is " << own_.max_dest_rd_atomic;
        if (peer)
            text << ", and the peer's max_rd_atomic is " << peer->max_rd_atomic;
        text << ". Raise it to the number of READs and atomics that the peer may have in flight.";
    });
}

bool Mismatch::check_link(const Sanitizer& device, const char* whose) const
{
    const u32 port_mtu = device.port_mtu.load(std::memory_order_relaxed);
    return own_.path_mtu > port_mtu && request_.send->length() > port_mtu && report(kLinkMtu, [&](TextWriter& text) {
               text << "This QP's path_mtu is " << own_.path_mtu << ", but " << whose << " port's active_mtu is "
                    << port_mtu << ". Use the smaller active_mtu of the two ports, or raise the link's MTU.";
           });
}

// The QP that we name, if there is one, does not aim at us.
void Mismatch::check_numbers(Sanitizer& theirs, const std::optional<End>& named) const
{
    constexpr const char* kAdvice = ". Give each end the other's qp_num as its dest_qp_num.";
    if (named && named->state == HCA_ERR)
        return;
    if (const std::optional<End> meant = theirs.ends.find_aiming_at(own_)) {
        report(kOwnQpn, [&](TextWriter& text) {
            text << "This QP's dest_qp_num is " << own_.dest_qp_num << ", but the QP that is connected to it is "
                 << meant->qpn << kAdvice;
        });
    } else if (own_.dest_qp_num > theirs.ends.highest()) {
        report(kOwnQpn, [&](TextWriter& text) {
            text << "This QP's dest_qp_num is " << own_.dest_qp_num << ", but the peer's device has had no QP above "
                 << theirs.ends.highest() << kAdvice;
        });
    } else if (named && named->state == HCA_INIT) {
        report(kInInit, [](TextWriter& text) {
            text << "This QP is in RTS, but the peer is still in INIT. Have the peer reach RTR before anything is "
                    "posted here.";
        });
    } else if (named && named->is_connected() && named->dest_qp_num != own_.qpn) {
        report(kPeersQpn, [&](TextWriter& text) {
            text << "This QP's number is " << own_.qpn << ", but the peer's dest_qp_num is " << named->dest_qp_num
                 << kAdvice;
        });
    } else if (named && named->is_connected()) {
        report(kPeersGid, [](TextWriter& text) {
            text << "The peer's dgid is not this QP's source GID. Give each end the GID at the other's sgid_index.";
        });
    }
}

bool Mismatch::check_access(u8 operation) const
{
    const auto [right, name] = kReads.has(operation)     ? std::pair{HCA_REMOTE_READ, "READ"}
                               : kAtomics.has(operation) ? std::pair{HCA_REMOTE_ATOMIC, "ATOMIC"}
                                                         : std::pair{HCA_REMOTE_WRITE, "WRITE"};
    const bool needs_right = (kReads | kAtomics | kWrites | Operations{HCA_ATOMIC_WRITE}).has(operation);
    return needs_right && (own_.access & right) == 0 && report(kAccess, [this, wanted = name](TextWriter& text) {
               text << "The peer's request needs IBV_ACCESS_REMOTE_" << wanted << ", but this QP's qp_access_flags are "
                    << Hex{own_.access} << ". Add the flag when moving it to INIT.";
           });
}

bool Mismatch::check_path_mtu(const End& peer) const
{
    return own_.path_mtu != peer.path_mtu && report(kPathMtu, [&](TextWriter& text) {
               text << "This QP's path_mtu is " << own_.path_mtu << ", but the peer's is " << peer.path_mtu
                    << ". Give both ends the same.";
           });
}

// With a depth of zero the peer refuses the first, and explains that itself.
bool Mismatch::check_depth(const End& peer, u32 in_flight) const
{
    return peer.max_dest_rd_atomic != 0 && in_flight > peer.max_dest_rd_atomic && report(kDepth, [&](TextWriter& text) {
               text << in_flight << " READs and atomics are in flight, as this QP's max_rd_atomic of "
                    << own_.max_rd_atomic << " allows, but the peer's max_dest_rd_atomic is " << peer.max_dest_rd_atomic
                    << ". Set max_rd_atomic no higher than that.";
           });
}

}  // namespace softhca::strict
