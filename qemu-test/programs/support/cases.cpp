// SPDX-License-Identifier: GPL-2.0
// Keeps the list of cases, and runs those that the command line names.
#include "support/cases.h"

#include <cstdio>
#include <map>

namespace support {
namespace {

auto& cases()
{
    static std::map<std::string, void (*)(const Devices&)> by_name;
    return by_name;
}

bool run_case(const char* name, char** argv)
{
    try {
        if (!cases().contains(name))
            fail("there is no such case");
        cases()[name]({{argv[1], std::stoi(argv[2])}, {argv[3], std::stoi(argv[4])}});
    } catch (const std::exception& failure) {
        std::printf("%s FAILED: %s\n", name, failure.what());
        return false;
    }
    std::printf("%s passed\n", name);
    return true;
}

}  // namespace

Link::Link(const Devices& devices, const QpOptions& for_server, const QpOptions& for_client)
    : server(devices.server, for_server), client(devices.client, for_client)
{
    connect(server, client);
}

bool add_case(const char* name, void (*body)(const Devices&))
{
    return cases().emplace(name, body).second;
}

int run_cases(int argc, char** argv)
{
    constexpr int kFirstCase = 5;
    if (argc <= kFirstCase) {
        std::fprintf(stderr, "usage: %s SERVER_DEVICE GID_INDEX CLIENT_DEVICE GID_INDEX CASE...\n", argv[0]);
        for (const auto& [name, body] : cases())
            std::fprintf(stderr, "  %s\n", name.c_str());
        return 2;
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    bool passed = true;
    for (int i = kFirstCase; i < argc; ++i)
        passed &= run_case(argv[i], argv);
    return passed ? 0 : 1;
}

}  // namespace support
