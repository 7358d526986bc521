// SPDX-License-Identifier: GPL-2.0
// A connection over which two test programs swap addresses and keep in step.
#pragma once

#include <string>
#include <type_traits>

#include "support/check.h"

namespace support {

class Peer {
public:
    // With an empty address, waits for the other program to call. Otherwise calls it there.
    explicit Peer(const std::string& address, const std::string& port = "18600");
    // The same at a path, which reaches across network namespaces and needs no link.
    static Peer in_this_guest(const std::string& path, bool listens);
    Peer(const Peer&) = delete;
    ~Peer();

    // Sends ours and returns theirs, as in `qp.connect(peer.exchange(qp.address()))`.
    template <typename T>
    T exchange(T value) const
    {
        static_assert(std::is_trivially_copyable_v<T>);
        swap_bytes(&value, sizeof(value));
        return value;
    }

    // Returns once the other program has called it too.
    void meet() const { exchange('.'); }

private:
    explicit Peer(int socket) : socket_(socket) {}
    void swap_bytes(void* bytes, size_t size) const;

    int socket_;
};

}  // namespace support
