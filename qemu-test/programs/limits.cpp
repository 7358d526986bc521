// SPDX-License-Identifier: GPL-2.0
// Each limit that a device reports can be reached, and one more is refused.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "support/process.h"

using namespace support;

namespace {

// `in_use` are the device's already, such as the management layer's.
template <typename Make>
void fill_up(int limit, long in_use, Make make)
{
    std::vector<decltype(own(make()))> made;
    while (auto* object = make())
        made.push_back(own(object));
    CHECK_EQ(errno, ENOMEM);
    CHECK_EQ(made.size(), limit - in_use);
}

ibv_qp* try_qp(const Device& device, const Cq& cq, const ibv_qp_cap& caps, ibv_qp_type type = IBV_QPT_RC)
{
    ibv_qp_init_attr wanted{.send_cq = cq.get(), .recv_cq = cq.get(), .cap = caps, .qp_type = type};
    return ibv_create_qp(device.pd(), &wanted);
}

ibv_srq* try_srq(const Device& device, uint32_t depth, uint32_t sges)
{
    ibv_srq_init_attr wanted{.attr = {.max_wr = depth, .max_sge = sges}};
    return ibv_create_srq(device.pd(), &wanted);
}

template <typename Make>
void check_edge(uint32_t limit, Make make, Where where = Where::current())
{
    own(make(limit), where);
    if (make(limit + 1) != nullptr || errno != EINVAL)
        fail("one past the limit was not refused with EINVAL", where);
}

}  // namespace

// Every format's provider has its own idea of how many entries it keeps back.
CASE(largest_cq)
{
    const Device& device = devices.server;
    own(ibv_create_cq(device.context(), device.limits().max_cqe, nullptr, nullptr, 0));
    CHECK(!ibv_create_cq(device.context(), device.limits().max_cqe + 1, nullptr, nullptr, 0));
}

CASE(sizes)
{
    const Device& device = devices.server;
    const ibv_device_attr limits = device.limits();
    const Cq cq{device};
    check_edge(limits.max_qp_wr, [&](uint32_t n) { return try_qp(device, cq, {n, 1, 1, 1}); });
    check_edge(limits.max_qp_wr, [&](uint32_t n) { return try_qp(device, cq, {1, n, 1, 1}); });
    check_edge(limits.max_sge, [&](uint32_t n) { return try_qp(device, cq, {1, 1, n, 1}); });
    check_edge(limits.max_sge, [&](uint32_t n) { return try_qp(device, cq, {1, 1, 1, n}); });
    check_edge(512, [&](uint32_t n) { return try_qp(device, cq, {1, 1, 1, 1, n}); });
    check_edge(limits.max_srq_wr, [&](uint32_t n) { return try_srq(device, n, 1); });
    check_edge(limits.max_srq_sge, [&](uint32_t n) { return try_srq(device, 1, n); });
    check_edge(limits.max_cqe, [&](int n) { return ibv_create_cq(device.context(), n, nullptr, nullptr, 0); });
    CHECK(!ibv_reg_mr(device.pd(), nullptr, limits.max_mr_size + 1, 0) && errno == EINVAL);

    const Link link{devices, {.read_depth = static_cast<uint8_t>(limits.max_qp_rd_atom)}};
    link.client.move_to(IBV_QPS_SQD);
    ibv_qp_attr deeper{.max_rd_atomic = static_cast<uint8_t>(limits.max_qp_init_rd_atom + 1)};
    CHECK_EQ(ibv_modify_qp(link.client.get(), &deeper, IBV_QP_MAX_QP_RD_ATOMIC), EINVAL);
}

CASE(multicast)
{
    const Device& device = devices.server;
    const ibv_device_attr limits = device.limits();
    const Cq cq{device};
    const auto join = [](ibv_qp* qp, int group, bool joining) {
        const ibv_gid gid{.raw = {0xff, 0x0e, static_cast<uint8_t>(group >> 8), static_cast<uint8_t>(group)}};
        return (joining ? ibv_attach_mcast : ibv_detach_mcast)(qp, &gid, 0);
    };
    std::vector<Owned<ibv_qp>> qps;
    for (int i = 0; i <= limits.max_mcast_qp_attach; ++i) {
        qps.push_back(own(try_qp(device, cq, {1, 1, 1, 1}, IBV_QPT_UD)));
        CHECK_EQ(join(qps.back().get(), 0, true), i < limits.max_mcast_qp_attach ? 0 : ENOMEM);
    }
    for (int group = 1; group <= limits.max_mcast_grp; ++group)
        CHECK_EQ(join(qps[0].get(), group, true), group < limits.max_mcast_grp ? 0 : ENOMEM);
    for (int group = 1; group < limits.max_mcast_grp; ++group)
        must(join(qps[0].get(), group, false));
    for (int i = 0; i < limits.max_mcast_qp_attach; ++i)
        must(join(qps[i].get(), 0, false));
}

CASE(counts)
{
    const Device& device = devices.server;
    const ibv_device_attr limits = device.limits();
    const Buffer buffer{device, 1};
    const Cq cq{device};
    ibv_ah_attr path = device.path_to(devices.client.gid());
    fill_up(limits.max_pd, object_count(device, "pd"), [&] { return ibv_alloc_pd(device.context()); });
    fill_up(limits.max_cq, object_count(device, "cq"),
            [&] { return ibv_create_cq(device.context(), 1, nullptr, nullptr, 0); });
    fill_up(limits.max_srq, 0, [&] { return try_srq(device, 1, 1); });
    fill_up(limits.max_qp, 0, [&] { return try_qp(device, cq, {1, 1, 1, 1}); });
    fill_up(limits.max_ah, 0, [&] { return ibv_create_ah(device.pd(), &path); });
    fill_up(limits.max_mw, 0, [&] { return ibv_alloc_mw(device.pd(), IBV_MW_TYPE_1); });
    fill_up(limits.max_mr, object_count(device, "mr"),
            [&] { return ibv_reg_mr(device.pd(), buffer.bytes().data(), 1, 0); });
}

CASE(memory_grows_linearly_with_qps)
{
    constexpr int kHalf = 5000;
    const Cq cq{devices.server};
    std::vector<Owned<ibv_qp>> qps;
    long kib[2];
    for (long& used : kib) {
        used = kib_in("/proc/meminfo", "MemFree");
        for (int i = 0; i < kHalf; ++i)
            qps.push_back(own(try_qp(devices.server, cq, {16, 16, 1, 1})));
        used -= kib_in("/proc/meminfo", "MemFree");
    }
    std::printf("%ld KiB, then %ld KiB\n", kib[0], kib[1]);
    CHECK(kib[1] < 32 * kHalf && kib[1] < kib[0] * 3 / 2);
}

// One small file, mapped again and again, stands in for that much memory.
CASE(longest_message)
{
    constexpr size_t kPiece = 16 << 20;
    const size_t longest = devices.client.port().max_msg_sz;
    CHECK_EQ(longest, size_t{1} << 31);
    const auto repeated = [&] {
        const int file = memfd_create("piece", 0);
        must(ftruncate(file, kPiece));
        auto* start = static_cast<uint8_t*>(mmap(nullptr, longest, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        for (size_t offset = 0; offset < longest; offset += kPiece)
            CHECK(mmap(start + offset, kPiece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
        return start;
    };
    uint8_t* source = repeated();
    uint8_t* target = repeated();
    fill({source, kPiece}, 1);
    const auto from = own(ibv_reg_mr(devices.client.pd(), source, longest, kFullAccess));
    const auto to = own(ibv_reg_mr(devices.server.pd(), target, longest, kFullAccess));
    const Link link{devices, {.caps = {4, 4, 2, 1}}};

    link.server.receive({reinterpret_cast<uintptr_t>(target), static_cast<uint32_t>(longest), to->lkey});
    Work work = send({reinterpret_cast<uintptr_t>(source), static_cast<uint32_t>(longest), from->lkey});
    link.client.post(work);
    std::optional<ibv_wc> wc;
    CHECK(eventually([&] { return (wc = link.server.recv_cq().poll()).has_value(); }, 10 * kPatience));
    CHECK(wc->status == IBV_WC_SUCCESS && wc->byte_len == longest && holds({target, kPiece}, 1));
    link.client.send_cq().expect();
    work.sges.push_back({work.sges[0].addr, 1, from->lkey});
    // The provider may refuse it itself.
    if (link.client.try_post(work) == 0)
        link.client.send_cq().expect(IBV_WC_LOC_LEN_ERR);
}

int main(int argc, char** argv)
{
    return run_cases(argc, argv);
}
