// The shared heap of a Linux node, as a program sees it. The arguments name the checks to run.
#define _GNU_SOURCE
#include "expect.h"
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

// Keeps the compiler from reasoning about a block, or from dropping it.
static void *opaque(void *block) {
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

static int all(const char *block, size_t size, char byte) { return block[0] == byte && !memcmp(block, block + 1, size - 1); }

static char *filled(size_t size, char byte) {
    char *block = opaque(malloc(size));
    EXPECT(block);
    return opaque(memset(block, byte, size));
}

static size_t kib_of(const char *field) {
    char line[200];
    size_t kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, field, strlen(field))) kib = strtoul(line + strlen(field), NULL, 10);
    fclose(file);
    return kib;
}

static void contracts(void) {
    // One block, through every kind of memory and back.
    size_t sizes[] = {100, 40000, 41000, 3 * MIB, 300 * MIB, 5 * MIB, 50000, 200};
    char *block = filled(100, 'r');
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        block = opaque(realloc(block, sizes[i]));
        EXPECT(block && all(block, 100, 'r') && malloc_usable_size(block) >= sizes[i]);
        block[sizes[i] - 1] = 'r';
    }
    free(block);

    for (size_t size = 1000; size < 20 * MIB; size *= 7) {
        free(filled(size, 'x'));
        char *zeros = opaque(calloc(size, 1));
        EXPECT(all(zeros, size, 0));
        free(zeros);
        for (size_t alignment = 8; alignment <= 8 * MIB; alignment *= 16) {
            void *blocks[3] = {memalign(alignment, size), aligned_alloc(alignment, size)};
            EXPECT(posix_memalign(&blocks[2], alignment, size) == 0);
            for (int i = 0; i < 3; i++) {
                EXPECT(blocks[i] && (uintptr_t)opaque(blocks[i]) % alignment == 0);
                free(blocks[i]);
            }
        }
    }
    size_t too_much = (size_t)opaque((void *)(SIZE_MAX / 2));
    void *none;
    EXPECT(!opaque(malloc(2 * too_much)) && errno == ENOMEM);
    EXPECT(!opaque(calloc(too_much, 4)) && !opaque(reallocarray(NULL, too_much, 4)));
    EXPECT(posix_memalign(&none, 24, MIB) == EINVAL);
}

static atomic_int stop;

static void *churn(void *unused) {
    while (!stop) free(filled(100000, 'c'));
    return unused;
}

static void expect_success(pid_t child) {
    int status;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

// Libraries allocate in their handlers.
static void handler(void) { free(filled(MIB, 'h')); }

static void forks(void) {
    pthread_t thread;
    EXPECT(pthread_atfork(handler, handler, handler) == 0 && pthread_create(&thread, NULL, churn, NULL) == 0);
    for (int turn = 0; turn < 5; turn++) {
        char *large = filled(5 * MIB, 'a'), *small = filled(100, 'a'), byte;
        int written[2];
        EXPECT(pipe(written) == 0);
        pid_t child = fork();
        if (child == 0) {
            EXPECT(read(written[0], &byte, 1) == 1 && all(large, 5 * MIB, 'a') && all(small, 100, 'a'));
            memset(large, 'c', 5 * MIB), memset(small, 'c', 100);
            pid_t grandchild = fork();
            large = opaque(realloc(large, 9 * MIB));
            EXPECT(all(large, 5 * MIB, 'c'));
            free(large), free(filled(5 * MIB, 'c'));
            if (grandchild) expect_success(grandchild);
            _exit(0);
        }
        memset(large, 'p', 5 * MIB), memset(small, 'p', 100);
        EXPECT(write(written[1], "", 1) == 1);
        expect_success(child);
        EXPECT(all(opaque(large), 5 * MIB, 'p') && all(opaque(small), 100, 'p'));
        free(large), free(small), close(written[0]), close(written[1]);
    }
    stop = 1;
    pthread_join(thread, NULL);
}

enum { PAGE = 4096, READ_WRITE = PROT_READ | PROT_WRITE, OVER = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED };

static char *paged(size_t size, char byte) { return opaque(memset(opaque(valloc(size)), byte, size)); }

// The child has the block's contents, and its guard page too.
static void guards(void) {
    char *block = paged(MIB, 'g');
    int ends[2];
    EXPECT(pipe(ends) == 0 && mprotect(block, PAGE, PROT_NONE) == 0);
    for (int turn = 0; turn < 2; turn++) {
        pid_t child = turn ? _Fork() : fork();
        if (child == 0) {
            EXPECT(write(ends[1], block, 1) == -1 && errno == EFAULT);
            EXPECT(mprotect(block, PAGE, READ_WRITE) == 0 && all(block, MIB, 'g'));
            opaque(memset(block, 'c', MIB));
            _exit(0);
        }
        expect_success(child);
    }
    EXPECT(mprotect(block, PAGE, READ_WRITE) == 0 && all(block, MIB, 'g'));
    free(block), close(ends[0]), close(ends[1]);
}

static void *read_long_lines(void *file) {
    while (!stop) {
        char *line = NULL;
        rewind(file);
        EXPECT(getline(&line, &(size_t){0}, file) == (ssize_t)MIB);
        free(line);
    }
    return NULL;
}

static void *flush_all(void *unused) {
    while (!stop) fflush(NULL), sched_yield();
    return unused;
}

// One thread allocates while it holds a stream, and another waits for that while it holds the list of streams.
static void streams(void) {
    pthread_t reader, flusher;
    FILE *file = tmpfile();
    stop = 0;
    EXPECT(fwrite(filled(MIB, 's'), MIB, 1, file) == 1);
    EXPECT(!pthread_create(&reader, NULL, read_long_lines, file) && !pthread_create(&flusher, NULL, flush_all, NULL));
    for (int turn = 0; turn < 20; turn++) {
        pid_t child = fork();
        if (child == 0) _exit(fflush(stdout));
        expect_success(child);
    }
    stop = 1;
    pthread_join(reader, NULL), pthread_join(flusher, NULL);
}

static void *fork_here(void *unused) {
    volatile char mark = 'p';
    sigset_t blocked;
    pid_t child = fork();
    EXPECT(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGUSR1));
    if (child == 0) mark = 'c', _exit(0);
    expect_success(child);
    EXPECT(mark == 'p');
    return unused;
}

static void fork_in_context(void) { fork_here(NULL); }

static void stacks(void) {
    char *stack = paged(MIB, 0);
    ucontext_t here, there;
    EXPECT(getcontext(&there) == 0);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = MIB}, there.uc_link = &here;
    makecontext(&there, fork_in_context, 0);
    EXPECT(swapcontext(&here, &there) == 0);

    pthread_attr_t attributes;
    pthread_t thread;
    EXPECT(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stack, MIB) == 0);
    EXPECT(pthread_create(&thread, &attributes, fork_here, NULL) == 0 && pthread_join(thread, NULL) == 0);
    free(stack);
}

static void discards(void) {
    char *block = paged(MIB, 'd');
    EXPECT(madvise(block + PAGE, MIB - 2 * PAGE, MADV_DONTNEED) == 0);
    EXPECT(all(block, PAGE, 'd') && all(block + PAGE, MIB - 2 * PAGE, 0) && all(block + MIB - PAGE, PAGE, 'd'));
    free(block);

    // An MPI that patches these functions must find the C library's.
    const char *names[] = {"mmap", "munmap", "mremap", "madvise"};
    void *libc = dlopen("libc.so.6", RTLD_LAZY);
    for (int i = 0; i < 4; i++) EXPECT(dlsym(RTLD_DEFAULT, names[i]) == dlsym(libc, names[i]));
}

// Rank 0 puts new pages in a block. Its peer and its child must see those, in a collective and in a message.
static void remaps(void) {
    int me = rank_in(MPI_COMM_WORLD);
    char *block = paged(MIB, 'o'), *moved = paged(MIB, 'm'), *next = filled(MIB, 'n');
    if (me == 0) {
        EXPECT(munmap(block, PAGE) == 0 && mmap(block, MIB, READ_WRITE, OVER, -1, 0) == block);
        moved = mremap(moved, MIB, 2 * MIB, MREMAP_MAYMOVE);
        EXPECT(moved != MAP_FAILED && all(moved, MIB, 'm') && all(moved + MIB, MIB, 0));
        memset(moved, 'x', 2 * MIB), memset(block, 'a', MIB);
    }
    MPI_Bcast(block, MIB, MPI_BYTE, 0, MPI_COMM_WORLD);
    EXPECT(all(block, MIB, 'a') && all(next, MIB, 'n'));
    memset(block, 'b' + me, MIB);
    MPI_Sendrecv(block, MIB, MPI_BYTE, !me, 0, next, MIB, MPI_BYTE, !me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(all(next, MIB, 'b' + !me));
    pid_t child = fork();
    if (child == 0) _exit(!all(block, MIB, 'b' + me));
    expect_success(child);
    free(block), free(next);
    discards();
}

// With -heap 64M, which has no room for the packed copy of this buffer.
static void scratch(void) {
    MPI_Datatype spaced;
    MPI_Type_vector(2, 15 * MIB, 15 * MIB + 1, MPI_BYTE, &spaced), MPI_Type_commit(&spaced);
    char *block = filled(30 * MIB + 1, rank_in(MPI_COMM_WORLD));
    EXPECT(MPI_Bcast(block, 1, spaced, 1, MPI_COMM_WORLD) == MPI_SUCCESS && all(block, 15 * MIB, 1));
    free(block), MPI_Type_free(&spaced);
}

// The launcher's descriptor becomes a socket of the program's, on which a request would wait for ever.
static void descriptor(void) {
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[0], 3) == 3);
}

// The child here is this same program, which has the library and links MPI, but must leave the rank's heap alone.
static void children(void) {
    char *block = filled(4 * MIB, 'm');
    pid_t child;
    EXPECT(system("seq 100000 | sort -r | head -n 1 | grep -qx 99999") == 0);
    EXPECT(posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){"heap", "child", NULL}, environ) == 0);
    expect_success(child);
    EXPECT(all(opaque(block), 4 * MIB, 'm'));
    free(block);
}

static void sparse(void) {
    size_t size = 4096 * MIB, before = kib_of("Rss:");
    char *blocks[] = {opaque(malloc(size)), opaque(calloc(size, 1))};
    for (int i = 0; i < 2; i++) {
        EXPECT(blocks[i]);
        for (size_t at = 0; at < size; at += size / 8) blocks[i][at] = 1;
    }
    EXPECT(kib_of("Rss:") < before + (100 << 10));
    free(opaque(blocks[0])), free(opaque(blocks[1]));
}

// With -heap 64M. MPI has taken some of that.
static void limit(void) {
    EXPECT(!opaque(malloc(65 * MIB)) && errno == ENOMEM);
    for (size_t size = 1000; size < 2 * MIB; size *= 1000) {
        void **last = NULL, **block;
        size_t total = 0;
        for (; total <= 64 * MIB && (block = opaque(malloc(size))); total += size) *(void **)memset(block, 1, size) = last, last = block;
        EXPECT(total > 32 * MIB && total <= 64 * MIB && !opaque(realloc(last, 40 * MIB)));
        while ((block = last)) last = *block, free(block);
    }
    free(filled(32 * MIB, 'l'));
}

static void pages(void) {
    char *block = filled(32 * MIB, 'p');
    printf("%zu\n", kib_of("ShmemPmdMapped:") >> 10);
    free(block);
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*run)(void); } checks[] = {
        {"contracts", contracts}, {"forks", forks}, {"children", children},
        {"sparse", sparse},       {"limit", limit}, {"pages", pages},
        {"guards", guards},       {"streams", streams}, {"stacks", stacks}, {"discards", discards},
        {"remaps", remaps},       {"scratch", scratch}, {"descriptor", descriptor},
    };
    char *early = filled(8 * MIB, 'e');
    if (!strcmp(argv[1], "child")) return 0;
    MPI_Init(&argc, &argv);
    for (int word = 1; word < argc; word++) {
        size_t check = 0;
        snprintf(context, sizeof context, "%s", argv[word]);
        while (strcmp(checks[check].name, argv[word])) EXPECT(++check < sizeof checks / sizeof *checks);
        checks[check].run();
    }
    // Peers still see the heap that the program does.
    memset(early, rank_in(MPI_COMM_WORLD), 8 * MIB);
    MPI_Bcast(early, 8 * MIB, MPI_BYTE, 1, MPI_COMM_WORLD);
    EXPECT(all(early, 8 * MIB, 1));
    return MPI_Finalize();
}
