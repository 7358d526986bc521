// SPDX-License-Identifier: GPL-2.0
// Measures what perftest cannot, between two devices of one namespace, and prints it as JSON.
//
// usage: bench_qps DEVICE GID_INDEX PEER_DEVICE PEER_GID_INDEX cost QPS
//        bench_qps DEVICE GID_INDEX PEER_DEVICE PEER_GID_INDEX WORK QPS BYTES DEPTH SECONDS
//        bench_qps DEVICE GID_INDEX PEER_DEVICE PEER_GID_INDEX paced 1 PER_SECOND RECEIVES SECONDS
//
// WORK is write, read, send, idle, keys (WRITEs through two keys in turn) or mix (each WRITE followed by a short SEND).
// A stream sleeps on completion events rather than spinning, so the CPU time that it reports is the driver's.

#include <err.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kQueueDepth = 16, kCqEntries = 16384, kMaxQps = 4096, kMaxRdAtomic = 128, kShortBytes = 64 };
// A stream that is very slow goes on for longer, in the hope of enough messages.
enum { kEnoughMessages = 10, kMostStretch = 4 };
enum { kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };

struct Side {
    struct ibv_context* context;
    struct ibv_pd* pd;
    struct ibv_comp_channel* channel;
    struct ibv_cq* cq;
    struct ibv_mr* region;
    struct ibv_mr* alias;
    struct ibv_qp* qps[kMaxQps];
    union ibv_gid gid;
    int gid_index;
    enum ibv_mtu mtu;
};

enum Work { kWrite, kRead, kSend, kIdle, kKeys, kMix, kPaced, kWorks };
static const char* const kWorkNames[] = {"write", "read", "send", "idle", "keys", "mix", "paced"};

struct Stream {
    enum Work work;
    int qps;
    long posted;
    long messages;
    long outstanding;
    long failures;
    long completed[kMaxQps];
    long completed_in_time[kMaxQps];
};

static struct Side local, remote;
static int queue_depth = kQueueDepth;

static void* made(void* object, const char* what)
{
    if (object == NULL)
        err(1, "%s", what);
    return object;
}

static void done(int error, const char* what)
{
    if (error != 0)
        errx(1, "%s: %s", what, strerror(abs(error)));
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

// Adds up the numbers that `format` finds at the start of the file's lines.
static double sum_of(const char* path, const char* format)
{
    FILE* file = made(fopen(path, "r"), path);
    double sum = 0, value;
    for (char line[256]; fgets(line, sizeof line, file) != NULL;)
        if (sscanf(line, format, &value) == 1)
            sum += value;
    fclose(file);
    return sum;
}

// Idle time is accounted exactly, whereas busy time is only sampled at each tick.
static double busy_seconds(void)
{
    return now() * sysconf(_SC_NPROCESSORS_ONLN) - sum_of("/proc/uptime", "%*f %lf");
}

// All memory that is free, on a CPU's own list of free pages, or a process's.
static double kib_outside_the_kernel(void)
{
    return sum_of("/proc/meminfo", "MemFree: %lf") + sum_of("/proc/meminfo", "AnonPages: %lf") +
           sum_of("/proc/zoneinfo", " count: %lf") * sysconf(_SC_PAGESIZE) / 1024;
}

static void open_side(struct Side* side, const char* name, const char* gid_index)
{
    struct ibv_device** device = made(ibv_get_device_list(NULL), "list devices");
    while (*device != NULL && strcmp(ibv_get_device_name(*device), name) != 0)
        ++device;
    side->context = made(ibv_open_device(made(*device, name)), "open the device");
    side->pd = made(ibv_alloc_pd(side->context), "allocate a PD");
    side->channel = made(ibv_create_comp_channel(side->context), "create a channel");
    side->cq = made(ibv_create_cq(side->context, kCqEntries, NULL, side->channel, 0), "create a CQ");
    side->gid_index = atoi(gid_index);
    done(ibv_query_gid(side->context, 1, side->gid_index, &side->gid), "query the GID");
    struct ibv_port_attr port;
    done(ibv_query_port(side->context, 1, &port), "query the port");
    side->mtu = port.active_mtu;
}

static struct ibv_qp* create_qp(const struct Side* side)
{
    struct ibv_qp_init_attr attributes = {
        .send_cq = side->cq,
        .recv_cq = side->cq,
        .cap = {.max_send_wr = queue_depth, .max_recv_wr = queue_depth, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
    };
    return made(ibv_create_qp(side->pd, &attributes), "create a QP");
}

// The timeout and retry counts are perftest's defaults.
static void connect_qp(const struct Side* side, const struct Side* peer, int index)
{
    const int rd_atomic = queue_depth < kMaxRdAtomic ? queue_depth : kMaxRdAtomic;
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .path_mtu = side->mtu,
        .dest_qp_num = peer->qps[index]->qp_num,
        .qp_access_flags = kAccess,
        .ah_attr = {.grh = {.dgid = peer->gid, .sgid_index = side->gid_index, .hop_limit = 64},
                    .is_global = 1,
                    .port_num = 1},
        .max_rd_atomic = rd_atomic,
        .max_dest_rd_atomic = rd_atomic,
        .min_rnr_timer = 12,
        .port_num = 1,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
    struct ibv_qp* qp = side->qps[index];
    done(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS), "INIT");
    attributes.qp_state = IBV_QPS_RTR;
    done(ibv_modify_qp(qp, &attributes,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
         "RTR");
    attributes.qp_state = IBV_QPS_RTS;
    done(ibv_modify_qp(qp, &attributes,
                       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                           IBV_QP_MAX_QP_RD_ATOMIC),
         "RTS");
}

static void connect_all(int qps, size_t bytes)
{
    struct Side* sides[] = {&local, &remote};
    for (int i = 0; i < 2; ++i) {
        void* buffer = memset(made(aligned_alloc(4096, bytes), "allocate a buffer"), 'a' + i, bytes);
        sides[i]->region = made(ibv_reg_mr(sides[i]->pd, buffer, bytes, kAccess), "register a buffer");
        sides[i]->alias = made(ibv_reg_mr(sides[i]->pd, buffer, bytes, kAccess), "register a buffer again");
        for (int qp = 0; qp < qps; ++qp)
            sides[i]->qps[qp] = create_qp(sides[i]);
    }
    for (int qp = 0; qp < qps; ++qp) {
        connect_qp(&local, &remote, qp);
        connect_qp(&remote, &local, qp);
    }
    usleep(50000);  // Until the extensions have been agreed, requests go as plain RC.
}

static void post_receive(int qp)
{
    struct ibv_sge whole = {(uintptr_t)remote.region->addr, remote.region->length, remote.region->lkey};
    struct ibv_recv_wr request = {.wr_id = qp, .sg_list = &whole, .num_sge = 1}, *refused;
    done(ibv_post_recv(remote.qps[qp], &request, &refused), "post a receive");
}

// Returns how many had been used.
static int repost_receives(void)
{
    struct ibv_wc completions[64];
    const int count = ibv_poll_cq(remote.cq, 64, completions);
    for (int i = 0; i < count; ++i)
        if (completions[i].status == IBV_WC_SUCCESS)
            post_receive((int)completions[i].wr_id);
    return count;
}

static void post(struct Stream* stream, int qp)
{
    const enum Work work = stream->work;
    const struct ibv_mr* target = work == kKeys && stream->posted % 2 ? remote.alias : remote.region;
    struct ibv_sge whole = {(uintptr_t)local.region->addr, local.region->length, local.region->lkey};
    struct ibv_sge start = {whole.addr, kShortBytes, whole.lkey};
    struct ibv_send_wr notice = {
        .wr_id = qp, .sg_list = &start, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
    struct ibv_send_wr request = {
        .wr_id = qp,
        .next = work == kMix ? &notice : NULL,
        .sg_list = &whole,
        .num_sge = 1,
        .opcode = work == kRead ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
        .send_flags = work == kMix ? 0 : IBV_SEND_SIGNALED,
        .wr.rdma = {(uintptr_t)target->addr, target->rkey},
    };
    if (work == kSend || work == kPaced)
        request.opcode = IBV_WR_SEND;
    struct ibv_send_wr* refused;
    done(ibv_post_send(local.qps[qp], &request, &refused), "post");
    ++stream->outstanding;
    ++stream->posted;
}

static void sleep_until_event(const struct Side* side, double deadline)
{
    struct pollfd channel = {.fd = side->channel->fd, .events = POLLIN};
    if (poll(&channel, 1, abs((int)((deadline - now()) * 1000)) + 1) != 1)
        return;
    struct ibv_cq* cq;
    void* context;
    done(ibv_get_cq_event(side->channel, &cq, &context), "get an event");
    ibv_ack_cq_events(cq, 1);
    done(ibv_req_notify_cq(cq, 0), "arm the CQ");
}

// Returns how many there were. With `refill`, each success is posted again.
static int take_completions(struct Stream* stream, bool refill)
{
    struct ibv_wc completions[64];
    const int count = ibv_poll_cq(local.cq, 64, completions);
    if (count < 0)
        errx(1, "poll failed");
    if (count != 0 && (stream->work == kSend || stream->work == kMix))
        repost_receives();
    for (int i = 0; i < count; ++i) {
        --stream->outstanding;
        if (completions[i].status != IBV_WC_SUCCESS) {
            ++stream->failures;
            continue;
        }
        ++stream->completed[completions[i].wr_id];
        ++stream->messages;
        if (refill)
            post(stream, (int)completions[i].wr_id);
    }
    return count;
}

// Takes completions until the deadline, or until none is owed.
static void pump(struct Stream* stream, double deadline, bool refill)
{
    while (stream->outstanding > 0 && now() < deadline)
        if (take_completions(stream, refill) == 0)
            sleep_until_event(&local, deadline);
}

static void fill(struct Stream* stream, int depth)
{
    done(ibv_req_notify_cq(local.cq, 0), "arm the CQ");
    for (int i = 0; i < depth * stream->qps; ++i) {
        if (stream->work == kSend || stream->work == kMix)
            post_receive(i % stream->qps);
        post(stream, i % stream->qps);
    }
}

// Keeps every QP busy for `seconds`, then gives the last requests as long again to finish.
static void measure_stream(struct Stream* stream, int depth, double seconds)
{
    const double start = now(), busy_before = busy_seconds();
    fill(stream, depth);
    int stretch = 0;
    do
        pump(stream, start + ++stretch * seconds, true);
    while (stream->messages < kEnoughMessages && stretch < kMostStretch);
    memcpy(stream->completed_in_time, stream->completed, sizeof stream->completed);
    pump(stream, start + (stretch + 1) * seconds, false);
    const double elapsed = now() - start, busy = busy_seconds() - busy_before;

    int dead = 0;
    printf("{\"messages_in_time\": [");
    for (int qp = 0; qp < stream->qps; ++qp) {
        struct ibv_qp_attr attributes;
        struct ibv_qp_init_attr initial;
        done(ibv_query_qp(local.qps[qp], &attributes, IBV_QP_STATE, &initial), "query a QP");
        dead += attributes.qp_state == IBV_QPS_ERR;
        printf("%s%ld", qp == 0 ? "" : ", ", stream->completed_in_time[qp]);
    }
    printf("], \"messages\": %ld, \"unfinished\": %ld, \"dead\": %d, \"seconds\": %f, \"cpu_seconds\": %f}\n",
           stream->messages, stream->outstanding + stream->failures, dead, elapsed > seconds ? elapsed : seconds, busy);
}

static void* receive_until(void* deadline)
{
    while (now() < *(double*)deadline)
        if (repost_receives() == 0)
            sleep_until_event(&remote, *(double*)deadline);
    return NULL;
}

// Offers SENDs at a steady rate, to a thread that sleeps until each comes and then posts its receive again.
static void measure_paced(struct Stream* stream, double per_second, int receives, double seconds)
{
    for (int i = 0; i < receives; ++i)
        post_receive(0);
    done(ibv_req_notify_cq(remote.cq, 0), "arm the CQ");
    const double start = now();
    double end = start + seconds;
    pthread_t receiver;
    done(pthread_create(&receiver, NULL, receive_until, &end), "start a thread");
    for (double time = start; time < end && stream->failures == 0; time = now()) {
        take_completions(stream, false);
        while (stream->posted < (time - start) * per_second && stream->outstanding < queue_depth)
            post(stream, 0);
        usleep(200);
    }
    pthread_join(receiver, NULL);
    printf("{\"per_second\": %f}\n", stream->messages / seconds);
}

static void measure_idle(struct Stream* stream, int depth, double seconds)
{
    fill(stream, depth);
    pump(stream, now() + 30, false);
    if (stream->outstanding + stream->failures > 0)
        errx(1, "the QPs do not work");
    usleep(300000);
    const double busy_before = busy_seconds();
    usleep(seconds * 1e6);
    printf("{\"seconds\": %f, \"cpu_seconds\": %f}\n", seconds, busy_seconds() - busy_before);
}

static void measure_cost(int qps)
{
    const double outside_before = kib_outside_the_kernel(), start = now();
    for (int qp = 0; qp < qps; ++qp)
        local.qps[qp] = create_qp(&local);
    const double creating = now() - start, kib = outside_before - kib_outside_the_kernel(), middle = now();
    for (int qp = 0; qp < qps; ++qp)
        done(ibv_destroy_qp(local.qps[qp]), "destroy a QP");
    printf("{\"kib_per_qp\": %f, \"seconds_per_qp\": %.9f}\n", kib / qps, (creating + now() - middle) / qps);
}

int main(int argc, char** argv)
{
    static struct Stream stream;
    const bool cost = argc == 7 && strcmp(argv[5], "cost") == 0;
    if ((!cost && argc != 10) || (stream.qps = atoi(argv[6])) < 1 || stream.qps > kMaxQps)
        errx(2, "bad arguments: see the head of bench_qps.c");
    open_side(&local, argv[1], argv[2]);
    open_side(&remote, argv[3], argv[4]);
    if (cost) {
        measure_cost(stream.qps);
        return 0;
    }

    while (strcmp(argv[5], kWorkNames[stream.work]) != 0)
        if (++stream.work == kWorks)
            errx(2, "there is no such work: %s", argv[5]);
    const int depth = atoi(argv[8]);
    const int entries = stream.work == kPaced ? 256 + depth : stream.work == kMix ? 2 * depth : depth;
    queue_depth = entries > queue_depth ? entries : queue_depth;
    connect_all(stream.qps, stream.work == kPaced ? kShortBytes : atol(argv[7]));
    if (stream.work == kPaced)
        measure_paced(&stream, atof(argv[7]), depth, atof(argv[9]));
    else
        (stream.work == kIdle ? measure_idle : measure_stream)(&stream, depth, atof(argv[9]));
    return 0;
}
