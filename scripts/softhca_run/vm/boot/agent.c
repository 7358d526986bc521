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
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum Kind { kSpawn, kChore, kAttach, kSignal, kStdin, kResize, kTaken, kReady, kFed, kStdout, kStderr, kExit };
enum Stream { kOutput, kErrors, kInput, kStreams };
enum { kMaxJobs = 256, kMaxPayload = 1 << 17, kMaxInput = 1 << 16, kChunk = 16384, kWindow = 16 };
enum { kCannotRun = 126, kRefreshMs = 100 };

struct __attribute__((packed)) Frame {
    uint64_t job;
    uint32_t kind;
    uint32_t value;  // A signal number, an exit status, or a terminal's rows and columns in 16 bits each.
    uint32_t length;
};

// An attached job is one that a user sits at. It has input, and may have a terminal. Its output waits while the host
// has not taken the last kWindow chunks, so that a slow reader holds up no other job.
struct Job {
    uint64_t id;
    pid_t pid;
    bool attached;
    int streams[kStreams];  // Our ends, or -1.
    unsigned untaken;
    uint32_t begin, end;  // What is left of `input`. The host sends more only after kFed.
    char input[kMaxInput];
};

static int port;
static char* variable;  // One more for each job's environment, as NAME=VALUE, or null.
static struct Job* jobs[kMaxJobs];
static int job_count;
static glob_t fresh_mounts;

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

// An overlay never asks again about a name that it has looked up, and so would hide the host's changes. Remounting
// makes it forget every name that is not in use.
static void refresh_mounts(bool even_if_recent)
{
    static int64_t last_ms;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (!even_if_recent && now_ms - last_ms < kRefreshMs)
        return;
    last_ms = now_ms;
    for (size_t i = 0; i < fresh_mounts.gl_pathc; ++i)
        mount(NULL, fresh_mounts.gl_pathv[i], NULL, MS_REMOUNT, NULL);
}

static void close_stream(struct Job* job, enum Stream stream)
{
    close(job->streams[stream]);
    job->streams[stream] = -1;
}

// Returns the job's end. Any user may open it again, as /dev/stdout for instance.
static int make_pipe(struct Job* job, enum Stream stream, posix_spawn_file_actions_t* actions)
{
    const int ours = stream == kInput;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || fchmod(ends[0], 0666) != 0 || fcntl(ends[ours], F_SETFL, O_NONBLOCK) != 0)
        err(1, "pipe");
    job->streams[stream] = ends[ours];
    posix_spawn_file_actions_adddup2(actions, ends[!ours], stream == kInput ? STDIN_FILENO : STDOUT_FILENO + stream);
    return ends[!ours];
}

static void resize(const struct Job* job, uint32_t size)
{
    ioctl(job->streams[kOutput], TIOCSWINSZ, &(struct winsize){.ws_row = size >> 16, .ws_col = size & 0xffff});
}

// The job opens its end itself, in its new session, which makes that its controlling terminal.
static void make_terminal(struct Job* job, uint32_t size, posix_spawn_file_actions_t* actions)
{
    const int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master < 0 || unlockpt(master) != 0 || chmod(ptsname(master), 0666) != 0)
        err(1, "terminal");
    job->streams[kOutput] = master;
    job->streams[kInput] = fcntl(master, F_DUPFD_CLOEXEC, 0);
    resize(job, size);
    posix_spawn_file_actions_addopen(actions, STDIN_FILENO, ptsname(master), O_RDWR, 0);
    posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDERR_FILENO);
}

// Returns an errno. All but kSpawn get busybox's shell, which starts sooner and has its tools built in.
static int start(struct Job* job, struct Frame frame, char* command)
{
    const uint32_t terminal_size = frame.value;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int theirs[kStreams] = {-1, -1, -1};
    if (terminal_size != 0)
        make_terminal(job, terminal_size, &actions);
    for (int stream = 0; terminal_size == 0 && stream < (job->attached ? kStreams : kInput); ++stream)
        theirs[stream] = make_pipe(job, stream, &actions);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    char* arguments[] = {"sh", "-c", command, NULL};
    char* environment[] = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C", variable, NULL};
    const char* shell = frame.kind == kSpawn ? "/bin/sh" : "/run/busybox";
    const int error = posix_spawn(&job->pid, shell, &actions, &attributes, arguments, environment);

    posix_spawn_file_actions_destroy(&actions);
    for (int stream = 0; stream < kStreams; ++stream)
        close(theirs[stream]);
    return error;
}

static void refuse(uint64_t id, const char* cause)
{
    char text[128];
    const int length = snprintf(text, sizeof text, "the guest cannot start a command: %s\n", cause);
    report((struct Frame){.kind = kStderr, .job = id, .length = length}, text);
    report((struct Frame){.kind = kExit, .job = id, .value = kCannotRun}, NULL);
}

static void discard(struct Job* job)
{
    for (int stream = 0; stream < kStreams; ++stream)
        close_stream(job, stream);
    free(job);
}

static void spawn(struct Frame frame, char* command)
{
    struct Job* job = job_count < kMaxJobs ? calloc(1, sizeof *job) : NULL;
    if (job == NULL)
        return refuse(frame.job, "too many are running");
    job->id = frame.job;
    job->attached = frame.kind == kAttach;
    memset(job->streams, -1, sizeof job->streams);
    if (job->attached)
        refresh_mounts(true);

    const int error = start(job, frame, command);
    if (error != 0) {
        discard(job);
        return refuse(frame.job, strerror(error));
    }
    jobs[job_count++] = job;
}

// If the job has closed its end, the host is left waiting, and so reads no more.
static void feed(struct Job* job)
{
    const ssize_t done = write(job->streams[kInput], job->input + job->begin, job->end - job->begin);
    if (done < 0 && errno != EAGAIN)
        close_stream(job, kInput);
    if (done > 0 && (job->begin += done) == job->end)
        report((struct Frame){.kind = kFed, .job = job->id}, NULL);
}

static void take_input(struct Job* job, const char* bytes, uint32_t length)
{
    if (length == 0 || length > kMaxInput)
        return close_stream(job, kInput);
    memcpy(job->input, bytes, length);
    job->begin = 0;
    job->end = length;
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

    if (frame.kind == kSpawn || frame.kind == kChore || frame.kind == kAttach)
        return spawn(frame, payload);
    for (int i = 0; i < job_count; ++i) {
        struct Job* job = jobs[i];
        if (job->id != frame.job)
            continue;
        if (frame.kind == kSignal)
            kill(-job->pid, (int)frame.value);
        else if (frame.kind == kStdin)
            take_input(job, payload, frame.length);
        else if (frame.kind == kResize)
            resize(job, frame.value);
        else if (frame.kind == kTaken)
            --job->untaken;
    }
}

// Returns whether there was anything to relay.
static bool relay(struct Job* job, enum Stream stream)
{
    static char chunk[kChunk];
    const ssize_t length = read(job->streams[stream], chunk, sizeof chunk);
    if (length > 0) {
        report((struct Frame){.kind = kStdout + stream, .job = job->id, .length = length}, chunk);
        job->untaken += job->attached;
    } else if (length == 0 || errno != EAGAIN) {
        close_stream(job, stream);
    }
    return length > 0;
}

// Whatever the command left running in its process group ends with it. A process that has left the group could write
// for ever, so only as much is relayed as the largest pipe holds.
static void finish(struct Job* job, int status)
{
    kill(-job->pid, SIGKILL);
    for (int stream = 0; stream < kInput; ++stream)
        for (int chunks = 0; chunks < (1 << 20) / kChunk && relay(job, stream); ++chunks)
            continue;
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    report((struct Frame){.kind = kExit, .job = job->id, .value = code}, NULL);
    discard(job);
}

static void reap(int signals)
{
    struct signalfd_siginfo ignored;
    if (read(signals, &ignored, sizeof ignored) < 0)
        err(1, "read a signal");
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (int i = 0; i < job_count; ++i) {
            if (jobs[i]->pid == pid) {
                finish(jobs[i], status);
                jobs[i] = jobs[--job_count];
            }
        }
    }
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

static struct pollfd watch(const struct Job* job, enum Stream stream)
{
    const bool wanted = stream == kInput ? job->begin < job->end : job->untaken < kWindow;
    return (struct pollfd){.fd = wanted ? job->streams[stream] : -1, .events = stream == kInput ? POLLOUT : POLLIN};
}

static void serve_once(int signals)
{
    struct pollfd watched[2 + kStreams * kMaxJobs];
    struct pollfd* streams = watched + 2;
    const int stream_count = kStreams * job_count;
    watched[0] = (struct pollfd){.fd = port, .events = POLLIN};
    watched[1] = (struct pollfd){.fd = signals, .events = POLLIN};
    for (int i = 0; i < stream_count; ++i)
        streams[i] = watch(jobs[i / kStreams], i % kStreams);

    if (poll(watched, 2 + stream_count, job_count > 0 && fresh_mounts.gl_pathc > 0 ? kRefreshMs / 2 : -1) < 0)
        return;
    refresh_mounts(false);
    for (int i = 0; i < stream_count; ++i) {
        if (streams[i].revents != 0 && i % kStreams == kInput)
            feed(jobs[i / kStreams]);
        else if (streams[i].revents != 0)
            relay(jobs[i / kStreams], i % kStreams);
    }
    if (watched[1].revents != 0)
        reap(signals);
    if (watched[0].revents != 0)
        serve_request();
}

int main(int argc, char** argv)
{
    variable = argc > 1 ? argv[1] : NULL;
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    const int signals = signalfd(-1, &children, SFD_CLOEXEC);

    glob("/run/fresh/*", 0, NULL, &fresh_mounts);
    // Every program is started by way of these links, and a name that is in use is never looked up again.
    for (const char* const* link = (const char*[]){"/bin", "/sbin", "/lib", "/lib64", NULL}; *link != NULL; ++link)
        open(*link, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    port = open_port();
    report((struct Frame){.kind = kReady}, NULL);
    for (;;)
        serve_once(signals);
}
