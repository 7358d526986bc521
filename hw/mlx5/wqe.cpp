// SPDX-License-Identifier: GPL-2.0
// A send WQE is a Control, what its type of QP needs, what its opcode needs, and then its data.
#include "hw/mlx5/wqe.h"

namespace softhca::mlx5 {
namespace {

constexpr u8 kUnknown = 0xff;
constexpr std::pair<abi::Opcode, u8> kOperations[] = {
    {abi::kSend, HCA_SEND},
    {abi::kWrite, HCA_WRITE},
    {abi::kRead, HCA_READ},
    {abi::kSendImmediate, HCA_SEND_IMM},
    {abi::kWriteImmediate, HCA_WRITE_IMM},
    {abi::kSendInvalidate, HCA_SEND_INV},
    {abi::kCompareSwap, HCA_COMPARE_SWAP},
    {abi::kFetchAdd, HCA_FETCH_ADD},
    {abi::kUmr, HCA_BIND},
    {abi::kNop, HCA_NOP},
};

constexpr Flag kSendFlags[] = {
    {HCA_SIGNALLED, abi::kSignalled}, {HCA_SOLICITED, abi::kSolicited}, {HCA_FENCE, abi::kFence}};
constexpr Flag kRights[] = {{HCA_REMOTE_READ, abi::kRemoteRead},
                            {HCA_REMOTE_WRITE, abi::kRemoteWrite},
                            {HCA_REMOTE_ATOMIC, abi::kRemoteAtomic}};

// A UMR that frees a key is a local invalidation if it has kMustBelongToQp. Without, it unbinds a type 1 window.
bool decode_umr(u32 key, Segments& segments, hca_work& work)
{
    abi::UmrControl control;
    abi::KeyContext context;
    if (!segments.read(control) || !segments.read(context))
        return false;
    const bool frees = (context.state & abi::kFree) != 0;
    if (frees && (control.flags & abi::kMustBelongToQp) != 0) {
        work.operation = HCA_LOCAL_INV;
        work.invalidate_key = key;
        return true;
    }
    work.rkey = (key & ~0xffU) | (context.qpn_and_tag & 0xff);
    work.bind = {.type = context.qpn_and_tag >> 8 == abi::kNoQp ? u8{1} : u8{2}};
    if (frees)
        return true;

    abi::Data range;
    if (!segments.read(range) || (context.start != 0 && context.start != range.address))
        return false;
    work.remote_address = range.address;
    work.bind.length = context.length;
    work.bind.region_key = range.key;
    work.bind.access = to_verbs(kRights, context.access) | (context.start != range.address ? HCA_ZERO_BASED : 0);
    return true;
}

// A datagram's MAC address is ignored: the route to its GID decides that.
bool decode_transport(Segments& segments, hca_qp_type type, hca_work& work, RingAddress* address)
{
    if (type == HCA_QP_XRC_INITIATOR) {
        abi::Xrc xrc;
        const bool whole = segments.read(xrc);
        work.srq = whole ? u32{xrc.srq} : 0;
        return whole;
    }
    if (type != HCA_QP_UD)
        return true;
    abi::Destination to;
    abi::Route route;
    if (!segments.read(to) || (to.qpn & abi::kHasWholeAddress) == 0 || !segments.read(route))
        return false;
    work.datagram = {kAddressInRing, to.qpn & abi::kCountMask, to.qkey};
    *address = {.destination = route.gid,
                .flow_label = route.gid_index_and_flow_label & 0xf'ffff,
                .gid_index = static_cast<u8>(route.gid_index_and_flow_label >> 20),
                .hop_limit = route.hop_limit,
                .traffic_class = route.traffic_class};
    return true;
}

bool decode_operands(Segments& segments, hca_work& work)
{
    if (kSends.has(work.operation))
        return true;
    abi::Remote remote;
    if (!segments.read(remote))
        return false;
    work.remote_address = remote.address;
    work.rkey = remote.key;
    if (!kAtomics.has(work.operation))
        return true;
    abi::Atomic atomic;
    if (!segments.read(atomic))
        return false;
    if (work.operation == HCA_FETCH_ADD)
        work.atomic = {.compare_add = atomic.swap_or_add};
    else
        work.atomic = {.compare_add = atomic.compare, .swap = atomic.swap_or_add};
    return true;
}

// Inline data may come first, and SGEs after it.
bool decode_data(Segments& segments, SendRequest& request, SendPayload payload)
{
    Be32 first = 0;
    if (segments.left() == 0 || !segments.read(first))
        return true;
    const bool starts_inline = (first & abi::kInline) != 0;
    const u32 bytes = starts_inline ? first & ~abi::kInline : 0;
    if (bytes > segments.left())
        return false;
    const u32 count =
        starts_inline ? (segments.left() - bytes) / abi::kUnitBytes : segments.left() / abi::kUnitBytes + 1;
    const size_t sge_bytes = count * sizeof(Sge);
    if (count > payload.sges.size() || (bytes != 0 && sge_bytes + bytes > payload.bytes.size()))
        return false;
    if (starts_inline &&
        !(segments.read(payload.bytes.data() + sge_bytes, bytes) && segments.skip(segments.left() % abi::kUnitBytes)))
        return false;

    for (u32 i = 0; i < count; ++i) {
        Be32 length = first, key;
        Be64 address;
        if (((i != 0 || starts_inline) && !segments.read(length)) || (length & abi::kInline) != 0 ||
            !segments.read(key) || !segments.read(address))
            return false;
        payload.sges[i] = {address, length, key};
    }
    request.sge_count = count;
    if (count != 0) {
        request.prefix = bytes;
    } else {
        request.length = bytes;
        request.work.flags |= HCA_INLINE;
    }
    return true;
}

}  // namespace

bool Segments::skip(u32 bytes)
{
    if (bytes > left_)
        return false;
    offset_ += bytes;
    left_ -= bytes;
    return true;
}

bool Segments::read(void* to, u32 bytes)
{
    if (bytes > left_)
        return false;
    const size_t at = offset_ & (ring_.size() - 1);
    const size_t before_end = min<size_t>(bytes, ring_.size() - at);
    ring_.read(at, to, before_end);
    ring_.read(0, static_cast<u8*>(to) + before_end, bytes - before_end);
    return skip(bytes);
}

bool decode_send(const abi::Control& control, Segments segments, hca_qp_type type, SendRequest& request,
                 SendPayload payload)
{
    hca_work& work = request.work;
    work.operation = look_up(kOperations, control.opcode, kUnknown);
    work.flags = to_verbs(kSendFlags, control.flags);
    if (work.operation == kUnknown || control.modifier != 0)
        return false;
    if (work.operation == HCA_NOP)
        return true;
    if (work.operation == HCA_BIND)
        return decode_umr(control.immediate, segments, work);
    if (work.operation == HCA_SEND_INV)
        work.invalidate_key = control.immediate;
    else
        work.immediate = reorder<std::endian::big, u32>(control.immediate);
    return decode_transport(segments, type, work, payload.address) && decode_operands(segments, work) &&
           decode_data(segments, request, payload);
}

void decode_receive(SharedView wqe, ReceiveRequest& request, std::span<Sge> sges)
{
    for (size_t at = 0; at != wqe.size() && request.sge_count != sges.size(); at += sizeof(abi::Data)) {
        const auto data = wqe.snapshot<abi::Data>(at);
        if (data.key == abi::kEndOfList)
            break;
        sges[request.sge_count++] = {data.address, data.length, data.key};
    }
}

}  // namespace softhca::mlx5
