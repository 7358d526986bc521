// SPDX-License-Identifier: GPL-2.0
// Forks, waits and reads /proc.
#include "support/process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <random>

namespace support {

int rounds()
{
    const char* given = std::getenv("ROUNDS");
    return given ? std::stoi(given) : 3;
}

void pause_up_to(int microseconds)
{
    static thread_local std::minstd_rand chance{1};
    usleep(chance() % microseconds);
}

pid_t in_child(const Devices& devices, const std::function<void(const Devices&)>& body)
{
    const pid_t child = fork();
    if (child != 0)
        return child;
    const auto reopen = [](const Device& device) { return Device{device.context()->device->name, device.gid_index()}; };
    try {
        body({reopen(devices.server), reopen(devices.client)});
    } catch (const std::exception& failure) {
        std::printf("in a child: %s\n", failure.what());
        _exit(1);
    }
    _exit(0);
}

int status_of(pid_t child)
{
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    return status;
}

long kib_in(const std::string& file, const std::string& name)
{
    std::ifstream lines{file};
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with(name + ":"))
            return std::stol(line.substr(name.size() + 1));
    }
    fail(file + " has no " + name);
}

long object_count(const Device& device, const std::string& kind)
{
    std::ifstream objects{std::string{"/sys/kernel/debug/softhca/"} + device.context()->device->name + "/objects"};
    std::string name;
    for (long count = 0; objects >> name >> count;) {
        if (name == kind)
            return count;
    }
    fail("the device does not count " + kind);
}

}  // namespace support
