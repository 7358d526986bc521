// SPDX-License-Identifier: GPL-2.0
// Ownership of memory from the environment, so that a half-built object unwinds by itself.
#pragma once

#include <new>

#include "core/base/result.h"

namespace softhca {

// The base of every object that is allocated on its own. Make one with make<T>().
class Allocated : Immovable {
public:
    static void* operator new(size_t bytes, Sleep sleep) noexcept { return allocate(bytes, sleep); }
    static void operator delete(void* memory) { env_free(memory); }  // NOLINT(misc-new-delete-overloads)
};

template <typename T>
class Owned {
public:
    Owned() = default;
    explicit Owned(T* object) : object_(object) {}
    Owned(Owned&& other) noexcept : object_(other.release()) {}
    template <typename Derived>
    requires std::is_convertible_v<Derived*, T*> Owned(Owned<Derived>&& other) : object_(other.release()) {}
    ~Owned() { delete object_; }

    Owned& operator=(Owned other) noexcept
    {
        std::swap(object_, other.object_);
        return *this;
    }

    explicit operator bool() const { return object_ != nullptr; }
    T& operator*() const { return *object_; }
    T* operator->() const { return object_; }
    T* get() const { return object_; }
    T* release() { return std::exchange(object_, nullptr); }

private:
    T* object_ = nullptr;
};

template <typename T, Sleep kSleep = Sleep::kAllowed, typename... Arguments>
Result<Owned<T>> make(Arguments&&... arguments)
{
    if (T* object = new (kSleep) T(std::forward<Arguments>(arguments)...))
        return Owned<T>{object};
    return Errno::kNoMemory;
}

// Puts an object back as it was constructed.
template <typename T, typename... Arguments>
void renew(T& object, Arguments&&... arguments)
{
    object.~T();
    ::new (&object) T(std::forward<Arguments>(arguments)...);
}

// A zeroed array whose length is chosen at run time.
template <typename T>
class Array {
    static_assert(std::is_trivially_destructible_v<T>);

public:
    Array() = default;
    Array(Array&& other) noexcept : items_(std::exchange(other.items_, {})) {}
    ~Array() { env_free(items_.data()); }

    Array& operator=(Array other) noexcept
    {
        std::swap(items_, other.items_);
        return *this;
    }

    Errno allocate(size_t count, Sleep sleep = Sleep::kAllowed)
    {
        *this = {};
        if (count == 0)
            return Errno::kOk;
        void* memory = softhca::allocate(count * sizeof(T), sleep);  // NOLINT(bugprone-sizeof-expression)
        if (memory == nullptr)
            return Errno::kNoMemory;
        items_ = {static_cast<T*>(memory), count};
        return Errno::kOk;
    }

    T& operator[](size_t index) const { return items_.data()[index]; }
    T* data() const { return items_.data(); }
    size_t size() const { return items_.size(); }
    std::span<T> span() const { return items_; }

private:
    std::span<T> items_;
};

}  // namespace softhca
