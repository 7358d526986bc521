// SPDX-License-Identifier: GPL-2.0
// Checks that end the current case, with a message that says where and why. They throw, since GoogleTest's ASSERT
// leaves only the function that it is in, and cannot be used in one that returns a value.
#pragma once

#include <cerrno>
#include <chrono>
#include <functional>
#include <string>

namespace support {

// Debian 12's clang-tidy has no std::source_location.
struct Where {
    static Where current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

    const char* file;
    int line;
};
using Duration = std::chrono::milliseconds;

// How long to wait for something that must happen, and to watch for something that must not.
constexpr Duration kPatience{30'000};
constexpr Duration kQuiet{100};

[[noreturn]] void fail(const std::string& why, Where where = Where::current());
[[noreturn]] void fail_with_errno(int error, Where where = Where::current());

// For calls that return null and set errno.
template <typename T>
T* must(T* made, Where where = Where::current())
{
    if (!made)
        fail_with_errno(errno, where);
    return made;
}

// For calls that return an error number, or -1 with errno set.
void must(int status, Where where = Where::current());

void check_equal(long long actual, long long expected, const char* text, Where where = Where::current());

// Asks until the answer is yes or the time is up, and returns the last answer.
bool eventually(const std::function<bool()>& condition, Duration limit = kPatience);

}  // namespace support

#define CHECK(...) ((__VA_ARGS__) ? void() : support::fail("not true: " #__VA_ARGS__))
#define CHECK_EQ(actual, expected) support::check_equal((actual), (expected), #actual " == " #expected)
