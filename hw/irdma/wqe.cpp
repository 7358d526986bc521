// SPDX-License-Identifier: GPL-2.0
// The two directions of the WQE codec, side by side and driven by the same tables.
#include "hw/irdma/wqe.h"

namespace softhca::irdma {
namespace {

namespace field = abi::wqe;

struct Meaning {
    abi::Opcode opcode;
    hca_operation operation;
    u8 flags = 0;
};

// A plain form comes before its solicited one.
constexpr Meaning kMeanings[] = {
    {abi::kSend, HCA_SEND},
    {abi::kWrite, HCA_WRITE},
    {abi::kRead, HCA_READ},
    {abi::kSend, HCA_SEND_IMM},
    {abi::kWrite, HCA_WRITE_IMM},
    {abi::kSendInvalidate, HCA_SEND_INV},
    {abi::kSendSolicited, HCA_SEND, HCA_SOLICITED},
    {abi::kSendSolicited, HCA_SEND_IMM, HCA_SOLICITED},
    {abi::kSendSolicitedInvalidate, HCA_SEND_INV, HCA_SOLICITED},
    {abi::kWriteSolicited, HCA_WRITE, HCA_SOLICITED},
    {abi::kWriteSolicited, HCA_WRITE_IMM, HCA_SOLICITED},
    {abi::kFastRegister, HCA_FAST_REG},
    {abi::kLocalInvalidate, HCA_LOCAL_INV},
    {abi::kReadInvalidate, HCA_READ_INV},
    {abi::kBind, HCA_BIND},
};

constexpr Operations kWithImmediate{HCA_SEND_IMM, HCA_WRITE_IMM};

constexpr Flag kRights[] = {
    {HCA_LOCAL_WRITE, abi::kLocalWrite},
    {HCA_REMOTE_READ, abi::kRemoteRead},
    {HCA_REMOTE_WRITE, abi::kRemoteWrite},
    {HCA_MAY_BIND, abi::kMayBind},
};

// These put other fields where a transfer has its flags and counts.
constexpr bool is_local(u64 opcode)
{
    return opcode == abi::kBind || opcode == abi::kFastRegister || opcode == abi::kLocalInvalidate;
}

constexpr size_t fragment_word(u32 fragment)
{
    return fragment == 0 ? 0 : abi::kQuantumWords + 2 * (fragment - 1);
}

// Where in a WQE byte `done` of the inline data goes, and how many more follow it there.
constexpr std::pair<size_t, size_t> inline_run(size_t done)
{
    if (done < abi::kFirstInlineBytes)
        return {abi::kFirstInlineOffset + done, abi::kFirstInlineBytes - done};
    const size_t further = done - abi::kFirstInlineBytes;
    const size_t within = further % abi::kFurtherInlineBytes;
    return {(1 + further / abi::kFurtherInlineBytes) * abi::kQuantumBytes + within, abi::kFurtherInlineBytes - within};
}

// Verbs keep an immediate in wire order, and a WQE keeps its value. The conversion is its own inverse.
constexpr u32 swap_immediate(u32 immediate)
{
    return reorder<std::endian::big>(immediate);
}

// ---- Decoding ----

const Meaning* meaning_of(u64 header)
{
    const u64 opcode = field::kOpcode.of(header);
    const bool immediate = !is_local(opcode) && field::kHasImmediate.set_in(header);
    for (const Meaning& meaning : kMeanings) {
        if (meaning.opcode == opcode && kWithImmediate.has(meaning.operation) == immediate)
            return &meaning;
    }
    return nullptr;
}

// Padding cannot be told from an empty SGE, so both are left out.
bool decode_fragments(const Wqe& wqe, u32 first, std::span<Sge> sges, u8& count)
{
    const u32 last = field::kMoreFragments.of(wqe[abi::kHeaderWord]);
    for (u32 fragment = first; fragment <= last; ++fragment) {
        const size_t word = fragment_word(fragment);
        const u32 length = abi::fragment::kLength.of(wqe[word + 1]);
        if (length == 0)
            continue;
        if (count == sges.size())
            return false;
        sges[count++] = {wqe[word], length, static_cast<u32>(abi::fragment::kKey.of(wqe[word + 1]))};
    }
    return true;
}

bool decode_inline(const Wqe& wqe, SendRequest& request, std::span<u8> bytes)
{
    const size_t length = field::kInlineBytes.of(wqe[abi::kHeaderWord]);
    if (length > bytes.size() || !kMayBeInline.has(request.work.operation))
        return false;
    for (size_t done = 0; done < length;) {
        const auto [offset, room] = inline_run(done);
        const size_t step = min(room, length - done);
        copy_bytes(&bytes[done], reinterpret_cast<const u8*>(wqe.data()) + offset, step);
        done += step;
    }
    request.work.flags |= HCA_INLINE;
    request.length = length;
    return true;
}

bool decode_local(const Wqe& wqe, hca_work& work)
{
    const u64 header = wqe[abi::kHeaderWord];
    if (field::kLocalFence.set_in(header))
        work.flags |= HCA_FENCE;
    if (work.operation == HCA_LOCAL_INV) {
        work.invalidate_key = abi::fragment::kKey.of(wqe[1]);
        return true;
    }

    const u32 access =
        to_verbs(kRights, field::kRights.of(header)) | (field::kVirtualAddressing.set_in(header) ? 0 : HCA_ZERO_BASED);
    work.remote_address = wqe[0];
    if (work.operation == HCA_BIND) {
        work.rkey = abi::kWindowKey.of(wqe[1]);
        work.bind.region_key = abi::kParentKey.of(wqe[1]);
        work.bind.length = wqe[abi::kTargetWord];
        work.bind.access = access;
        work.bind.type = field::kWindowType1.set_in(header) ? 1 : 2;
        return true;
    }

    const u64 page_size = field::kPageSize.of(header);
    if (page_size >= std::size(abi::kPageShifts))
        return false;
    work.rkey = field::kKey.of(header);
    work.fast_reg.length = abi::kRegionLength.of(wqe[abi::kTargetWord]);
    work.fast_reg.access = access;
    work.fast_reg.page_shift = abi::kPageShifts[page_size];
    return true;
}

void decode_operands(const Wqe& wqe, Dialect dialect, hca_work& work)
{
    const u64 header = wqe[abi::kHeaderWord];
    const u64 target = wqe[abi::kTargetWord];
    if (!kSends.has(work.operation)) {
        work.remote_address = target;
        work.rkey = field::kKey.of(header);
    } else if (dialect.datagrams) {
        work.datagram.ah = field::kAddressHandle.of(header);
        work.datagram.qpn = abi::kDestinationQpn.of(target);
        work.datagram.qkey = abi::kDestinationQkey.of(target);
    }

    if (kWithImmediate.has(work.operation))
        work.immediate = swap_immediate(wqe[0]);
    else if (work.operation == HCA_SEND_INV)
        work.invalidate_key = field::kKey.of(header);
}

// ---- Encoding. These return the fields that they add to the header ----

Result<u64> encode_fragments(std::span<const Sge> sges, u32 first, Wqe& wqe)
{
    if (sges.size() > abi::kMaxFragments)
        return Errno::kInvalid;
    u32 fragment = first;
    for (const Sge& sge : sges) {
        if (sge.length > abi::fragment::kLength.largest())
            return Errno::kInvalid;
        const size_t word = fragment_word(fragment++);
        wqe[word] = sge.address;
        wqe[word + 1] = abi::fragment::kLength(sge.length) | abi::fragment::kKey(sge.key);
    }
    return field::kMoreFragments((fragment | 1) - 1);
}

Result<u64> encode_inline(std::span<const Sge> sges, Wqe& wqe)
{
    if (total_length(sges) > abi::kMaxInline)
        return Errno::kInvalid;
    size_t done = 0;
    for (const Sge& sge : sges) {
        for (size_t taken = 0; taken < sge.length;) {
            const auto [offset, room] = inline_run(done);
            const size_t step = min(room, sge.length - taken);
            copy_bytes(reinterpret_cast<u8*>(wqe.data()) + offset, reinterpret_cast<const u8*>(sge.address) + taken,
                       step);
            taken += step;
            done += step;
        }
    }
    return field::kIsInline(1) | field::kInlineBytes(done);
}

// A fast registration's page list stays with the region, so the word that would hold its address is left empty.
Result<u64> encode_local(const hca_work& work, Wqe& wqe)
{
    if (work.operation != HCA_FAST_REG) {
        wqe[1] = abi::fragment::kKey(work.invalidate_key);
        return field::kLocalFence((work.flags & HCA_FENCE) != 0);
    }
    size_t page_size = 0;
    while (page_size < std::size(abi::kPageShifts) && abi::kPageShifts[page_size] != work.fast_reg.page_shift)
        ++page_size;
    if (page_size == std::size(abi::kPageShifts) || work.fast_reg.length > abi::kRegionLength.largest())
        return Errno::kInvalid;
    wqe[0] = work.remote_address;
    wqe[abi::kTargetWord] = work.fast_reg.length;
    return field::kKey(work.rkey) | field::kPageSize(page_size) |
           field::kVirtualAddressing((work.fast_reg.access & HCA_ZERO_BASED) == 0) |
           field::kRights(from_verbs(kRights, work.fast_reg.access) | abi::kLocalRead) | field::kLocalFence(1);
}

u64 encode_operands(const hca_work& work, Dialect dialect, Wqe& wqe)
{
    u64 fields = 0;
    if (kWithImmediate.has(work.operation)) {
        wqe[0] = swap_immediate(work.immediate);
        fields = field::kHasImmediate(1);
    }
    if (!kSends.has(work.operation)) {
        wqe[abi::kTargetWord] = work.remote_address;
        return fields | field::kKey(work.rkey);
    }
    if (dialect.datagrams) {
        wqe[abi::kTargetWord] = abi::kDestinationQpn(work.datagram.qpn) | abi::kDestinationQkey(work.datagram.qkey);
        return fields | field::kAddressHandle(work.datagram.ah);
    }
    return work.operation == HCA_SEND_INV ? field::kKey(work.invalidate_key) : fields;
}

Result<u64> encode_transfer(const hca_send_wr& wr, Dialect dialect, Wqe& wqe)
{
    const hca_work& work = wr.work;
    const std::span sges{wr.sges, wr.sge_count};
    if (kReads.has(work.operation) && sges.size() > abi::kMaxReadFragments)
        return Errno::kInvalid;

    const bool is_inline = (work.flags & HCA_INLINE) != 0;
    auto data =
        TRY_GET(is_inline ? encode_inline(sges, wqe) : encode_fragments(sges, kWithImmediate.has(work.operation), wqe));
    return data | encode_operands(work, dialect, wqe);
}

}  // namespace

abi::Opcode opcode_for(u32 operation, u32 flags)
{
    abi::Opcode opcode = abi::kNop;
    for (const Meaning& meaning : kMeanings) {
        if (meaning.operation != operation)
            continue;
        opcode = meaning.opcode;
        if (meaning.flags == (flags & HCA_SOLICITED))
            break;
    }
    return opcode;
}

u32 send_quanta(u64 header)
{
    if (is_local(field::kOpcode.of(header)))
        return 1;
    return field::kIsInline.set_in(header) ? quanta_for_inline(field::kInlineBytes.of(header)) : receive_quanta(header);
}

u32 receive_quanta(u64 header)
{
    return quanta_for_fragments(field::kMoreFragments.of(header) + 1);
}

bool decode_send(const Wqe& wqe, Dialect dialect, SendRequest& request, SendPayload payload)
{
    const u64 header = wqe[abi::kHeaderWord];
    const Meaning* meaning = meaning_of(header);
    if (meaning == nullptr || !dialect.allows(meaning->operation))
        return false;

    hca_work& work = request.work;
    work.operation = meaning->operation;
    work.flags = (field::kSignalled.set_in(header) ? HCA_SIGNALLED : 0) |
                 (field::kReadFence.set_in(header) ? HCA_FENCE : 0) | meaning->flags;
    if (is_local(meaning->opcode))
        return decode_local(wqe, work);

    decode_operands(wqe, dialect, work);
    if (field::kIsInline.set_in(header))
        return decode_inline(wqe, request, payload.bytes);
    return decode_fragments(wqe, kWithImmediate.has(work.operation), payload.sges, request.sge_count);
}

bool decode_receive(const Wqe& wqe, ReceiveRequest& request, std::span<Sge> sges)
{
    return decode_fragments(wqe, 0, sges, request.sge_count);
}

Result<u32> encode_send(const hca_send_wr& wr, Dialect dialect, Wqe& wqe)
{
    const hca_work& work = wr.work;
    const abi::Opcode opcode = opcode_for(work.operation, work.flags);
    if (opcode == abi::kNop || !dialect.allows(work.operation))
        return Errno::kInvalid;

    auto fields = TRY_GET(is_local(opcode) ? encode_local(work, wqe) : encode_transfer(wr, dialect, wqe));
    wqe[abi::kHeaderWord] = fields | field::kOpcode(opcode) | field::kSignalled((work.flags & HCA_SIGNALLED) != 0) |
                            field::kReadFence((work.flags & HCA_FENCE) != 0);
    return send_quanta(wqe[abi::kHeaderWord]);
}

Result<u32> encode_receive(const hca_recv_wr& wr, Wqe& wqe)
{
    auto fields = TRY_GET(encode_fragments({wr.sges, wr.sge_count}, 0, wqe));
    wqe[abi::kHeaderWord] = fields;
    return receive_quanta(fields);
}

}  // namespace softhca::irdma
