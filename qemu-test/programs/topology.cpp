// SPDX-License-Identifier: GPL-2.0
// The checked traffic that runs through every topology. One process is each end, in its own namespace or guest.
//
// usage: topology server|client MEETING_PLACE DEVICE STEPS ADDRESS...
//
// MEETING_PLACE is the path of a Unix socket, or the server's IP address. STEPS is a list such as
// rc,uc,ud,multicast,cm, which runs from each ADDRESS in turn. If it has `again`, the client waits for SIGUSR1 after
// each round, and the same QPs then run another.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <list>
#include <thread>

#include "support/peer.h"
#include "support/qp.h"

using namespace support;

namespace {

constexpr uint32_t kKiB = 1024;
constexpr uint32_t kMessages = 24;
constexpr unsigned kRights = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | kRights;

bool is_ipv4(const std::string& address)
{
    return address.find(':') == std::string::npos;
}

ibv_gid gid_of(const std::string& address)
{
    ibv_gid gid;
    CHECK_EQ(inet_pton(AF_INET6, (is_ipv4(address) ? "::ffff:" + address : address).c_str(), &gid), 1);
    return gid;
}

// The RDMA core lists a new address a moment after the netdev has it.
int wait_for_gid(const std::string& device_name, const std::string& address)
{
    const Device device{device_name, 0};
    const ibv_gid wanted = gid_of(address);
    int index = -1;
    const bool listed = eventually([&] {
        ibv_gid gid{};
        index = (index + 1) % 32;
        return ibv_query_gid(device.context(), 1, index, &gid) == 0 && std::ranges::equal(gid.raw, wanted.raw);
    });
    if (!listed)
        fail(device_name + " has no GID for " + address);
    return index;
}

void move_to_cpu(unsigned turn)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(turn % std::thread::hardware_concurrency(), &cpus);
    must(sched_setaffinity(0, sizeof(cpus), &cpus));
}

struct End {
    const Peer& peer;
    bool serves;
    std::string address;
    Device device;
};

using Step = std::function<void(uint32_t seed)>;

std::shared_ptr<Qp> connected_qp(const End& end, ibv_qp_type type)
{
    const QpOptions options{.type = type, .caps = {256, 128, 1, 1}, .access = kRights, .timeout = 19};
    auto qp = std::make_shared<Qp>(end.device, options);
    qp->connect(end.peer.exchange(qp->address()));
    return qp;
}

// Each READ's response is a train and a lone packet. Each WRITE comes from another CPU, and has an empty SEND behind
// it, which is the shortest packet that there is. The last WRITE is long enough for TID RDMA.
Step reliable(const End& end)
{
    constexpr uint32_t kReads = 200;
    constexpr uint32_t kReadBytes = 8 * kKiB;
    constexpr uint32_t kWrites = 100;
    constexpr uint32_t kWriteBytes = 128 * kKiB;
    return [&end, qp = connected_qp(end, IBV_QPT_RC)](uint32_t seed) {
        const Buffer readable{end.device, size_t{kReads} * kReadBytes, kAccess};
        const Buffer written{end.device, size_t{8} * kWriteBytes, kAccess};
        const Buffer large{end.device, size_t{512} * kKiB, kAccess};
        if (end.serves) {
            readable.fill(seed);
            for (uint32_t i = 0; i < kWrites; ++i)
                qp->receive(readable.sge(0, 1));
        } else {
            written.fill(seed + 1);
            large.fill(seed + 2);
        }
        const auto theirs = end.peer.exchange(std::array{readable.remote(), written.remote(), large.remote()});
        const auto at = [](Remote start, size_t offset) { return Remote{start.address + offset, start.rkey}; };

        if (!end.serves) {
            for (size_t offset = 0; offset < readable.size(); offset += kReadBytes)
                qp->post(read(readable.sge(offset, kReadBytes), at(theirs[0], offset)));
            for (uint32_t i = 0; i < kReads; ++i)
                qp->send_cq().expect();
            for (uint32_t i = 0; i < kWrites; ++i) {
                const size_t offset = size_t{i} * kWriteBytes % written.size();
                move_to_cpu(i);
                qp->post(write(written.sge(offset, kWriteBytes), at(theirs[1], offset)).flags(0));
                qp->post(send(written.sge(0, 0)));
                if (i >= 2)
                    qp->send_cq().expect();
            }
            qp->post(write(large.sge(), theirs[2]));
            for (uint32_t i = 0; i < 3; ++i)
                qp->send_cq().expect();
        }
        end.peer.meet();
        for (uint32_t i = 0; end.serves && i < kWrites; ++i)
            CHECK_EQ(qp->recv_cq().expect().byte_len, 0);
        CHECK(readable.holds(seed) && written.holds(seed + 1) && large.holds(seed + 2));
    };
}

// Both ends send messages that grow to `longest` bytes. Each must arrive once and in order: the peer's and, if
// `echoes`, this end's own. `aim` says where one goes.
void exchange(const End& end, const Qp& qp, uint32_t seed, uint32_t longest, bool echoes,
              const std::function<void(Work&)>& aim)
{
    const uint32_t skip = qp.get()->qp_type == IBV_QPT_UD ? kGrhBytes : 0;
    const size_t slot = skip + longest;
    const uint32_t expected = echoes ? 2 * kMessages : kMessages;
    const auto length = [&](uint32_t number) { return longest - (kMessages - 1 - number) / 4 * (longest / 6); };
    const Buffer inbox{end.device, slot * expected, kAccess};
    const Buffer outbox{end.device, size_t{longest} * kMessages, kAccess};
    for (uint32_t i = 0; i < expected; ++i)
        qp.receive(inbox.sge(i * slot, slot), i);
    end.peer.meet();

    for (uint32_t i = 0; i < kMessages; ++i) {
        const uint32_t tag = 2 * i + (end.serves ? 1 : 0);
        fill(outbox.bytes(size_t{i} * longest, length(i)), seed + tag);
        Work work = send(outbox.sge(size_t{i} * longest, length(i))).immediate(tag);
        aim(work);
        qp.post(work);
    }
    std::array<uint32_t, 2> next{};
    for (uint32_t i = 0; i < expected; ++i) {
        const ibv_wc wc = qp.recv_cq().expect();
        const uint32_t tag = ntohl(wc.imm_data);
        CHECK_EQ(tag / 2, next.at(tag % 2)++);
        CHECK_EQ(wc.byte_len, skip + length(tag / 2));
        CHECK(holds(inbox.bytes(wc.wr_id * slot + skip, length(tag / 2)), seed + tag));
    }
    for (uint32_t i = 0; i < kMessages; ++i)
        qp.send_cq().expect();
    end.peer.meet();
}

Step unreliable(const End& end)
{
    return [&end, qp = connected_qp(end, IBV_QPT_UC)](uint32_t seed) {
        exchange(end, *qp, seed, 6 * kKiB + 100, false, [](Work&) {});
    };
}

Step datagrams(const End& end)
{
    const auto qp = connected_qp(end, IBV_QPT_UD);
    const QpAddress peer = end.peer.exchange(qp->address());
    return [&end, qp, peer, ah = std::shared_ptr{end.device.make_ah(peer.gid)}](uint32_t seed) {
        exchange(end, *qp, seed, kKiB, false, [&](Work& work) { work.to(ah.get(), peer.qpn); });
    };
}

Step multicast(const End& end)
{
    const ibv_gid group = gid_of(is_ipv4(end.address) ? "239.1.2.3" : "ff0e::123");
    const auto qp = connected_qp(end, IBV_QPT_UD);
    must(ibv_attach_mcast(qp->get(), &group, 0));
    return [&end, qp, ah = std::shared_ptr{end.device.make_ah(group)}](uint32_t seed) {
        exchange(end, *qp, seed, kKiB, true, [&](Work& work) { work.to(ah.get(), 0xff'ffff); });
    };
}

using Id = std::unique_ptr<rdma_cm_id, void (*)(rdma_cm_id*)>;

sockaddr_storage socket_address(const ibv_gid& gid, bool ipv4, uint16_t port)
{
    sockaddr_storage address{};
    if (ipv4) {
        auto& in = reinterpret_cast<sockaddr_in&>(address) = {.sin_family = AF_INET, .sin_port = htons(port)};
        std::copy_n(&gid.raw[12], 4, reinterpret_cast<uint8_t*>(&in.sin_addr));
    } else {
        auto& in = reinterpret_cast<sockaddr_in6&>(address) = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
        std::ranges::copy(gid.raw, in.sin6_addr.s6_addr);
    }
    return address;
}

// Makes a new connection, carries one message each way, and says which device rdma_cm chose.
void connect_by_cm(const End& end, uint32_t seed)
{
    const ibv_gid gid = gid_of(end.address);
    sockaddr_storage ours = socket_address(gid, is_ipv4(end.address), 0);
    rdma_cm_id* made = nullptr;
    must(rdma_create_id(nullptr, &made, nullptr, RDMA_PS_TCP));
    const Id first{made, rdma_destroy_ep};
    must(rdma_bind_addr(made, reinterpret_cast<sockaddr*>(&ours)));
    if (end.serves)
        must(rdma_listen(made, 1));
    const ibv_gid peer = end.peer.exchange(gid);
    sockaddr_storage theirs =
        socket_address(peer, is_ipv4(end.address), end.peer.exchange(ntohs(rdma_get_src_port(made))));
    if (end.serves) {
        must(rdma_get_request(first.get(), &made));
    } else {
        must(rdma_resolve_addr(made, nullptr, reinterpret_cast<sockaddr*>(&theirs), 10'000));
        must(rdma_resolve_route(made, 10'000));
    }
    const Id accepted{end.serves ? made : nullptr, rdma_destroy_ep};

    ibv_qp_init_attr wanted{.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    must(rdma_create_qp(made, nullptr, &wanted));
    std::array<uint32_t, 2> words{seed, 0};
    const auto mr = own(ibv_reg_mr(made->pd, words.data(), sizeof(words), IBV_ACCESS_LOCAL_WRITE));
    ibv_sge out{reinterpret_cast<uintptr_t>(words.data()), 4, mr->lkey};
    ibv_sge in{out.addr + 4, 4, mr->lkey};
    ibv_recv_wr receive{.sg_list = &in, .num_sge = 1};
    ibv_recv_wr* refused_receive = nullptr;
    must(ibv_post_recv(made->qp, &receive, &refused_receive));
    must(end.serves ? rdma_accept(made, nullptr) : rdma_connect(made, nullptr));

    ibv_send_wr message{.sg_list = &out, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
    ibv_send_wr* refused_send = nullptr;
    must(ibv_post_send(made->qp, &message, &refused_send));
    for (ibv_cq* cq : {made->send_cq, made->recv_cq}) {
        ibv_wc wc{};
        CHECK(eventually([&] { return ibv_poll_cq(cq, 1, &wc) == 1; }));
        CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    }
    CHECK_EQ(words[1], seed);
    std::printf("connected on %s\n", ibv_get_device_name(made->verbs->device));
    end.peer.meet();
}

Step connection_manager(const End& end)
{
    return [&end](uint32_t seed) { connect_by_cm(end, seed); };
}

constexpr std::array<std::pair<const char*, Step (*)(const End&)>, 5> kSteps{
    {{"rc", reliable}, {"uc", unreliable}, {"ud", datagrams}, {"multicast", multicast}, {"cm", connection_manager}}};

void run(std::span<char*> arguments)
{
    const bool serves = arguments[1] == std::string{"server"};
    const std::string place = arguments[2];
    const std::string chosen = std::string{","} + arguments[4] + ",";
    const auto has = [&](const std::string& step) { return chosen.find("," + step + ",") != std::string::npos; };
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, nullptr);

    const Peer peer = place.starts_with('/') ? Peer::in_this_guest(place, serves) : Peer{serves ? "" : place};
    std::list<End> ends;
    std::vector<std::pair<std::string, Step>> steps;
    for (const char* address : arguments.subspan(5)) {
        ends.push_back({peer, serves, address, Device{arguments[3], wait_for_gid(arguments[3], address)}});
        for (const auto& [name, prepare] : kSteps) {
            if (has(name))
                steps.emplace_back(std::string{name} + " from " + address, prepare(ends.back()));
        }
    }
    for (uint32_t round = 1; round == 1 || has("again"); ++round) {
        if (round > 1 && !serves)
            sigwaitinfo(&signals, nullptr);
        peer.meet();
        for (const auto& [name, step] : steps) {
            std::printf("%s\n", name.c_str());
            step(round * 1000);
        }
        std::printf("round %u passed\n", round);
    }
}

}  // namespace

int main(int argc, char** argv)
{
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        CHECK(argc > 5);
        run({argv, static_cast<size_t>(argc)});
    } catch (const std::exception& failure) {
        std::printf("FAILED: %s\n", failure.what());
        return 1;
    }
    return 0;
}
