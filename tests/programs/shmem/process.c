/* What a PE does as a process: threads that write globals while it starts, forks, and leaving without a word.
 * It is written with Cray's names. */
#include "../check.h"
#include <mpp/shmem.h>
#include <stdatomic.h>
#include <sys/wait.h>

static long initialised[600] = {[599] = 11}, sparse[MIB], late;
static atomic_long turns;
static atomic_int stop;

static void *count(void *own) {
    for (; !stop; ++*(long *)own) turns++;
    return NULL;
}

/* Global variables move on Linux. None of their contents, and no write that is made meanwhile, may be lost. */
static void start(void) {
    pthread_t thread;
    long own = 0;
    sparse[MIB / 2] = 13;
    CHECK(pthread_create(&thread, NULL, count, &own) == 0);
    while (turns == 0) sched_yield();
    start_pes(0);
    start_pes(0);
    stop = 1;
    CHECK(pthread_join(thread, NULL) == 0 && turns == own);
}

/* The child has the parent's data as it was, and neither sees the other's later writes. */
static void fork_and_diverge(long *block) {
    int pipes[2], status;
    char byte;
    block[0] = sparse[0] = 1;
    CHECK(pipe(pipes) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(pipes[0], &byte, 1) == 1 && block[0] == 1 && sparse[0] == 1 && sparse[MIB / 2] == 13);
        block[0] = sparse[0] = initialised[599] = 3;
        exit(0);
    }
    block[0] = sparse[0] = 2;
    CHECK(write(pipes[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
}

/* Exit handlers run while the library is still there, whenever they were registered. */
static void at_exit(void) {
    if (late) shmem_barrier_all(), puts("ok");
}

int main(void) {
    atexit(at_exit);
    start();
    int right = (_my_pe() + 1) % _num_pes();
    CHECK(my_pe() == _my_pe() && num_pes() == _num_pes());
    long *block = shrealloc(shmalloc(8), 800);
    fork_and_diverge(block);
    shmem_barrier_all();
    CHECK(shmem_long_g(&initialised[599], right) == 11 && shmem_long_fetch(&sparse[MIB / 2], right) == 13);
    CHECK(shmem_long_fadd(block, 1, right) == 2 && shmem_swap(sparse, 5L, right) == 2);
    shfree(block);
    shmem_long_p(&late, 1, right);
    shmem_wait(&late, 0);
}
