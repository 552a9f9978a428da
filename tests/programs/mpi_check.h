/* What the MPI test programs share: checks that end the job, and bytes that tell one message from another. */
#pragma once

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static int rank, size;

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "rank %d: %s:%d: %s\n", rank, __func__, __LINE__, #condition);                             \
            MPI_Abort(WORLD, 99);                                                                                      \
        }                                                                                                              \
    } while (0)

static inline void start(int threading)
{
    int provided;
    MPI_Init_thread(NULL, NULL, threading, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(provided >= threading);
}

/* Rank 0 says "ok" only if every rank has come this far. */
static inline int finish(void)
{
    MPI_Barrier(WORLD);
    MPI_Finalize();
    if (rank == 0)
        puts("ok");
    return 0;
}

static inline uint8_t pattern(uint32_t seed, uint32_t index)
{
    return ((seed * 7919 + index + 1) * 2654435761u) >> 24;
}

static inline uint8_t *fill(uint8_t *bytes, int length, int seed)
{
    CHECK(bytes != NULL || length == 0);
    for (int i = 0; i < length; i++)
        bytes[i] = pattern(seed, i);
    return bytes;
}

static inline uint8_t *filled(int length, int seed)
{
    return fill(malloc(length), length, seed);
}

static inline int holds(const uint8_t *bytes, int length, int seed)
{
    for (int i = 0; i < length; i++)
        if (bytes[i] != pattern(seed, i))
            return 0;
    return 1;
}

static inline int describes(const MPI_Status *status, int source, int tag, int length)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    return status->MPI_SOURCE == source && status->MPI_TAG == tag && count == length;
}
