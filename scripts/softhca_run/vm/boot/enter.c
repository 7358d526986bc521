// SPDX-License-Identifier: GPL-2.0
// enter ROOT DIRECTORY UID GID[,GID...] [NAME=VALUE...] -- COMMAND...: the last steps before a user's command. It is
// linked statically, so that ROOT need have no shell or tool of its own.

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kCannotRun = 126, kNotFound = 127 };  // As a shell has them.

// The first group is the primary one.
static void become(const char* user, char* group_list)
{
    static gid_t groups[NGROUPS_MAX];
    size_t count = 0;
    while (group_list != NULL && count < NGROUPS_MAX)
        groups[count++] = strtoul(strsep(&group_list, ","), NULL, 10);
    if (setgroups(count, groups) != 0 || setgid(groups[0]) != 0 || setuid(strtoul(user, NULL, 10)) != 0)
        err(kCannotRun, "become user %s", user);
}

int main(int count, char** words)
{
    program_invocation_short_name = "softhca-run";
    if (count < 7)
        errx(kCannotRun, "there is no command");
    if (chroot(words[1]) != 0 || chdir(words[2]) != 0)
        err(kCannotRun, "the guest cannot enter %s", words[2]);
    become(words[3], words[4]);
    for (words += 5; strcmp(*words, "--") != 0; ++words)
        putenv(*words);
    execvp(words[1], &words[1]);
    err(errno == ENOENT ? kNotFound : kCannotRun, "%s", words[1]);
}
