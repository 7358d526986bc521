// SPDX-License-Identifier: GPL-2.0
// Lets a 9p server that listens on a Unix socket serve clients over RDMA, where each message is one SEND.
#include <endian.h>
#include <rdma/rdma_verbs.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#include "support/device.h"

using namespace support;

namespace {

constexpr const char* kPort = "5640";
constexpr uint32_t kMessageBytes = 65536;
// The client has up to 32 requests outstanding, and does not retry one that finds no receive.
constexpr uint32_t kReceives = 64;

int call_server(const char* path)
{
    sockaddr_un address{.sun_family = AF_UNIX};
    std::strncpy(address.sun_path, path, sizeof(address.sun_path) - 1);
    const int server = socket(AF_UNIX, SOCK_STREAM, 0);
    must(connect(server, reinterpret_cast<sockaddr*>(&address), sizeof(address)));
    return server;
}

// The buffer has room for one reply, and then for the requests.
struct Connection {
    rdma_cm_id* id;
    int server;
    std::vector<uint8_t> buffer = std::vector<uint8_t>(size_t{1 + kReceives} * kMessageBytes);
    Owned<ibv_mr> mr = own(rdma_reg_msgs(id, buffer.data(), buffer.size()));

    uint8_t* slot(uint64_t index) { return &buffer[index * kMessageBytes]; }

    void post_receive(uint64_t index)
    {
        ibv_sge sge{reinterpret_cast<uintptr_t>(slot(index)), kMessageBytes, mr->lkey};
        ibv_recv_wr wr{.wr_id = index, .sg_list = &sge, .num_sge = 1}, *refused = nullptr;
        must(ibv_post_recv(id->qp, &wr, &refused));
    }

    void relay_requests()
    {
        for (ibv_wc wc; rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS;) {
            CHECK_EQ(write(server, slot(wc.wr_id), wc.byte_len), wc.byte_len);
            post_receive(wc.wr_id);
        }
    }

    // A message starts with its length, which counts itself.
    void relay_replies()
    {
        for (uint32_t length = 0; recv(server, &length, sizeof(length), MSG_PEEK | MSG_WAITALL) == sizeof(length);) {
            length = le32toh(length);
            CHECK(length <= kMessageBytes);
            CHECK_EQ(recv(server, slot(0), length, MSG_WAITALL), length);
            must(rdma_post_send(id, nullptr, slot(0), length, mr.get(), IBV_SEND_SIGNALED));
            if (ibv_wc wc; rdma_get_send_comp(id, &wc) != 1 || wc.status != IBV_WC_SUCCESS)
                return;
        }
    }
};

void serve(rdma_cm_id* id, const char* path)
{
    Connection connection{id, call_server(path)};
    for (uint64_t index = 1; index <= kReceives; ++index)
        connection.post_receive(index);
    must(rdma_accept(id, nullptr));
    const std::jthread replies{&Connection::relay_replies, &connection};
    connection.relay_requests();
}

}  // namespace

int main(int argc, char** argv)
{
    if (argc != 3) {
        std::fprintf(stderr, "usage: %s ADDRESS SOCKET\n", argv[0]);
        return 2;
    }
    const rdma_addrinfo hints{.ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP};
    rdma_addrinfo* address = nullptr;
    must(rdma_getaddrinfo(argv[1], kPort, &hints, &address));
    ibv_qp_init_attr wanted{.cap = {1, kReceives, 1, 1}};
    rdma_cm_id* listener = nullptr;
    must(rdma_create_ep(&listener, address, nullptr, &wanted));
    must(rdma_listen(listener, 1));
    std::fputs("listening\n", stdout);
    std::fflush(stdout);
    for (;;) {
        rdma_cm_id* id = nullptr;
        must(rdma_get_request(listener, &id));
        std::thread{serve, id, argv[2]}.detach();
    }
}
