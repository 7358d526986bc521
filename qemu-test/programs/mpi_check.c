// SPDX-License-Identifier: GPL-2.0
// Collectives and one-sided operations, with every value checked. Built by each MPI's own compiler wrapper.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kCount = 20000 };

static int rank, ranks;

static long value(int owner, long index)
{
    return owner * 1000003L + index;
}

static void expect(const char* what, long got, long wanted)
{
    if (got == wanted)
        return;
    fprintf(stderr, "rank %d: %s gave %ld, and not %ld\n", rank, what, got, wanted);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check_collectives(const long* mine, long* result)
{
    MPI_Allreduce(mine, result, kCount, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    for (long i = 0; i < kCount; ++i)
        expect("allreduce", result[i], value(ranks * (ranks - 1) / 2, ranks * i));

    const int share = kCount / ranks;
    MPI_Alltoall(mine, share, MPI_LONG, result, share, MPI_LONG, MPI_COMM_WORLD);
    for (int i = 0; i < share * ranks; ++i)
        expect("alltoall", result[i], value(i / share, rank * share + i % share));

    for (long i = 0; i < kCount; ++i)
        result[i] = mine[i];
    MPI_Bcast(result, kCount, MPI_LONG, ranks - 1, MPI_COMM_WORLD);
    for (long i = 0; i < kCount; ++i)
        expect("bcast", result[i], value(ranks - 1, i));
}

// Each window is kCount values and a counter.
static void check_one_sided(const long* mine, long* result)
{
    const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    long* exposed = calloc(kCount + 1, sizeof *exposed);
    MPI_Win window;
    MPI_Win_create(exposed, (kCount + 1) * sizeof *exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &window);

    MPI_Win_fence(0, window);
    MPI_Put(mine, kCount, MPI_LONG, next, 0, kCount, MPI_LONG, window);
    MPI_Win_fence(0, window);
    MPI_Get(result, kCount, MPI_LONG, next, 0, kCount, MPI_LONG, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (long i = 0; i < kCount; ++i) {
        expect("put", exposed[i], value(previous, i));
        expect("get", result[i], mine[i]);
    }

    long one = 1, ticket, tickets;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, kCount, MPI_SUM, window);
    MPI_Win_unlock(0, window);
    ticket = 1L << ticket;
    MPI_Allreduce(&ticket, &tickets, 1, MPI_LONG, MPI_BOR, MPI_COMM_WORLD);
    expect("fetch and add", tickets, (1L << ranks) - 1);
    MPI_Win_free(&window);
    free(exposed);
}

int main(int count, char** words)
{
    static long mine[kCount], result[kCount];
    char node[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Get_processor_name(node, &length);
    for (long i = 0; i < kCount; ++i)
        mine[i] = value(rank, i);

    check_collectives(mine, result);
    check_one_sided(mine, result);
    printf("rank %d on %s is right\n", rank, node);
    return MPI_Finalize();
}
