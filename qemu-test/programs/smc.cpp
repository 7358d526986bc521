// SPDX-License-Identifier: GPL-2.0
// An echo server and its client on SMC sockets, and the little of smc-tools that tests need, since Debian lacks it.
#include <arpa/inet.h>
#include <linux/genetlink.h>
#include <linux/smc.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#include "support/device.h"

using namespace support;

namespace {

using Bytes = std::vector<uint8_t>;

constexpr size_t kChunkBytes = 50'000;

// Sends a generic netlink request with one string attribute, and returns the attributes of the first reply.
Bytes ask(uint16_t family, uint8_t command, uint16_t flags, uint16_t attribute, const std::string& value)
{
    struct {
        nlmsghdr header;
        genlmsghdr generic;
        nlattr attribute;
        std::array<char, 4096> value;
    } message{.header = {.nlmsg_type = family, .nlmsg_flags = static_cast<uint16_t>(NLM_F_REQUEST | flags)},
              .generic = {.cmd = command, .version = 1},
              .attribute = {static_cast<uint16_t>(NLA_HDRLEN + value.size() + 1), attribute}};
    value.copy(message.value.data(), value.size());
    message.header.nlmsg_len = NLMSG_LENGTH(GENL_HDRLEN + (value.empty() ? 0 : NLA_ALIGN(message.attribute.nla_len)));

    const int netlink = socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);
    CHECK_EQ(send(netlink, &message, message.header.nlmsg_len, 0), message.header.nlmsg_len);
    const ssize_t bytes = recv(netlink, &message, sizeof(message), 0);
    CHECK(bytes > 0);
    close(netlink);
    if (message.header.nlmsg_type == NLMSG_ERROR)
        must(-static_cast<nlmsgerr*>(NLMSG_DATA(&message.header))->error);
    const auto* start = reinterpret_cast<uint8_t*>(&message);
    return {start + NLMSG_LENGTH(GENL_HDRLEN), start + message.header.nlmsg_len};
}

Bytes find(const Bytes& attributes, uint16_t type)
{
    nlattr header{};
    for (size_t at = 0; at < attributes.size(); at += NLA_ALIGN(header.nla_len)) {
        std::memcpy(&header, &attributes[at], sizeof(header));
        if ((header.nla_type & NLA_TYPE_MASK) == type)
            return {&attributes[at] + NLA_HDRLEN, &attributes[at] + header.nla_len};
    }
    fail("the reply lacks attribute " + std::to_string(type));
}

uint16_t smc_family()
{
    const Bytes reply = ask(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 0, CTRL_ATTR_FAMILY_NAME, SMC_GENL_FAMILY_NAME);
    uint16_t family = 0;
    std::memcpy(&family, find(reply, CTRL_ATTR_FAMILY_ID).data(), sizeof(family));
    return family;
}

void print_first_device()
{
    const Bytes device = find(ask(smc_family(), SMC_NETLINK_GET_DEV_SMCR, NLM_F_DUMP, 0, ""), SMC_GEN_DEV_SMCR);
    std::puts(reinterpret_cast<const char*>(find(device, SMC_NLA_DEV_IB_NAME).data()));
}

// Only version 2 of SMC-R runs on RoCEv2, and only between hosts that share an enterprise ID.
void add_enterprise_id(std::string id)
{
    id.resize(SMC_MAX_EID_LEN, ' ');
    ask(smc_family(), SMC_NETLINK_ADD_UEID, NLM_F_ACK, SMC_NLA_EID_TABLE_ENTRY, id);
}

int open_socket(const char* address, int (*attach)(int, const sockaddr*, socklen_t))
{
    sockaddr_in server{.sin_family = AF_INET, .sin_port = htons(18635)};
    CHECK_EQ(inet_pton(AF_INET, address, &server.sin_addr), 1);
    const int smc = socket(AF_SMC, SOCK_STREAM, 0);
    must(attach(smc, reinterpret_cast<sockaddr*>(&server), sizeof(server)));
    return smc;
}

void echo(int client)
{
    Bytes chunk(kChunkBytes);
    while (recv(client, chunk.data(), chunk.size(), MSG_WAITALL) == kChunkBytes)
        send(client, chunk.data(), chunk.size(), MSG_NOSIGNAL);
    close(client);
}

[[noreturn]] void serve(const char* address)
{
    const int listener = open_socket(address, bind);
    must(listen(listener, 1));
    std::fputs("listening\n", stdout);
    std::fflush(stdout);
    for (;;)
        std::thread{echo, accept(listener, nullptr, nullptr)}.detach();
}

void call(const char* address, size_t bytes)
{
    const int server = open_socket(address, connect);
    Bytes chunk(kChunkBytes), echoed(kChunkBytes);
    for (size_t done = 0; done < bytes; done += kChunkBytes) {
        fill(chunk, done);
        CHECK_EQ(send(server, chunk.data(), chunk.size(), MSG_NOSIGNAL), kChunkBytes);
        CHECK_EQ(recv(server, echoed.data(), echoed.size(), MSG_WAITALL), kChunkBytes);
        CHECK(echoed == chunk);
    }
}

}  // namespace

int main(int argc, char** argv)
{
    const std::string command = argc > 1 ? argv[1] : "";
    if (command == "device" && argc == 2) {
        print_first_device();
    } else if (command == "eid" && argc == 3) {
        add_enterprise_id(argv[2]);
    } else if (command == "serve" && argc == 3) {
        serve(argv[2]);
    } else if (command == "call" && argc == 4) {
        call(argv[2], std::stoi(argv[3]));
    } else {
        std::fprintf(stderr, "usage: %s device | eid ID | serve ADDRESS | call ADDRESS BYTES\n", argv[0]);
        return 2;
    }
}
