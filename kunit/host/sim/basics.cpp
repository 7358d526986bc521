// SPDX-License-Identifier: GPL-2.0
// Random bytes, and the report of a broken rule.
#include <cstdio>
#include <cstdlib>

#include "kunit/host/sim/world.h"

namespace sim {
namespace {

std::string placed(const std::string& what)
{
    const World* world = World::current();
    if (world == nullptr)
        return what;
    return what + " (seed " + std::to_string(world->seed) + ", at " + std::to_string(world->now()) + " ns)";
}

}  // namespace

std::function<void(const std::string&)> failure_handler;

void fail(const std::string& what)
{
    if (!failure_handler)
        die(what);
    failure_handler(placed(what));
}

void die(const std::string& what)
{
    std::fflush(stdout);
    std::fprintf(stderr, "simulator: %s\n", placed(what).c_str());
    std::abort();
}

// Checking each store would make this the slowest part of most tests.
__attribute__((no_sanitize("address", "undefined"))) void Random::fill(std::span<u8> bytes)
{
    u8* at = bytes.data();
    u8* const end = at + bytes.size();
    u64 value = next() | 1;
    while (at != end) {
        value ^= value << 13;
        value ^= value >> 7;
        value ^= value << 17;
        if (end - at >= 8) {
            __builtin_memcpy(at, &value, 8);
            at += 8;
        } else {
            *at++ = static_cast<u8>(value);
        }
    }
}

Bytes Random::bytes(size_t count)
{
    Bytes result(count);
    fill(result);
    return result;
}

}  // namespace sim
