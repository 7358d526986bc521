// SPDX-License-Identifier: GPL-2.0
// Work requests as a kernel consumer writes them, and short ways to make each kind.
#pragma once

#include "kunit/host/sim/basics.h"

namespace sim {

struct Remote {
    u64 address;
    u32 key;
};

struct Sges : std::vector<hca_sge> {
    using std::vector<hca_sge>::vector;
    Sges(const hca_sge& only) : std::vector<hca_sge>{only} {}
};

// Signalled, unless it is told otherwise.
struct Request {
    hca_work work{};
    Sges sges;

    Request& with_id(u64 wr_id);
    Request& unsignalled();
    Request& flagged(hca_send_flag flag);
    // For a SEND or WRITE. `value` is a number; verbs keep it in wire order.
    Request& with_immediate(u32 value);
    // For a SEND, the peer's key. For a READ, that of its own first SGE.
    Request& invalidating(u32 key);
    Request& to(u32 ah, u32 qpn, u32 qkey);
};

Request send(Sges from);
Request write(Sges from, Remote to);
Request read(Sges to, Remote from);
Request fetch_add(hca_sge original, Remote target, u64 add);
Request compare_swap(hca_sge original, Remote target, u64 compare, u64 swap);
// `value` must name eight bytes of contiguous memory.
Request atomic_write(hca_sge value, Remote target);
Request flush(Remote start, u32 length, u8 placement, u8 selectivity);
Request local_invalidate(u32 key);
Request bind_window(u32 new_key, Remote start_in_region, u64 length, u32 access);
Request fast_register(u32 new_key, u64 iova, u64 length, u32 access, u8 page_shift = 12);

// A completion's immediate, as a number.
u32 immediate_of(const hca_wc& wc);
// The same region's or window's key with another low byte.
u32 next_key(u32 key);

}  // namespace sim

struct env_send_wr {
    const sim::Request* request;
    const env_send_wr* next;
};

struct env_recv_wr {
    hca_recv_wr wr;
    const env_recv_wr* next;
};
