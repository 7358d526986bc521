// SPDX-License-Identifier: GPL-2.0
// Moves checked data both ways at once between two machines, by every verb, in short and long messages.
//
// usage: across DEVICE GID_INDEX [SERVER_ADDRESS]
#include <cstdio>
#include <cstdlib>

#include "support/peer.h"
#include "support/qp.h"

using namespace support;

int main(int argc, char** argv)
{
    CHECK(argc == 3 || argc == 4);
    constexpr uint32_t kMiB = 1 << 20;
    const Device device{argv[1], std::atoi(argv[2])};
    const Peer peer{argc == 4 ? argv[3] : ""};
    const Qp qp{device, {.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE, .timeout = 16}};
    qp.connect(peer.exchange(qp.address()));

    for (const uint32_t bytes : {100U, 70'001U, kMiB + 5, kMiB / 4, 5000U, kMiB - 1, kMiB}) {
        const Buffer source{device, bytes}, target{device, bytes}, copy{device, bytes}, inbox{device, bytes};
        source.fill(bytes);
        qp.receive(inbox.sge());
        const Remote theirs = peer.exchange(target.remote());
        for (const Work& work : {write(source.sge(), theirs), read(copy.sge(), theirs), send(source.sge())})
            qp.post(work);
        CHECK_EQ(qp.recv_cq().expect().byte_len, bytes);
        CHECK(target.holds(bytes) && inbox.holds(bytes));
        for (int i = 0; i < 3; ++i)
            qp.send_cq().expect();
        CHECK(copy.holds(bytes));
        peer.meet();
    }
    std::puts("passed");
}
