// Two PEs, with OpenSHMEM 1.4's calls. Prints "operation bytes microseconds-a-call", and checks what each delivers.
// Built for the bare processes, it has only the first two operations.
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST = 1 << 17 };
static const double SECONDS_EACH = 0.02;
static int me;
static long *flag, *out, *in, *work, *syncs, stamp;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void check(int is_right) {
    if (!is_right) fprintf(stderr, "PE %d got a wrong result\n", me), exit(1);
}

static long value(int pe, long index) { return 4 * index + 2 * stamp + pe; }

static void pingpong(long count, long calls) {
    static long sent;
    for (long i = 0; i < calls; i++) {
        sent++;
        if (me == 0) shmem_putmem(flag, &sent, count * 8, 1);
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, sent);
        if (me == 1) shmem_putmem(flag, &sent, count * 8, 0);
    }
}

static void barrier(long count, long calls) {
    (void)count;
    for (long i = 0; i < calls; i++) shmem_barrier_all();
}

#ifndef BARE
static void copy(long count, long calls) {
    static void *(*volatile function)(void *, const void *, size_t) = memcpy;
    for (long i = 0; me == 0 && i < calls; i++) function(in, out, count * 8);
}

static void put(long count, long calls) {
    for (long i = 0; me == 0 && i < calls; i++) shmem_putmem(in, out, count * 8, 1), shmem_quiet();
}

static void get(long count, long calls) {
    for (long i = 0; me == 0 && i < calls; i++) shmem_getmem(in, out, count * 8, 1);
}

static void fetch_add(long count, long calls) {
    static long added;
    for (long i = 0; me == 0 && i < calls; i++) check(shmem_long_atomic_fetch_add(flag + 32, count, 1) == added++);
}

// Calls take turns at two sets of work arrays, as the specification asks of those that no barrier separates.
static void sum(long count, long calls) {
    for (long i = 0; i < calls; i++)
        shmem_long_sum_to_all(in, out, count, 0, 0, 2, work + i % 2 * MOST, syncs + i % 2 * SHMEM_REDUCE_SYNC_SIZE);
}
#endif

// What an operation leaves in `in`.
enum result { NOTHING, COPIED, FETCHED, DELIVERED, SUMS };

static double seconds(void (*operation)(long, long), enum result result, long count, long calls) {
    stamp++;
    for (long i = 0; i < count; i++) out[i] = value(me, i);
    shmem_barrier_all();
    double start = now();
    operation(count, calls);
    shmem_barrier_all();
    double spent = now() - start;
    for (long i = 0; i < count; i++) {
        if (result == COPIED && me == 0) check(in[i] == value(0, i));
        if ((result == FETCHED && me == 0) || (result == DELIVERED && me == 1)) check(in[i] == value(!me, i));
        if (result == SUMS) check(in[i] == value(0, i) + value(1, i));
    }
    return spent;
}

// Doubles the number of calls until they take long enough. PE 0 decides.
static void measure(const char *name, void (*operation)(long, long), enum result result, long count) {
    long calls = 2, *is_done = flag + 64;
    for (;; calls *= 2) {
        long is_enough = seconds(operation, result, count, calls) >= SECONDS_EACH;
        if (me == 0) shmem_putmem(is_done, &is_enough, 8, 1);
        shmem_barrier_all();
        if (me == 0 ? is_enough : *is_done) break;
    }
    double spent = seconds(operation, result, count, calls);
    if (me == 0) printf("%s %ld %.5f\n", name, count * 8, spent / calls * 1e6);
}

int main(void) {
    shmem_init();
    me = shmem_my_pe();
    flag = shmem_calloc(512, 8), out = shmem_calloc(MOST, 8), in = shmem_calloc(MOST, 8);
    work = shmem_calloc(2 * MOST, 8), syncs = shmem_calloc(512, 8);
    measure("pingpong", pingpong, NOTHING, 1);
    measure("barrier", barrier, NOTHING, 0);
#ifndef BARE
    for (int i = 0; i < 2 * SHMEM_REDUCE_SYNC_SIZE; i++) syncs[i] = SHMEM_SYNC_VALUE;
    measure("fetch-add", fetch_add, NOTHING, 1);
    static const long counts[] = {1, 1 << 9, MOST};
    for (int i = 0; i < 3; i++) measure("sum", sum, SUMS, counts[i]);
    for (int i = 0; i < 3; i++) measure("get", get, FETCHED, counts[i]);
    for (int i = 0; i < 3; i++) measure("put", put, DELIVERED, counts[i]);
    measure("memcpy", copy, COPIED, MOST);
#endif
    shmem_finalize();
}
