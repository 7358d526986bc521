// SPDX-License-Identifier: GPL-2.0
// Sets up ends and pairs.
#include "kunit/host/sim/pair.h"

namespace sim {
namespace {

Queues open_in_kernel(Host& host, QpOptions options, u32 cq_entries, u32 srq_entries)
{
    Pd& pd = *host.create_pd();
    Cq& send_cq = *host.create_cq(cq_entries);
    Cq& recv_cq = *host.create_cq(cq_entries);
    Srq* srq = srq_entries == 0 ? nullptr : &*host.create_srq(pd, {srq_entries, options.caps.max_recv_sge, 0});
    if (srq != nullptr)
        options.srq = srq;
    return {pd, send_cq, recv_cq, srq, *host.create_qp(pd, send_cq, recv_cq, options)};
}

End add_end(World& world, const Scene& scene, u32 format, bool tid, u32 srq_entries)
{
    Host& host = world.add_host({.format = format,
                                 .batching = scene.batching,
                                 .tid = tid,
                                 .tid_always = scene.tid_always,
                                 .tid_flows = scene.tid_flows,
                                 .strict = scene.strict});
    return {host, scene.processes ? open_as_process(host, scene.qp, scene.cq_entries)
                                  : open_in_kernel(host, scene.qp, scene.cq_entries, srq_entries)};
}

}  // namespace

End::End(Host& owner, QpOptions options, u32 cq_entries, u32 srq_entries)
    : End(owner, open_in_kernel(owner, options, cq_entries, srq_entries))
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
    : world(scene.seed), client(add_end(world, scene, scene.format, scene.tid, 0)),
      server(add_end(world, scene, scene.server_format.value_or(scene.format), scene.server_tid.value_or(scene.tid),
                     scene.server_srq_entries)),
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
