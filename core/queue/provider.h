// SPDX-License-Identifier: GPL-2.0
// What a format needs in order to speak its provider's ABI: the private data of verbs, and queues in regions.
#pragma once

#include "core/base/owned.h"

namespace softhca {

// A provider's private request and reply. Using one may sleep. A kernel consumer's reads as zeroes and takes no reply.
class Call {
public:
    explicit Call(env_call* call) : call_(call) {}

    template <typename T>
    Result<T> request() const
    {
        T value{};
        if (call_ != nullptr)
            TRY(from_env(env_call_read(call_, &value, sizeof(T))));
        return value;
    }

    template <typename T>
    Errno reply(const T& value) const
    {
        static_assert(std::has_unique_object_representations_v<T>, "padding would show the process our stack");
        return call_ != nullptr ? from_env(env_call_reply(call_, &value, sizeof(T))) : Errno::kOk;
    }

    template <typename T>
    Errno write(u64 address, const T& value) const
    {
        static_assert(std::has_unique_object_representations_v<T>, "padding would show the process our stack");
        return call_ != nullptr ? from_env(env_call_write(call_, address, &value, sizeof(T))) : Errno::kOk;
    }

    size_t reply_room() const { return call_ != nullptr ? env_call_reply_room(call_) : 0; }

private:
    env_call* call_;
};

// Memory that a provider registered in order to hold a queue. It is destroyed when the region is.
class QueueMemory : public Allocated {
public:
    virtual ~QueueMemory() = default;
};

}  // namespace softhca
