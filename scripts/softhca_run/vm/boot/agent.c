// SPDX-License-Identifier: GPL-2.0
// Process 1 of the guest: runs the shell commands that the host sends over a virtio port, and relays what they do.
// ../channel.py is the other end.

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum Kind { kSpawn, kSignal, kStdin, kReady, kFed, kStdout, kStderr, kExit };
enum { kMaxJobs = 256, kMaxPayload = 1 << 17, kMaxInput = 1 << 16, kChunk = 16384 };

struct Frame {
    uint32_t kind;
    uint32_t job;
    uint32_t value;  // Whether the host will feed a new job, a signal number or an exit status.
    uint32_t length;
};

struct Job {
    uint32_t id;
    pid_t pid;  // Zero in a free slot.
};

static int port;
static char* variable;  // One more for each job's environment, as NAME=VALUE, or null.
static struct Job jobs[kMaxJobs];
// The port, the children's signals, the pipe of `input` while it has bytes left, then two pipes for each job.
static struct pollfd watched[3 + 2 * kMaxJobs];

// The standard input of the one job that the host feeds. The host sends more only after kFed.
static struct {
    int pipe;
    uint32_t job, begin, end;
    char bytes[kMaxInput];
} input = {.pipe = -1};

static struct pollfd* pipe_of(int slot, int stream)
{
    return &watched[3 + 2 * slot + stream];
}

static void receive(void* buffer, size_t length)
{
    for (ssize_t done; length > 0; length -= done, buffer = (char*)buffer + done)
        if ((done = read(port, buffer, length)) <= 0)
            err(1, "read from the host");
}

static void transmit(const void* buffer, size_t length)
{
    for (ssize_t done; length > 0; length -= done, buffer = (const char*)buffer + done)
        if ((done = write(port, buffer, length)) <= 0)
            err(1, "write to the host");
}

static void report(struct Frame frame, const void* payload)
{
    transmit(&frame, sizeof frame);
    transmit(payload, frame.length);
}

// Any user may open it again, as /dev/stdout for instance.
static void make_pipe(int ends[2], int ours)
{
    if (pipe2(ends, O_CLOEXEC) != 0 || fchmod(ends[0], 0666) != 0 || fcntl(ends[ours], F_SETFL, O_NONBLOCK) != 0)
        err(1, "pipe");
}

static void end_input(void)
{
    close(input.pipe);
    input.pipe = watched[2].fd = -1;
}

// If the job has closed its end, the host is left waiting, and so reads no more.
static void feed(void)
{
    const ssize_t done = write(input.pipe, input.bytes + input.begin, input.end - input.begin);
    if (done < 0 && errno != EAGAIN)
        end_input();
    if (done > 0 && (input.begin += done) == input.end) {
        watched[2].fd = -1;
        report((struct Frame){.kind = kFed, .job = input.job}, NULL);
    }
}

static void take_input(struct Frame frame, const char* payload)
{
    if (frame.job != input.job)
        return;
    if (frame.length == 0 || frame.length > kMaxInput)
        return end_input();
    memcpy(input.bytes, payload, frame.length);
    input.begin = 0;
    input.end = frame.length;
    watched[2].fd = input.pipe;
}

static void spawn(uint32_t id, char* command, int fed)
{
    int slot = 0;
    while (jobs[slot].pid != 0)
        if (++slot == kMaxJobs)
            errx(1, "too many commands at once");

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int pipes[2][2];
    for (int stream = 0; stream < 2; ++stream) {
        make_pipe(pipes[stream], 0);
        pipe_of(slot, stream)->fd = pipes[stream][0];
        posix_spawn_file_actions_adddup2(&actions, pipes[stream][1], STDOUT_FILENO + stream);
    }
    int feeding[2] = {-1, -1};
    if (fed) {
        make_pipe(feeding, 1);
        end_input();
        input.pipe = feeding[1];
        input.job = id;
        posix_spawn_file_actions_adddup2(&actions, feeding[0], STDIN_FILENO);
    }

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    char* arguments[] = {"sh", "-c", command, NULL};
    char* environment[] = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C", variable, NULL};
    const int error = posix_spawn(&jobs[slot].pid, "/bin/sh", &actions, &attributes, arguments, environment);
    if (error != 0)
        errx(1, "spawn: %s", strerror(error));
    jobs[slot].id = id;

    posix_spawn_file_actions_destroy(&actions);
    close(feeding[0]);
    close(pipes[0][1]);
    close(pipes[1][1]);
}

static void serve_request(void)
{
    static char payload[kMaxPayload];
    struct Frame frame;
    receive(&frame, sizeof frame);
    if (frame.length >= sizeof payload)
        errx(1, "command too long");
    receive(payload, frame.length);
    payload[frame.length] = '\0';

    if (frame.kind == kSpawn)
        return spawn(frame.job, payload, (int)frame.value);
    if (frame.kind == kStdin)
        return take_input(frame, payload);
    for (int slot = 0; slot < kMaxJobs; ++slot)
        if (jobs[slot].pid != 0 && jobs[slot].id == frame.job)
            kill(-jobs[slot].pid, (int)frame.value);
}

static void close_pipe(int slot, int stream)
{
    close(pipe_of(slot, stream)->fd);
    pipe_of(slot, stream)->fd = -1;
}

// Returns whether there was anything to relay.
static int relay(int slot, int stream)
{
    static char chunk[kChunk];
    const ssize_t length = read(pipe_of(slot, stream)->fd, chunk, sizeof chunk);
    if (length > 0)
        report((struct Frame){.kind = kStdout + stream, .job = jobs[slot].id, .length = length}, chunk);
    if (length == 0)
        close_pipe(slot, stream);
    return length > 0;
}

static void finish(int slot, int status)
{
    // Whatever the command left running in its process group ends with it.
    kill(-jobs[slot].pid, SIGKILL);
    for (int stream = 0; stream < 2; ++stream) {
        while (relay(slot, stream))
            continue;
        close_pipe(slot, stream);
    }
    if (jobs[slot].id == input.job)
        end_input();
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    report((struct Frame){.kind = kExit, .job = jobs[slot].id, .value = code}, NULL);
    jobs[slot].pid = 0;
}

static void reap(int signals)
{
    struct signalfd_siginfo ignored;
    if (read(signals, &ignored, sizeof ignored) < 0)
        err(1, "read a signal");
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (int slot = 0; slot < kMaxJobs; ++slot)
            if (jobs[slot].pid == pid)
                finish(slot, status);
}

// The host's port is always number 1, and may appear a moment after its driver has loaded.
static int open_port(void)
{
    glob_t found;
    while (glob("/dev/vport*p1", 0, NULL, &found) != 0)
        usleep(10000);
    const int descriptor = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        err(1, "open %s", found.gl_pathv[0]);
    globfree(&found);
    return descriptor;
}

int main(int argc, char** argv)
{
    variable = argc > 1 ? argv[1] : NULL;
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);

    const nfds_t count = sizeof watched / sizeof *watched;
    for (nfds_t i = 0; i < count; ++i)
        watched[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    watched[2].events = POLLOUT;
    watched[0].fd = port = open_port();
    watched[1].fd = signalfd(-1, &children, SFD_CLOEXEC);
    report((struct Frame){.kind = kReady}, NULL);

    for (;;) {
        if (poll(watched, count, -1) <= 0)
            continue;
        for (int slot = 0; slot < kMaxJobs; ++slot)
            for (int stream = 0; stream < 2; ++stream)
                if (pipe_of(slot, stream)->revents != 0)
                    relay(slot, stream);
        if (watched[2].revents != 0)
            feed();
        if (watched[1].revents != 0)
            reap(watched[1].fd);
        if (watched[0].revents != 0)
            serve_request();
    }
}
