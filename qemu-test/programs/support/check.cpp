// SPDX-License-Identifier: GPL-2.0
// Words the messages of failed checks.
#include "support/check.h"

#include <cstring>
#include <stdexcept>
#include <thread>

namespace support {

void fail(const std::string& why, Where where)
{
    throw std::runtime_error(std::string(where.file) + ":" + std::to_string(where.line) + ": " + why);
}

void fail_with_errno(int error, Where where)
{
    fail(std::strerror(error), where);
}

void must(int status, Where where)
{
    if (status != 0)
        fail_with_errno(status < 0 ? errno : status, where);
}

void check_equal(long long actual, long long expected, const char* text, Where where)
{
    if (actual != expected)
        fail(std::string(text) + ": got " + std::to_string(actual) + ", not " + std::to_string(expected), where);
}

bool eventually(const std::function<bool()>& condition, Duration limit)
{
    const auto deadline = std::chrono::steady_clock::now() + limit;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline)
            return condition();
        // A guest has few CPUs, and the device's workers need them.
        std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return true;
}

}  // namespace support
