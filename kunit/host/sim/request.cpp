// SPDX-License-Identifier: GPL-2.0
// Builds work requests, and reads them out to the core.
#include "kunit/host/sim/request.h"

#include <arpa/inet.h>

namespace sim {
namespace {

Request make(hca_operation operation, Sges sges = {}, Remote remote = {})
{
    Request request;
    request.work.operation = operation;
    request.work.flags = HCA_SIGNALLED;
    request.work.remote_address = remote.address;
    request.work.rkey = remote.key;
    request.sges = std::move(sges);
    return request;
}

}  // namespace

Request& Request::with_id(u64 wr_id)
{
    work.wr_id = wr_id;
    return *this;
}

Request& Request::unsignalled()
{
    work.flags &= ~HCA_SIGNALLED;
    return *this;
}

Request& Request::flagged(hca_send_flag flag)
{
    work.flags |= flag;
    return *this;
}

Request& Request::with_immediate(u32 value)
{
    work.operation = work.operation == HCA_SEND ? HCA_SEND_IMM : HCA_WRITE_IMM;
    work.immediate = htonl(value);
    return *this;
}

Request& Request::invalidating(u32 key)
{
    work.operation = work.operation == HCA_SEND ? HCA_SEND_INV : HCA_READ_INV;
    work.invalidate_key = key;
    return *this;
}

Request& Request::to(u32 ah, u32 qpn, u32 qkey)
{
    work.datagram = {.ah = ah, .qpn = qpn, .qkey = qkey};
    return *this;
}

Request send(Sges from)
{
    return make(HCA_SEND, std::move(from));
}

Request write(Sges from, Remote to)
{
    return make(HCA_WRITE, std::move(from), to);
}

Request read(Sges to, Remote from)
{
    return make(HCA_READ, std::move(to), from);
}

Request fetch_add(hca_sge original, Remote target, u64 add)
{
    Request request = make(HCA_FETCH_ADD, original, target);
    request.work.atomic = {.compare_add = add, .swap = 0};
    return request;
}

Request compare_swap(hca_sge original, Remote target, u64 compare, u64 swap)
{
    Request request = make(HCA_COMPARE_SWAP, original, target);
    request.work.atomic = {.compare_add = compare, .swap = swap};
    return request;
}

Request atomic_write(hca_sge value, Remote target)
{
    return make(HCA_ATOMIC_WRITE, value, target).flagged(HCA_INLINE);
}

Request flush(Remote start, u32 length, u8 placement, u8 selectivity)
{
    Request request = make(HCA_FLUSH, {}, start);
    request.work.flush = {.length = length, .placement = placement, .selectivity = selectivity};
    return request;
}

Request local_invalidate(u32 key)
{
    Request request = make(HCA_LOCAL_INV);
    request.work.invalidate_key = key;
    return request;
}

Request bind_window(u32 new_key, Remote start_in_region, u64 length, u32 access)
{
    Request request = make(HCA_BIND, {}, {start_in_region.address, new_key});
    request.work.bind = {.length = length, .region_key = start_in_region.key, .access = static_cast<u16>(access)};
    return request;
}

Request fast_register(u32 new_key, u64 iova, u64 length, u32 access, u8 page_shift)
{
    Request request = make(HCA_FAST_REG, {}, {iova, new_key});
    request.work.fast_reg = {.length = length, .access = access, .page_shift = page_shift};
    return request;
}

u32 immediate_of(const hca_wc& wc)
{
    return ntohl(wc.immediate);
}

u32 next_key(u32 key)
{
    return (key & ~0xffU) | ((key + 1) & 0xff);
}

}  // namespace sim

int env_send_wr_read(const env_send_wr* wr, hca_qp_type /*type*/, hca_send_wr* out, const env_send_wr** next)
{
    const sim::Request& request = *wr->request;
    *out = {.work = request.work, .sges = request.sges.data(), .sge_count = static_cast<uint32_t>(request.sges.size())};
    *next = wr->next;
    return 0;
}

int env_recv_wr_read(const env_recv_wr* wr, hca_recv_wr* out, const env_recv_wr** next)
{
    *out = wr->wr;
    *next = wr->next;
    return 0;
}
