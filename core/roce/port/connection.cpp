// SPDX-License-Identifier: GPL-2.0
// The packets of SENDs and WRITEs, and ECN's notification point and reaction point.
#include "core/roce/port/connection.h"

namespace softhca::roce {
namespace {

constexpr Nanoseconds kLeastCnpInterval = 50 * kMicrosecond;
constexpr std::array<u8, 16> kCnpReservedBytes{};

}  // namespace

void Connection::modified()
{
    const hca_qp_attr& attr = qp_.attr();
    av_ = ecn_capable(attr.av);
    mtu_ = attr.path_mtu;
    peer_qpn_ = attr.dest_qp_num;
    source_port_ = source_port_for(attr.av.flow_label, qp_.number(), peer_qpn_);
}

void Connection::begin_transmitting()
{
    aim(av_, source_port_);
    if (!cnp_owed_) [[likely]]
        return;
    cnp_owed_ = false;
    next_cnp_at_ = timers_.now() + kLeastCnpInterval;
    if (send(packet(kCongestionNotice, {}), {.bytes = kCnpReservedBytes}) == Sent::kYes)
        monitor_.count(hca_np_cnp_sent);
}

// Our own window decides how many READ responses come, so a mark on one slows us as well as their sender.
void Connection::note_mark(const Packet& packet)
{
    const Role role = packet.info().role;
    if (packet.payload.empty() || role == Role::kCongestion || role == Role::kSelective)
        return;
    cnp_owed_ |= timers_.now() >= next_cnp_at_;
    if (role == Role::kResponse && path_ != nullptr)
        path_->back_off(Congestion::kMarked);
}

// A CNP does not say whether requests or responses were marked.
void Connection::receive_cnp()
{
    const bool paced = pacer_.slow_down();
    const bool windowed = path_ != nullptr && path_->in_use();
    if (windowed)
        path_->back_off(Congestion::kMarked);
    monitor_.count(paced || windowed ? hca_rp_cnp_handled : hca_rp_cnp_ignored);
}

bool Connection::send_part(SendEntry& entry, Psn psn, AckRequest ack_request)
{
    const hca_work& work = entry.work();
    const SendEntry::Extent& extent = entry.extent();
    const auto index = static_cast<u32>(psn - Psn{extent.first});
    const u32 offset = index * mtu_;
    const u32 bytes = min(entry.length() - offset, mtu_);
    const bool last = index + 1 == extent.count;

    Packet part = packet(service_ | data_opcode(work.operation, position_of(index, extent.count)), psn);
    part.ack_request = ack_request == AckRequest::kYes;
    part.solicited = last && (work.flags & HCA_SOLICITED) != 0 && work.operation != HCA_WRITE;
    part.remote = {work.remote_address, entry.length(), work.rkey};
    part.immediate = work.immediate;
    part.invalidate_key = work.invalidate_key;
    part.srq = work.srq;
    part.padded = extent.padded && bytes == mtu_;

    // A bad SGE anywhere keeps the whole message off the wire.
    const bool readable = index != 0 || last || memory_.check(sends_.buffer_of(entry));
    // The packet before a wait for a page asks for an ACK, or the wait would end in a timeout.
    if (memory_.uses_paging() && readable && !last && service_ == kReliable) [[unlikely]] {
        const Payload with_next = sends_.payload_of(entry, offset, min(entry.length() - offset, 2 * mtu_));
        part.ack_request |= memory_.lacks_page(with_next.buffer, with_next.offset, with_next.length);
    }
    const Sent sent = readable ? send_data(part, sends_.payload_of(entry, offset, bytes)) : Sent::kUnreadable;
    if (sent == Sent::kUnreadable)
        entry.fail(HCA_LOCAL_PROTECTION_ERROR);
    return sent == Sent::kYes;
}

}  // namespace softhca::roce
