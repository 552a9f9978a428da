/* Windows that rest on RMA: they work from several threads, and while their target makes no call. */
#include "mpi_check.h"
#include <pthread.h>
#include <sched.h>
#include <string.h>

enum { THREADS = 2, ROUNDS = 10, LENGTH = 100003 };

static MPI_Win window;
static struct {
    long tickets, least, sums[100];
    volatile long flag;
    uint8_t bytes[LENGTH];
} exposed;

#define AT(field) ((MPI_Aint)((char *)&exposed.field - (char *)&exposed))

/* One element and many, which an MPI may treat differently, at the same place. */
static void *accumulate(void *unused)
{
    long ones[COUNT(exposed.sums)], ticket, least = 0;
    for (int i = 0; i < COUNT(ones); i++)
        ones[i] = 1;
    for (int round = 0; round < ROUNDS; round++, least = ticket + 1) {
        MPI_Accumulate(ones, COUNT(ones), MPI_LONG, 0, AT(sums), COUNT(ones), MPI_LONG, MPI_SUM, window);
        MPI_Accumulate(ones, 1, MPI_LONG, 0, AT(sums), 1, MPI_LONG, MPI_SUM, window);
        MPI_Fetch_and_op(ones, &ticket, MPI_LONG, 0, AT(tickets), MPI_SUM, window);
        MPI_Win_flush(0, window);
        CHECK(ticket >= least);
    }
    return unused;
}

static void from_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, accumulate, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    long mine = -1 - rank;
    MPI_Accumulate(&mine, 1, MPI_LONG, 0, AT(least), 1, MPI_LONG, MPI_MIN, window);
    MPI_Win_flush(0, window);
    MPI_Barrier(WORLD);
    MPI_Win_sync(window);
    CHECK(rank > 0 || exposed.least == -size);
    long each = size * THREADS * ROUNDS;
    CHECK(rank > 0 || (exposed.tickets == each && exposed.sums[0] == 2 * each && exposed.sums[99] == each));
}

/* The last rank only watches its memory. Rank 0 first reaches it while it is still in MPI, which may need that. */
static void absent_target(void)
{
    uint8_t *out = filled(LENGTH, 1), *in = calloc(LENGTH, 1);
    long flag;
    if (rank == 0) {
        MPI_Get(&flag, 1, MPI_LONG, size - 1, AT(flag), 1, MPI_LONG, window);
        MPI_Win_flush(size - 1, window);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        flag = 1;
        MPI_Put(out, LENGTH, MPI_BYTE, size - 1, AT(bytes), LENGTH, MPI_BYTE, window);
        MPI_Win_flush(size - 1, window);
        MPI_Get(in, LENGTH, MPI_BYTE, size - 1, AT(bytes), LENGTH, MPI_BYTE, window);
        MPI_Win_flush(size - 1, window);
        CHECK(holds(in, LENGTH, 1));
        MPI_Put(&flag, 1, MPI_LONG, size - 1, AT(flag), 1, MPI_LONG, window);
        MPI_Win_flush(size - 1, window);
    } else if (rank == size - 1) {
        while (!exposed.flag)
            sched_yield();
        CHECK(holds(exposed.bytes, LENGTH, 1));
    }
    free(out);
    free(in);
}

int main(void)
{
    start(MPI_THREAD_MULTIPLE);
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    from_threads();
    absent_target();
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return finish();
}
