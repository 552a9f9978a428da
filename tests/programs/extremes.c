/* A rank that goes to the edge that its first argument names. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static int rank;

static void require(int condition)
{
    if (!condition)
        exit(EXIT_FAILURE);
}

/* A word that the ranks of a node share. */
static volatile int *shared_word(void)
{
    require(chdir(getenv("TMPDIR")) == 0);
    int file = open("word", O_RDWR | O_CREAT, 0600);
    require(ftruncate(file, sizeof(int)) == 0);
    void *word = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(word != MAP_FAILED);
    return word;
}

/* Takes the largest block that malloc gives, uses all of it, and prints its size in MiB. */
static void whole_share(size_t most)
{
    size_t size = most * MIB;
    volatile char *block;
    while (!(block = malloc(size)))
        size -= MIB;
    for (size_t at = 0; at < size; at += 4096)
        block[at] = at / 4096 + rank;
    for (size_t at = 0; at < size; at += 4096)
        require(block[at] == (char)(at / 4096 + rank));
    printf("%zu\n", size / MIB);
}

/* Rank 1 computes for as long as rank 0 does I/O. */
static void neighbours(void)
{
    int file = open("output", O_WRONLY | O_CREAT, 0600);
    volatile int *stage = shared_word();
    if (rank == 1)
        *stage = 1;
    while (*stage != rank + 1)
        ;
    for (int turn = 0; rank == 0 && turn < 200; turn++)
        require(write(file, "x", 1) == 1);
    *stage = 2;
}

/* Rank 0 sends rank 1 a signal. */
static void signal_peer(void)
{
    volatile int *peer = shared_word();
    sigset_t set;
    siginfo_t info;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    if (rank == 1) {
        *peer = getpid();
        require(sigwaitinfo(&set, &info) == SIGUSR1 && info.si_pid != getpid());
        puts("signalled");
        return;
    }
    while (!*peer)
        usleep(1000);
    require(kill(*peer, SIGUSR1) == 0);
}

int main(int argc, char **argv)
{
    require(argc > 1);
    rank = atoi(getenv("PMI_RANK"));
    if (strcmp(argv[1], "lengths") == 0)
        for (int i = 2; i < argc; i++)
            printf("%zu%c", strlen(argv[i]), i + 1 < argc ? ' ' : '\n');
    else if (strcmp(argv[1], "byte") == 0)
        printf("%d\n", *(char *)(uintptr_t)strtoull(argv[2], NULL, 0));
    else if (strcmp(argv[1], "share") == 0)
        whole_share(atoi(argv[2]));
    else if (strcmp(argv[1], "neighbours") == 0)
        neighbours();
    else if (strcmp(argv[1], "signal") == 0)
        signal_peer();
    else
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
