/* crashes HOW [all]: rank 1, or every rank, writes some last words and fails in that way, while the others wait. With
 * WITH_MPI, it does so between MPI's own handlers and barriers. */
#define _GNU_SOURCE
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

/* Keeps a function, its name and its frame. */
#define KEPT __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static int *volatile nowhere = (int *)0x10;
static volatile int zero;

/* For a debugger to find. */
char *evidence;

KEPT void store_through(int *pointer)
{
    *pointer = 1;
}

KEPT size_t measure(void)
{
    return strlen((char *)nowhere) + 1;
}

KEPT int descend(int depth)
{
    volatile char frame[1024];
    frame[0] = 1;
    return depth == 0 ? 0 : descend(depth - 1) & frame[0];
}

KEPT int hoard(void)
{
    volatile char frame[64 << 20];
    frame[zero] = 1;
    return frame[1];
}

KEPT int divide(int by)
{
    return 7 / by;
}

/* In the x87 unit, because emulators raise no vector exceptions. */
KEPT void trap_float(void)
{
    volatile long double quotient = 1.0L / zero;
    feclearexcept(FE_ALL_EXCEPT);
    fprintf(stderr, " %Lf", quotient);
    feenableexcept(FE_DIVBYZERO);
    quotient = 1.0L / zero;
    __asm__ volatile("fwait");
}

KEPT void give_up(void)
{
    abort();
}

KEPT void spin(void)
{
    while (!zero)
        ;
}

KEPT void idle(void)
{
    for (;;)
#ifdef WITH_MPI
        MPI_Barrier(MPI_COMM_WORLD);
#else
        pause();
#endif
}

KEPT void *crash_thread(void *unused)
{
    store_through(nowhere);
    return unused;
}

KEPT void *leave_thread(void *result)
{
    pthread_exit(result);
}

KEPT void *overflow_thread(void *unused)
{
    descend(1 << 30);
    return unused;
}

/* Whether threads can come and go, each giving back its result and leaving no mapping behind. */
static int threads_pass(void)
{
    long pages[2];
    for (int round = 0; round < 2; round++) {
        for (int count = 0; count < 20; count++) {
            pthread_t thread;
            void *result;
            if (pthread_create(&thread, NULL, leave_thread, pages) || pthread_join(thread, &result) || result != pages)
                return 0;
        }
        FILE *sizes = fopen("/proc/self/statm", "r");
        if (!sizes || fscanf(sizes, "%ld", &pages[round]) != 1 || fclose(sizes))
            return 0;
    }
    return pages[1] <= pages[0];
}

/* As Fortran's run-time library does, once it has printed its backtrace. */
static void raise_again(int number)
{
    fputs(" handled", stderr);
    signal(number, SIG_DFL);
    raise(number);
}

KEPT void fail(const char *how)
{
    pthread_t thread;
    if (strncmp(how, "handled-", 8) == 0 && signal(SIGSEGV, raise_again) == SIG_DFL)
        how += 8;
    if (strcmp(how, "store") == 0)
        store_through(nowhere);
    else if (strcmp(how, "library") == 0)
        measure();
    else if (strcmp(how, "call") == 0)
        ((void (*)(void))nowhere)();
    else if (strcmp(how, "overflow") == 0)
        descend(1 << 30);
    else if (strcmp(how, "frame") == 0)
        hoard();
    else if (strcmp(how, "divide") == 0)
        divide(zero);
    else if (strcmp(how, "float") == 0)
        trap_float();
    else if (strcmp(how, "abort") == 0)
        give_up();
    else if (strcmp(how, "term") == 0)
        kill(0, SIGTERM);
    else if (strcmp(how, "spin") == 0)
        spin();
    else if (strcmp(how, "thread") == 0 && pthread_create(&thread, NULL, crash_thread, NULL) == 0)
        pthread_join(thread, NULL);
    else if (strcmp(how, "thread-overflow") == 0 && pthread_create(&thread, NULL, overflow_thread, NULL) == 0)
        pthread_join(thread, NULL);
    else if (strcmp(how, "nothing") == 0)
        exit(threads_pass() ? EXIT_SUCCESS : EXIT_FAILURE);
}

int main(int argc, char **argv)
{
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
#endif
    if (argc < 2 || asprintf(&evidence, "heap of rank %s", getenv("PMI_RANK")) < 0)
        return EXIT_FAILURE;
    if (argc == 2 && atoi(getenv("PMI_RANK")) != 1)
        idle();
    fputs("last words", stderr);
    fail(argv[1]);
    return EXIT_SUCCESS;
}
