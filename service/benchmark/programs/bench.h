// What the programs of `cnw bench` share. Each is started as PROGRAM RANKS SECONDS ROOM DIRECTORY: the ranks that it
// should find, the time to spend measuring, the bytes that one array may have, and the place for its files.
//
// Rank 0 prints the results, as lines that records.rs reads. Without WITH_MPI, a program is a job of one rank.
#pragma once
#define _GNU_SOURCE
#include <cpuid.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#ifdef WITH_MPI
#include <mpi.h>
#define WORLD MPI_COMM_WORLD
#endif

#define RECORD "@bench "

enum { PAGE = 4096 };

static int rank, ranks = 1;
static double budget;
static size_t room;
static const char *directory;

// Ends the job. MPI_Abort could lose the message, and every launcher ends a job whose rank has failed.
__attribute__((format(printf, 2, 3), noreturn)) static inline void fail(const char *kind, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, RECORD "%s rank %d: %s\n", kind, rank, text);
    exit(1);
}

// CHECK is for results, and NEED for what the system may refuse.
#define CHECK(condition, ...) ((condition) ? (void)0 : fail("wrong", __VA_ARGS__))
#define NEED(condition, what) ((condition) ? (void)0 : fail("error", "cannot %s: %s", what, strerror(errno)))

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// Blocks start at a page under every allocator, since the speed of a copy depends on alignment. None is ever freed.
static inline void *allocate(size_t bytes) {
    char *block = malloc(bytes + PAGE);
    NEED(block, "allocate memory");
    return block + -(uintptr_t)block % PAGE;
}

// Knuth's 64-bit linear congruential generator. Its high bits are the good ones.
#define MULTIPLIER 6364136223846793005u
#define INCREMENT 1442695040888963407u
static inline uint64_t next_random(uint64_t state) { return state * MULTIPLIER + INCREMENT; }

static inline void barrier(void) {
#ifdef WITH_MPI
    MPI_Barrier(WORLD);
#endif
}

// The greatest of the ranks' values.
static inline double greatest(double value) {
#ifdef WITH_MPI
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, WORLD);
#endif
    return value;
}

// Has every rank do the same number of steps, at most `most`, in about `seconds`. Returns how many, and what they took.
static inline long paced(void (*steps)(long first, long end), double seconds, long most, double *spent) {
    long done = 0, batch = 1;
    *spent = 0;
    barrier();
    do {
        double start = now();
        steps(done, done + batch);
        done += batch;
        // The time to agree is left out, since it is MPI's and not that of the steps.
        *spent += greatest(now() - start);
        double fitting = (seconds - *spent) / *spent * done;
        batch = fitting < 3 * done ? (long)fitting : 3 * done;
        if (batch > most - done) batch = most - done;
    } while (batch > done / 8);
    return done;
}

// `bytes` is the size of a message, or 0.
static inline void figure(const char *name, size_t bytes, double value) {
    if (rank == 0) printf(RECORD "figure %s %zu %.6g\n", name, bytes, value);
}

static inline void start(int argc, char **argv) {
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
#endif
    if (argc != 5) fail("error", "the arguments are RANKS SECONDS ROOM DIRECTORY");
    if (ranks != atoi(argv[1]))
        fail("error", "the job's size is %d, not %s; if the launcher is another MPI's, name its compiler with -mpicc",
             ranks, argv[1]);
    budget = atof(argv[2]), room = strtoull(argv[3], NULL, 10), directory = argv[4];
    // Nothing is written while anything is timed.
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
}

static inline void describe_node(void) {
    unsigned brand[13] = {0}, hypervisor[5] = {0};
    for (unsigned *part = brand, leaf = 0x80000002; leaf <= 0x80000004; part += 4, leaf++)
        __get_cpuid(leaf, &part[0], &part[1], &part[2], &part[3]);
    printf(RECORD "processor %s\n", (char *)brand);
    __cpuid(0x40000000, hypervisor[0], hypervisor[1], hypervisor[2], hypervisor[3]);
    if (!strcmp((char *)&hypervisor[1], "TCGTCGTCGTCG")) printf(RECORD "emulated\n");
    struct utsname system;
    if (!uname(&system)) printf(RECORD "kernel %s %s\n", system.sysname, system.release);
}

#ifdef WITH_MPI
static inline void describe_job(void) {
    static char name[MPI_MAX_PROCESSOR_NAME], library[MPI_MAX_LIBRARY_VERSION_STRING];
    char(*names)[sizeof name] = rank == 0 ? allocate(ranks * sizeof name) : NULL;
    int length, hosts = 1;
    MPI_Get_processor_name(name, &length);
    MPI_Gather(name, sizeof name, MPI_CHAR, names, sizeof name, MPI_CHAR, 0, WORLD);
    if (rank != 0) return;
    qsort(names, ranks, sizeof name, (int (*)(const void *, const void *))strcmp);
    for (int other = 1; other < ranks; other++) hosts += strcmp(names[other - 1], names[other]) != 0;
    MPI_Get_library_version(library, &length);
    printf(RECORD "hosts %d\n" RECORD "mpi %.*s\n", hosts, (int)strcspn(library, ",\n"), library);
}
#endif

static inline int finish(void) {
#ifdef WITH_MPI
    describe_job();
#endif
    if (rank == 0) describe_node(), printf(RECORD "done\n");
    NEED(fflush(stdout) == 0, "write the results");
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return 0;
}
