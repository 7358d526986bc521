// SPDX-License-Identifier: GPL-2.0
// One small program for each kind of finding, and its correct twin. Both exit with 0, whatever has happened to the
// data.
//
// usage: mistakes KIND wrong|right DEVICE GID_INDEX [SERVER_ADDRESS]
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <map>

#include "support/peer.h"
#include "support/qp.h"

using namespace support;

namespace {

constexpr uint32_t kBytes = 8192;
constexpr int kRounds = 200;

struct Side {
    const Device& device;
    const Peer& peer;
    bool is_client;
    bool wrong;
};

// A QP that is ready at both ends, and a buffer at each.
struct Connected {
    explicit Connected(const Side& side, const QpOptions& options = {})
        : buffer(side.device, kBytes), qp(side.device, options)
    {
        qp.connect(side.peer.exchange(qp.address()));
        buffer.fill(side.is_client ? 1 : 2);
        theirs = side.peer.exchange(buffer.remote());
    }

    Buffer buffer;  // It outlasts the QP, which may still have requests when it goes.
    Qp qp;
    Remote theirs{};
};

void buffer_changed(const Side& side)
{
    const Connected link{side};
    const Buffer copy{side.device, kBytes};
    int spoilt = 0;
    for (int round = 0; side.is_client && round < kRounds; ++round) {
        link.buffer.bytes()[0] = 'a';
        link.qp.post(write(link.buffer.sge(), link.theirs));
        if (side.wrong)
            link.buffer.bytes()[0] = 'b';
        link.qp.send_cq().expect();
        link.qp.run(read(copy.sge(), link.theirs));
        spoilt += copy.bytes()[0] != 'a' ? 1 : 0;
    }
    std::printf("%d of %d were spoilt\n", spoilt, kRounds);
    side.peer.meet();
}

// No finding tells of this one. It only gets the wrong data.
void early_read(const Side& side)
{
    const Connected link{side};
    int spoilt = 0;
    for (int round = 0; side.is_client && round < kRounds; ++round) {
        link.buffer.bytes()[0] = 0;
        link.qp.post(read(link.buffer.sge(0, 8), link.theirs));
        spoilt += side.wrong && link.buffer.bytes()[0] == 0 ? 1 : 0;
        link.qp.send_cq().expect();
        CHECK(link.buffer.bytes()[0] != 0);
    }
    std::printf("%d of %d were spoilt\n", spoilt, kRounds);
    side.peer.meet();
}

// A busy host may hold the process up between two posts, so there are several rounds.
void unfenced(const Side& side)
{
    const Connected link{side};
    const unsigned flags = IBV_SEND_SIGNALED | (side.wrong ? 0 : IBV_SEND_FENCE);
    const Buffer inbox{side.device, kBytes};
    for (int round = 0; round < 8; ++round) {
        if (!side.is_client) {
            link.qp.receive(inbox.sge());
            continue;
        }
        link.qp.post(read(link.buffer.sge(), link.theirs));
        link.qp.post(send(link.buffer.sge()).flags(flags));
        link.qp.send_cq().expect();
        link.qp.send_cq().expect();
    }
    side.peer.meet();
}

// `lose` takes the pages away, and leaves others at their address.
void with_new_pages(const Side& side, void (*lose)(void* pages))
{
    const Connected link{side};
    void* pages = link.buffer.bytes().data();
    if (side.is_client) {
        lose(pages);
        link.buffer.fill(3);
        const Owned<ibv_mr> fresh = own(ibv_reg_mr(side.device.pd(), pages, kBytes, 0));
        const uint32_t key = side.wrong ? link.buffer.mr()->lkey : fresh->lkey;
        for (int round = 0; round < 8; ++round)
            link.qp.run(write({link.buffer.address(), kBytes, key}, link.theirs));
    }
    side.peer.meet();
    CHECK(side.is_client || link.buffer.holds(side.wrong ? 1 : 3));
}

void stale_registration(const Side& side)
{
    with_new_pages(side, [](void* pages) {
        must(munmap(pages, kBytes));
        CHECK(mmap(pages, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == pages);
    });
}

void stale_after_madvise(const Side& side)
{
    with_new_pages(side, [](void* pages) { must(madvise(pages, kBytes, MADV_DONTNEED)); });
}

void use_after_dereg(const Side& side)
{
    const Connected link{side};
    auto target = std::make_unique<Buffer>(side.device, kBytes);
    const Remote theirs = side.peer.exchange(target->remote());
    if (side.wrong)
        target.reset();
    side.peer.meet();
    if (side.is_client) {
        link.qp.post(write(link.buffer.sge(), theirs));
        CHECK_EQ(link.qp.send_cq().next().status != IBV_WC_SUCCESS, side.wrong);
    }
    side.peer.meet();
}

// Most providers refuse the post that does not fit, and the program then gives up.
void queue_overflow(const Side& side)
{
    const Connected link{side};
    for (int count = 1; side.is_client && count <= 1000; ++count) {
        const bool signalled = count % (side.wrong ? 1000 : 50) == 0;
        if (link.qp.try_post(write(link.buffer.sge(0, 8), link.theirs).flags(signalled ? IBV_SEND_SIGNALED : 0)) != 0) {
            CHECK(side.wrong);
            break;
        }
        if (signalled)
            link.qp.send_cq().expect();
    }
    side.peer.meet();
}

void connection_mismatch(const Side& side)
{
    const Qp qp{side.device, {.timeout = static_cast<uint8_t>(side.wrong ? 12 : 17)}};
    const Buffer buffer{side.device, kBytes};
    QpAddress address = side.peer.exchange(qp.address());
    if (side.wrong)
        address.psn = qp.address().psn ^ 0x1000;
    qp.connect(address);
    const Remote theirs = side.peer.exchange(buffer.remote());
    if (side.is_client) {
        qp.post(write(buffer.sge(), theirs));
        CHECK_EQ(qp.send_cq().next().status != IBV_WC_SUCCESS, side.wrong);
    }
    side.peer.meet();
}

// The retries last for seconds, so the message gets through.
void missing_receive(const Side& side)
{
    const Connected link{side, {.rnr_retry = 6, .min_rnr_timer = 31}};
    if (!side.is_client && !side.wrong)
        link.qp.receive(link.buffer.sge());
    side.peer.meet();
    if (side.is_client)
        link.qp.post(send(link.buffer.sge()));
    side.peer.meet();
    if (!side.is_client && side.wrong)
        link.qp.receive(link.buffer.sge());
    (side.is_client ? link.qp.send_cq() : link.qp.recv_cq()).expect();
    side.peer.meet();
}

void refused_verb(const Side& side)
{
    const Qp qp{side.device};
    const QpAddress address = side.peer.exchange(qp.address());
    qp.to_init();
    ibv_qp_attr attr{.qp_state = IBV_QPS_RTR,
                     .path_mtu = IBV_MTU_1024,
                     .dest_qp_num = address.qpn,
                     .ah_attr = side.device.path_to(address.gid)};
    const bool forgets = side.wrong && side.is_client;
    const int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                     IBV_QP_MAX_DEST_RD_ATOMIC | (forgets ? 0 : IBV_QP_MIN_RNR_TIMER);
    CHECK_EQ(ibv_modify_qp(qp.get(), &attr, mask), forgets ? EINVAL : 0);
}

}  // namespace

int main(int argc, char** argv)
{
    const std::map<std::string, void (*)(const Side&)> programs = {
        {"buffer-changed", buffer_changed},
        {"early-read", early_read},
        {"unfenced", unfenced},
        {"stale-registration", stale_registration},
        {"stale-after-madvise", stale_after_madvise},
        {"use-after-dereg", use_after_dereg},
        {"queue-overflow", queue_overflow},
        {"connection-mismatch", connection_mismatch},
        {"missing-receive", missing_receive},
        {"refused-verb", refused_verb},
    };
    CHECK(argc == 5 || argc == 6);
    const Device device{argv[3], std::atoi(argv[4])};
    const Peer peer{argc == 6 ? argv[5] : ""};
    programs.at(argv[1])({device, peer, argc == 6, argv[2] == std::string{"wrong"}});
}
