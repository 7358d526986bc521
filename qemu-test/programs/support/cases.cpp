// SPDX-License-Identifier: GPL-2.0
// Makes each case a test of GoogleTest's. Only this file includes its header, which is slow to compile.
#include "support/cases.h"

#include <gtest/gtest.h>

#include <cstdio>

namespace support {
namespace {

char** arguments;

class Case : public testing::Test {
public:
    explicit Case(void (*body)(const Devices&)) : body_(body) {}

private:
    void TestBody() override
    {
        body_({{arguments[1], std::stoi(arguments[2])}, {arguments[3], std::stoi(arguments[4])}});
    }

    void (*body_)(const Devices&);
};

}  // namespace

Link::Link(const Devices& devices, const QpOptions& for_server, const QpOptions& for_client)
    : server(devices.server, for_server), client(devices.client, for_client)
{
    connect(server, client);
}

bool add_case(const char* name, void (*body)(const Devices&), Where where)
{
    return testing::RegisterTest("case", name, nullptr, nullptr, where.file, where.line,
                                 [body] { return new Case{body}; });
}

int run_cases(int argc, char** argv)
{
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    testing::InitGoogleTest(&argc, argv);
    if (argc != 5) {
        std::fprintf(stderr, "usage: %s SERVER_DEVICE GID_INDEX CLIENT_DEVICE GID_INDEX [--gtest_OPTION...]\n",
                     argv[0]);
        return 2;
    }
    arguments = argv;
    return RUN_ALL_TESTS();
}

}  // namespace support
