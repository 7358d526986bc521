// SPDX-License-Identifier: GPL-2.0
// Makes the connection between two test programs.
#include "support/peer.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <memory>

namespace support {

Peer::Peer(const std::string& address, const std::string& port)
{
    const bool listens = address.empty();
    const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    CHECK_EQ(getaddrinfo(listens ? "::" : address.c_str(), port.c_str(), &hints, &found), 0);
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> place{found, freeaddrinfo};

    socket_ = socket(place->ai_family, SOCK_STREAM, 0);
    if (!listens) {
        must(connect(socket_, place->ai_addr, place->ai_addrlen));
        return;
    }
    const int listener = socket_;
    const int on = 1;
    must(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
    must(bind(listener, place->ai_addr, place->ai_addrlen));
    must(listen(listener, 1));
    socket_ = accept(listener, nullptr, nullptr);
    close(listener);
    CHECK(socket_ >= 0);
}

Peer Peer::in_this_guest(const std::string& path, bool listens)
{
    sockaddr_un name{.sun_family = AF_UNIX};
    path.copy(name.sun_path, sizeof(name.sun_path) - 1);
    const auto* place = reinterpret_cast<const sockaddr*>(&name);
    const int own = socket(AF_UNIX, SOCK_STREAM, 0);
    if (!listens) {
        CHECK(eventually([&] { return connect(own, place, sizeof(name)) == 0; }));
        return Peer{own};
    }
    must(bind(own, place, sizeof(name)));
    must(listen(own, 1));
    const int accepted = accept(own, nullptr, nullptr);
    close(own);
    unlink(path.c_str());
    CHECK(accepted >= 0);
    return Peer{accepted};
}

Peer::~Peer()
{
    close(socket_);
}

void Peer::swap_bytes(void* bytes, size_t size) const
{
    CHECK_EQ(send(socket_, bytes, size, MSG_NOSIGNAL), size);
    CHECK_EQ(recv(socket_, bytes, size, MSG_WAITALL), size);
}

}  // namespace support
