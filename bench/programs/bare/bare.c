// See mpi.h. Shared memory is at one address in both processes, so they exchange plain pointers.
#define _GNU_SOURCE
#include "mpi.h"
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LARGE_PAGE = 2 << 20, SHARE = 64 << 20, ALL = LARGE_PAGE + 2 * SHARE, COLLAPSE = 25 };
// Up to IN_NOTE doubles travel with the flag. From SPLIT on, each process does half of the work.
enum { IN_NOTE = 30, SPLIT = 1024 };

// What a process says in one step. It has two, so that it can go a step ahead of its reader.
struct note {
    _Alignas(256) atomic_ulong step;
    union {
        double values[IN_NOTE];
        struct {
            double *out, *in;
        };
    };
};

int bare_rank;
static struct note (*notes)[2];
static char *heap;
static unsigned long step;

static struct note *next_note(void) { return &notes[bare_rank][(step + 1) % 2]; }

// Posts the next note, and waits for the peer's.
static struct note *exchange(void) {
    struct note *mine = next_note(), *theirs = &notes[!bare_rank][++step % 2];
    atomic_store_explicit(&mine->step, step, memory_order_release);
    while (atomic_load_explicit(&theirs->step, memory_order_acquire) != step) __builtin_ia32_pause();
    return theirs;
}

static double *exchange_values(double *values, int count) {
    memcpy(next_note()->values, values, count * sizeof *values);
    return exchange()->values;
}

static struct note *exchange_buffers(double *out, double *in) {
    next_note()->out = out, next_note()->in = in;
    return exchange();
}

void bare_barrier(void) { exchange(); }

void bare_transfer(double *buffer, int count, int root) {
    int sends = bare_rank == root;
    if (count <= IN_NOTE) {
        double *values = exchange_values(buffer, sends ? count : 0);
        if (!sends) memcpy(buffer, values, count * sizeof *buffer);
        return;
    }
    double *theirs = exchange_buffers(buffer, buffer)->in;
    int pulled = count < SPLIT ? count : count / 16 * 8;
    if (sends) memcpy(theirs + pulled, buffer + pulled, (count - pulled) * sizeof *buffer);
    else memcpy(buffer, theirs, pulled * sizeof *buffer);
    exchange();
}

void bare_alltoall(double *out, double *in, int count) {
    int mine = bare_rank * count, other = !bare_rank * count, is_small = count <= IN_NOTE;
    double *theirs = is_small ? exchange_values(out + other, count) : exchange_buffers(out, in)->out + mine;
    memcpy(in + other, theirs, count * sizeof *in);
    memcpy(in + mine, out + mine, count * sizeof *in);
    if (!is_small) exchange();
}

void bare_allreduce(double *restrict out, double *restrict in, int count) {
    if (count < SPLIT) {
        double *restrict theirs = count <= IN_NOTE ? exchange_values(out, count) : exchange_buffers(out, in)->out;
        for (int i = 0; i < count; i++) in[i] = out[i] + theirs[i];
    } else {
        struct note *peer = exchange_buffers(out, in);
        double *restrict their_out = peer->out, *restrict their_in = peer->in;
        int half = count / 16 * 8, end = bare_rank ? count : half;
        for (int i = bare_rank * half; i < end; i++) their_in[i] = in[i] = out[i] + their_out[i];
    }
    if (count > IN_NOTE) exchange();
}

void *bare_allocate(size_t bytes) { return (heap += bytes) - bytes; }

void *bare_peers(void *mine) { return (char *)mine + (bare_rank ? -SHARE : SHARE); }

double bare_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

// Pins the process to the first or second CPU that it may use.
static void pin(void) {
    cpu_set_t allowed, one;
    CPU_ZERO(&one);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) abort();
    for (int cpu = 0, seen = 0; seen <= bare_rank; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == bare_rank) CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0) abort();
}

void bare_start(void) {
    int fd = memfd_create("bare", 0);
    char *room = mmap(NULL, ALL + LARGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *all = room + -(uintptr_t)room % LARGE_PAGE;
    if (ftruncate(fd, ALL) != 0 || mmap(all, ALL, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != all) abort();
    for (long at = 0; at < ALL; at += LARGE_PAGE) all[at] = 0;
    // Without large pages, as on an old kernel, it still runs.
    madvise(all, ALL, COLLAPSE);
    bare_rank = fork() == 0;
    if (bare_rank) prctl(PR_SET_PDEATHSIG, SIGKILL);
    pin();
    notes = (void *)all, heap = all + LARGE_PAGE + bare_rank * SHARE;
}

void bare_finish(void) {
    int status = 0;
    if (!bare_rank && (wait(&status) < 0 || status != 0)) exit(1);
}
