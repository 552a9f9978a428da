// QK's SMARTMAP calls, used bare: every rank reads and writes every other's stack, heap and static data.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

// From qk_abi.
enum { ATTACH = 0x7100, FLUSH = 0x7101, LARGE_PAGE = 2 << 20 };
#define SLOT (1UL << 39)
#define GENERATION ((atomic_ulong *)(SLOT - LARGE_PAGE) + 4)

static struct board {
    atomic_int arrivals;
    int *places[8][3];
} *board;
static int ranks, in_data;

static int *remote(int local, int *address) { return (int *)((local + 1) * SLOT + (uintptr_t)address); }

static void barrier(void) {
    static int due;
    due += ranks;
    for (board->arrivals++; board->arrivals < due;) sched_yield();
}

static int *map(void) {
    int *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

int main(void) {
    ranks = atoi(getenv("PMI_SIZE"));
    int fd = open("/dev/shm/board", O_CREAT | O_RDWR, 0600);
    CHECK(ftruncate(fd, sizeof *board) == 0);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int me = syscall(ATTACH), next = (me + 1) % ranks, on_stack, *mapped = map();
    CHECK(me == atoi(getenv("PMI_RANK")) && syscall(ATTACH) == me);

    int *mine[3] = {&on_stack, &in_data, mapped};
    for (int i = 0; i < 3; i++) *(board->places[me][i] = mine[i]) = 10 * me + i;
    barrier();
    for (int peer = 0; peer < ranks; peer++)
        for (int i = 0; i < 3; i++) CHECK(*remote(peer, board->places[peer][i]) == 10 * peer + i);

    // The kernel follows a peer's address too.
    int ends[2], copy;
    CHECK(pipe(ends) == 0 && write(ends[1], remote(next, board->places[next][1]), sizeof copy) == sizeof copy);
    CHECK(read(ends[0], &copy, sizeof copy) == sizeof copy && copy == 10 * next + 1);
    CHECK(write(ends[1], remote(ranks, &in_data), 1) == -1 && errno == EFAULT);
    barrier();
    *remote(next, board->places[next][0]) = -next;
    unsigned long seen = *GENERATION;
    barrier();
    CHECK(*(volatile int *)&on_stack == -me);

    // Other frames at the same address: the generation tells the peers to flush.
    int *other = map();
    *other = 100 + me;
    CHECK(mremap(other, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, mapped) == mapped);
    barrier();
    CHECK(*GENERATION != seen && syscall(FLUSH) == 0);
    CHECK(*remote(next, board->places[next][2]) == 100 + next);

    // The slot stays with the process that attached.
    pid_t child = fork();
    if (child == 0) _exit(syscall(ATTACH) == -1 && errno == EBUSY ? 0 : 1);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    barrier();
    puts("ok");
}
