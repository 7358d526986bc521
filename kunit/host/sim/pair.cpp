// SPDX-License-Identifier: GPL-2.0
// Sets up ends and pairs.
#include "kunit/host/sim/pair.h"

namespace sim {
namespace {

QpOptions receiving_from(Srq* srq, QpOptions options)
{
    if (srq != nullptr)
        options.srq = srq;
    return options;
}

Host& add_host(World& world, const Scene& scene, u32 format, bool tid)
{
    return world.add_host({.format = format, .batching = scene.batching, .tid = tid, .tid_flows = scene.tid_flows});
}

}  // namespace

End::End(Host& owner, QpOptions options, u32 cq_entries, u32 srq_entries)
    : host(owner), pd(*host.create_pd()), send_cq(*host.create_cq(cq_entries)), recv_cq(*host.create_cq(cq_entries)),
      srq(srq_entries == 0 ? nullptr : &*host.create_srq(pd, {srq_entries, options.caps.max_recv_sge, 0})),
      qp(*host.create_qp(pd, send_cq, recv_cq, receiving_from(srq, options)))
{
}

Region& End::expose(size_t bytes, u32 access, Layout layout, u32 page_offset)
{
    return *host.register_memory(pd, host.world.allocate(bytes, layout, page_offset), access);
}

Region& End::expose_word(u64 value)
{
    Region& region = expose(sizeof(value), kAllAccess, Layout::kContiguous);
    region.memory->set_word(0, value);
    return region;
}

void End::receive(const Sges& sges, u64 wr_id)
{
    if (srq != nullptr)
        srq->receive(sges, wr_id);
    else
        qp.receive(sges, wr_id);
}

Region& End::expect(size_t bytes, u64 wr_id)
{
    Region& region = expose(bytes, HCA_LOCAL_WRITE);
    receive(region.sge(), wr_id);
    return region;
}

hca_wc End::execute(const Request& request)
{
    qp.post(request);
    return send_cq.await();
}

Request End::addressed(Request request, const End& peer, bool ipv6)
{
    const Ah& ah = *host.create_ah(pd, host.av_to(peer.host.address(ipv6)));
    return request.to(ah.number(), peer.qp.number, peer.qp.query().qkey);
}

Pair::Pair(const Scene& scene)
    : world(scene.seed), client(add_host(world, scene, scene.format, scene.tid), scene.qp, scene.cq_entries),
      server(add_host(world, scene, scene.server_format.value_or(scene.format), scene.server_tid.value_or(scene.tid)),
             scene.qp, scene.cq_entries, scene.server_srq_entries),
      to_server(server.host.link), to_client(client.host.link)
{
    if (scene.first_psn)
        client.qp.first_psn = server.qp.first_psn = *scene.first_psn;
    client.qp.connect(server.qp, scene.connection, scene.state);
    server.qp.connect(client.qp, scene.connection, scene.state);
    world.run_until_idle();
    world.log.clear();
}

void connect(Qp& one, Qp& other, const Connection& connection)
{
    one.connect(other, connection);
    other.connect(one, connection);
}

}  // namespace sim
