// SPDX-License-Identifier: GPL-2.0
// Moves checked data between two RDS sockets: as messages, or by RDMA into and out of the server's memory.
#include <arpa/inet.h>
#include <linux/rds.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#include "support/device.h"

using namespace support;

namespace {

using Bytes = std::vector<uint8_t>;

constexpr size_t kPageBytes = 4096;
constexpr size_t kMostBytes = 256 * kPageBytes;

class Socket {
public:
    explicit Socket(const char* address)
    {
        // Within one host both ends share a congestion map, and a late update can mark a port for ever. So leave
        // room for every message.
        const int transport = RDS_TRANS_IB, room = 64 << 20;
        CHECK_EQ(inet_pton(AF_INET, address, &address_.sin_addr), 1);
        must(setsockopt(fd_, SOL_RDS, SO_RDS_TRANSPORT, &transport, sizeof(transport)));
        must(setsockopt(fd_, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)));
        must(bind(fd_, reinterpret_cast<sockaddr*>(&address_), sizeof(address_)));
    }

    void send(const Socket& peer, const Bytes& bytes) const
    {
        const auto* to = reinterpret_cast<const sockaddr*>(&peer.address_);
        CHECK_EQ(sendto(fd_, bytes.data(), bytes.size(), 0, to, sizeof(peer.address_)), bytes.size());
    }

    Bytes receive() const
    {
        Bytes bytes(recv(fd_, nullptr, 0, MSG_PEEK | MSG_TRUNC));
        CHECK_EQ(recv(fd_, bytes.data(), bytes.size(), 0), bytes.size());
        return bytes;
    }

    // Sends an empty message with one control message.
    template <typename Arguments>
    void send_control(const Socket& peer, int type, const Arguments& arguments) const
    {
        alignas(cmsghdr) std::array<uint8_t, CMSG_SPACE(sizeof(arguments))> control{};
        sockaddr_in to = peer.address_;
        const msghdr message{
            .msg_name = &to, .msg_namelen = sizeof(to), .msg_control = &control, .msg_controllen = control.size()};
        cmsghdr* header = CMSG_FIRSTHDR(&message);
        *header = {.cmsg_len = CMSG_LEN(sizeof(arguments)), .cmsg_level = SOL_RDS, .cmsg_type = type};
        std::memcpy(CMSG_DATA(header), &arguments, sizeof(arguments));
        must(static_cast<int>(sendmsg(fd_, &message, 0)));
    }

private:
    int fd_ = socket(AF_RDS, SOCK_SEQPACKET, 0);
    sockaddr_in address_{.sin_family = AF_INET, .sin_port = htons(18634)};
};

// Each must arrive once, and in order. RDS cuts them into fragments of 4 KiB.
void send_messages(const Socket& server, const Socket& client, uint32_t count)
{
    constexpr std::array<size_t, 5> kSizes{1, 1000, 4096, 4097, 70'000};
    const std::jthread sender{[&] {
        for (uint32_t i = 0; i < count; ++i) {
            Bytes bytes(kSizes[i % kSizes.size()]);
            fill(bytes, i);
            client.send(server, bytes);
        }
    }};
    for (uint32_t i = 0; i < count; ++i) {
        const Bytes bytes = server.receive();
        CHECK(bytes.size() == kSizes[i % kSizes.size()] && holds(bytes, i));
    }
}

// The server registers its memory for one use. The message that follows the client's operation ends that.
void transfer(const Socket& server, const Socket& client, bool writes, size_t size, uint32_t seed)
{
    alignas(kPageBytes) static std::array<uint8_t, kMostBytes> servers, clients;
    CHECK(size <= kMostBytes);
    const std::span remote = std::span{servers}.first(size), local = std::span{clients}.first(size);
    fill(writes ? local : remote, seed);

    rds_rdma_cookie_t cookie = 0;
    server.send_control(client, RDS_CMSG_RDMA_MAP,
                        rds_get_mr_args{.vec = {reinterpret_cast<uintptr_t>(remote.data()), size},
                                        .cookie_addr = reinterpret_cast<uintptr_t>(&cookie),
                                        .flags = RDS_RDMA_USE_ONCE | RDS_RDMA_INVALIDATE | RDS_RDMA_READWRITE});
    client.receive();
    const rds_iovec vector{reinterpret_cast<uintptr_t>(local.data()), size};
    client.send_control(server, RDS_CMSG_RDMA_ARGS,
                        rds_rdma_args{.cookie = cookie,
                                      .remote_vec = {0, size},
                                      .local_vec_addr = reinterpret_cast<uintptr_t>(&vector),
                                      .nr_local = 1,
                                      .flags = writes ? __u64{RDS_RDMA_READWRITE} : __u64{RDS_RDMA_FENCE}});
    server.receive();
    CHECK(holds(writes ? remote : local, seed));
}

}  // namespace

int main(int argc, char** argv)
{
    if (argc != 6) {
        std::fprintf(stderr, "usage: %s SERVER_ADDRESS CLIENT_ADDRESS MESSAGES WRITE_BYTES READ_BYTES\n", argv[0]);
        return 2;
    }
    const Socket server{argv[1]}, client{argv[2]};
    send_messages(server, client, std::stoi(argv[3]));
    for (uint32_t round = 0; round < 3; ++round) {
        transfer(server, client, true, std::stoi(argv[4]), 2 * round);
        transfer(server, client, false, std::stoi(argv[5]), 2 * round + 1);
    }
}
