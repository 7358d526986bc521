// SPDX-License-Identifier: GPL-2.0
// on-node NAME COMMAND...: runs a command on one of the nodes that ../../nodes.py has made, with the caller's user,
// environment and directory. A command of one word is a shell script, unless "--" comes before it. It is set-user-ID
// root, in the guest only.

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

enum { kCannotRun = 126, kNotFound = 127, kFailed = 255 };  // As a shell and ssh have them.

// Each node has its own of these, under /run/nodes/NAME.
static const char* const kOwnPaths[] = {"/dev/shm", "/sys/class", "/sys/devices", "/proc/sys/kernel/random/boot_id"};

static char* path_of(const char* directory, const char* node, const char* rest)
{
    char* path;
    if (asprintf(&path, "%s/%s%s", directory, node, rest) < 0)
        err(kFailed, NULL);
    return path;
}

static void enter(const char* node)
{
    const int ipc = open(path_of("/run/nodes", node, "/ipc"), O_RDONLY | O_CLOEXEC);
    const int net = open(path_of("/run/netns", node, ""), O_RDONLY | O_CLOEXEC);
    if (ipc < 0 || net < 0 || strchr(node, '/') != NULL)
        errx(kFailed, "there is no node '%s'; /run/nodes/hosts lists them", node);
    if (setns(ipc, CLONE_NEWIPC) != 0 || setns(net, CLONE_NEWNET) != 0 || unshare(CLONE_NEWNS | CLONE_NEWUTS) != 0 ||
        mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) != 0 || sethostname(node, strlen(node)) != 0)
        err(kFailed, "enter %s", node);
    for (size_t i = 0; i < sizeof kOwnPaths / sizeof *kOwnPaths; ++i)
        if (mount(path_of("/run/nodes", node, kOwnPaths[i]), kOwnPaths[i], NULL, MS_BIND, NULL) != 0)
            err(kFailed, "mount %s", kOwnPaths[i]);
}

// The C library hides LD_LIBRARY_PATH, TMPDIR and others from a set-user-ID program, but the kernel still has them.
static void restore(FILE* environment)
{
    size_t size = 0;
    for (char* variable = NULL; getdelim(&variable, &size, '\0', environment) > 0; variable = NULL, size = 0)
        putenv(variable);
}

int main(int count, char** words)
{
    if (count < 3)
        errx(kFailed, "usage: on-node NAME COMMAND [ARGUMENT...]");
    FILE* environment = fopen("/proc/self/environ", "re");
    enter(words[1]);
    if (environment == NULL || setuid(getuid()) != 0)
        err(kFailed, "become the caller again");
    restore(environment);

    char** command = &words[count > 3 && strcmp(words[2], "--") == 0 ? 3 : 2];
    if (count == 3)
        execl("/bin/sh", "sh", "-c", *command, NULL);
    else
        execvp(*command, command);
    err(errno == ENOENT ? kNotFound : kCannotRun, "%s", *command);
}
