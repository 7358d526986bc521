// SPDX-License-Identifier: GPL-2.0
// Errors that end up as a verb's errno, and values that may be one instead.
#pragma once

#include "core/base/types.h"

namespace softhca {

// Linux's numbers. An error from the environment keeps its own, named here or not.
enum class [[nodiscard]] Errno : int{
    kOk = 0,        kNotPermitted = 1, kNoEntry = 2, kInterrupted = 4, kAgain = 11,
    kNoMemory = 12, kBadAddress = 14,  kBusy = 16,   kInvalid = 22,    kNotSupported = 95,
};

constexpr Errno from_env(int result)
{
    return static_cast<Errno>(-result);
}

template <typename T>
class [[nodiscard]] Result {
public:
    template <typename From>
    requires std::is_convertible_v<From&&, T> Result(From&& value) : value_(std::forward<From>(value)) {}
    template <typename From>
    Result(Result<From>&& other) : value_(other ? T(other.take()) : T{}), error_(other.error())
    {
    }
    Result(Errno error) : error_(error) {}

    explicit operator bool() const { return error_ == Errno::kOk; }
    Errno error() const { return error_; }
    T& operator*() { return value_; }
    T* operator->() { return &value_; }
    T take() { return std::move(value_); }

private:
    T value_{};
    Errno error_ = Errno::kOk;
};

}  // namespace softhca

// Returns from the calling function if `expression`, an Errno, is an error.
#define TRY(expression)                                                                                                \
    do {                                                                                                               \
        if (const ::softhca::Errno error_ = (expression); error_ != ::softhca::Errno::kOk)                             \
            return error_;                                                                                             \
    } while (false)

// Likewise for a Result, and otherwise yields its value.
#define TRY_GET(...)                                                                                                   \
    ({                                                                                                                 \
        auto result_ = (__VA_ARGS__);                                                                                  \
        TRY(result_.error());                                                                                          \
        result_.take();                                                                                                \
    })
