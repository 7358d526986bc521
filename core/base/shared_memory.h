// SPDX-License-Identifier: GPL-2.0
// The only code that touches memory which a process can change at any moment. It hands out copies, never pointers.
#pragma once

#include <atomic>

#include "core/base/result.h"

namespace softhca {

// A bounded view. Offsets come from private geometry, so one that is out of range is a bug of ours; it reads as zero.
class SharedView {
public:
    SharedView() = default;
    SharedView(void* memory, size_t bytes) : memory_(static_cast<u8*>(memory)), bytes_(bytes) {}

    size_t size() const { return bytes_; }

    SharedView part(size_t offset, size_t bytes) const
    {
        return holds(offset, bytes) ? SharedView{memory_ + offset, bytes} : SharedView{};
    }

    void read(size_t offset, void* to, size_t bytes) const
    {
        if (bytes == 0)
            return;
        if (holds(offset, bytes))
            copy_bytes(to, memory_ + offset, bytes);
        else
            zero_bytes(to, bytes);
        // Without this the compiler may drop the copy, and read the original again after it was checked.
        asm volatile("" ::: "memory");
    }

    void write(size_t offset, const void* from, size_t bytes) const
    {
        if (bytes != 0 && holds(offset, bytes))
            copy_bytes(memory_ + offset, from, bytes);
    }

    template <typename T>
    T snapshot(size_t offset) const
    {
        T value;
        read(offset, &value, sizeof(T));
        return value;
    }

    template <typename T>
    void put(size_t offset, const T& value) const
    {
        write(offset, &value, sizeof(T));
    }

    // Indices, valid bits and arm words: naturally aligned integers in the host's order.
    template <typename T>
    T load_acquire(size_t offset) const
    {
        return holds_word<T>(offset) ? word<T>(offset).load(std::memory_order_acquire) : T{};
    }

    template <typename T>
    void store_release(size_t offset, T value) const
    {
        if (holds_word<T>(offset))
            word<T>(offset).store(value, std::memory_order_release);
    }

    template <typename T>
    T exchange(size_t offset, T value) const
    {
        return holds_word<T>(offset) ? word<T>(offset).exchange(value) : T{};
    }

    template <typename T>
    T fetch_and(size_t offset, T mask) const
    {
        return holds_word<T>(offset) ? word<T>(offset).fetch_and(mask) : T{};
    }

private:
    bool holds(size_t offset, size_t bytes) const { return INVARIANT(bytes <= bytes_ && offset <= bytes_ - bytes); }

    template <typename T>
    bool holds_word(size_t offset) const
    {
        return holds(offset, sizeof(T)) && INVARIANT(reinterpret_cast<u64>(memory_ + offset) % sizeof(T) == 0);
    }

    template <typename T>
    std::atomic_ref<T> word(size_t offset) const
    {
        return std::atomic_ref<T>{*reinterpret_cast<T*>(memory_ + offset)};
    }

    u8* memory_ = nullptr;
    size_t bytes_ = 0;
};

// Owns the memory behind a view. Creating and destroying one may sleep.
class SharedMemory : public SharedView {
public:
    SharedMemory() = default;
    SharedMemory(SharedMemory&& other) noexcept { swap(other); }

    ~SharedMemory()
    {
        if (ring_.memory != nullptr)
            env_ring_destroy(&ring_);
    }

    SharedMemory& operator=(SharedMemory other) noexcept
    {
        swap(other);
        return *this;
    }

    // `flags` is of enum env_ring_flag. Without a context, nobody can map it. A format whose provider
    // expects certain mmap offsets gives one for each of its rings; otherwise the environment picks them.
    static Result<SharedMemory> create(env_context* context, size_t bytes, u32 flags = 0, u64 mmap_offset = 0)
    {
        env_ring ring{.offset = mmap_offset};
        TRY(from_env(env_ring_create(context, bytes, flags, &ring)));
        return SharedMemory{ring, bytes};
    }

    static Result<SharedMemory> pin(env_context* context, u64 address, size_t bytes)
    {
        env_ring ring{};
        TRY(from_env(env_ring_pin(context, address, bytes, &ring)));
        return SharedMemory{ring, bytes};
    }

    u64 mmap_offset() const { return ring_.offset; }

private:
    SharedMemory(const env_ring& ring, size_t bytes) : SharedView(ring.memory, bytes), ring_(ring) {}

    void swap(SharedMemory& other)
    {
        std::swap<SharedView>(*this, other);
        std::swap(ring_, other.ring_);
    }

    env_ring ring_{};
};

}  // namespace softhca
