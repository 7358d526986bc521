// SPDX-License-Identifier: GPL-2.0
// A process on an irdma device, with one QP connected to a kernel consumer on an rxe-format device.
#pragma once

#include "kunit/host/sim/irdma_provider.h"
#include "kunit/host/unit/suite.h"

namespace sim::irdma {

class Stage : public testing::Test {
protected:
    static constexpr QpOptions kWidest = {
        .caps = {.max_send_wr = 8, .max_recv_wr = 7, .max_send_sge = 13, .max_recv_sge = 13, .max_inline = 101}};

    Stage() { connect(qp.qp, peer.qp); }

    // A failed QP keeps looking for late receives, so the world need never fall idle.
    void run()
    {
        provider.scan_until_idle();
        world.run_for(kSecond);
    }

    std::vector<Polled> settle()
    {
        run();
        return cq.poll();
    }

    Polled only()
    {
        const auto found = settle();
        EXPECT_EQ(found.size(), 1U);
        return found.empty() ? Polled{} : found[0];
    }

    static Numbers wr_ids(const std::vector<Polled>& found) { return each(found, &Polled::wr_id); }
    static Numbers minors(const std::vector<Polled>& found) { return each(found, &Polled::minor); }
    Numbers settled_wr_ids() { return wr_ids(settle()); }

    Request small_write() const { return write(local.sge(0, 8), remote.at()); }
    Request bad_write() const { return write(local.sge(0, 8), {remote.iova, next_key(remote.key)}); }

    // Another QP on the same CQ, which can reach `remote` too.
    OwnQp& connected_qp(const QpOptions& options = kWidest)
    {
        OwnQp& other = provider.create_qp(cq, cq, options);
        connect(other.qp, *peer.host.create_qp(peer.pd, peer.send_cq, peer.recv_cq, {.caps = {1, 1, 1, 1, 0}}));
        return other;
    }

    void expect_still_working()
    {
        qp.post(small_write());
        EXPECT_EQ(minors(settle()), Numbers{0});
    }

    World world;
    Provider provider{world.add_host({.format = format_named("irdma"), .batching = true})};
    End peer{world.add_host({.format = format_named("rxe"), .batching = true})};
    OwnCq& cq = provider.create_cq(64);
    OwnQp& qp = provider.create_qp(cq, cq, kWidest);
    Region& local = provider.expose(8192);
    Region& remote = peer.expose(8192);

private:
    static Numbers each(const std::vector<Polled>& found, auto member)
    {
        Numbers numbers;
        for (const Polled& polled : found)
            numbers.push_back(std::invoke(member, polled));
        return numbers;
    }
};

}  // namespace sim::irdma
