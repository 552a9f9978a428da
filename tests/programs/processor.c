// What QK promises about the processor: quiet cores, clocks without a trap, zeroed memory, and registers that last.
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

static long nanoseconds(struct timespec time) { return time.tv_sec * 1000000000L + time.tv_nsec; }

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return nanoseconds(time);
}

static void clocks(void) {
    CHECK(getauxval(AT_SYSINFO_EHDR) != 0);
    for (int i = 0; i < 1000; i++) {
        struct timespec trapped;
        long before = now();
        CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &trapped) == 0);
        CHECK(before <= nanoseconds(trapped) && nanoseconds(trapped) <= now());
    }
}

// Takes the whole share, which includes what the firmware and the boot module used, and then takes it again.
static void zeros(void) {
    enum { PIECE = 1 << 20, MOST = 1024 };
    static unsigned long *pieces[MOST];
    for (int round = 0; round < 2; round++) {
        int count = 0;
        while ((pieces[count] = mmap(NULL, PIECE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED)
            CHECK(++count < MOST);
        CHECK(count > 16);
        while (count-- > 0) {
            for (size_t i = 0; i < PIECE / sizeof **pieces; i++) CHECK(pieces[count][i] == 0);
            memset(pieces[count], 0xff, PIECE);
            munmap(pieces[count], PIECE);
        }
    }
}

static atomic_int turns[2];

// Two threads of one core never yield, so each sees the other move only after a preemption.
static void *keep_vectors(void *argument) {
    long me = (long)argument, before[4] = {me + 1, me + 2, me + 3, me + 4}, after[4];
    while (turns[me] < 10) {
        int mine = ++turns[me];
        __asm__ volatile("vmovdqu %1, %%ymm9\n"
                         "mov %4, %%eax\n syscall\n"
                         "1: cmp %3, %2\n jl 1b\n"
                         "vmovdqu %%ymm9, %0"
                         : "=m"(after)
                         : "m"(before), "m"(turns[!me]), "b"(mine), "i"(SYS_sched_getscheduler), "D"(0)
                         : "rax", "rcx", "r11", "xmm9", "memory");
        CHECK(memcmp(before, after, sizeof before) == 0);
    }
    return NULL;
}

static void vectors(void) {
    pthread_t other;
    CHECK(pthread_create(&other, NULL, keep_vectors, (void *)1) == 0);
    keep_vectors(0);
    pthread_join(other, NULL);
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, signal); }

#define RAISES(signal, code)                      \
    do {                                          \
        int raised = sigsetjmp(recovery, 1);      \
        if (!raised) __asm__ volatile(code ::: "rax", "memory"); \
        CHECK(raised == signal);                  \
    } while (0)

static void privileges(void) {
    signal(SIGSEGV, recover), signal(SIGILL, recover), signal(SIGTRAP, recover);
    RAISES(SIGSEGV, "cli");
    RAISES(SIGSEGV, "hlt");
    RAISES(SIGSEGV, "out %%al, $0x80");
    RAISES(SIGSEGV, "int $0x40");
    RAISES(SIGSEGV, "movabs 0xffff800000100000, %%rax");
    RAISES(SIGSEGV, "movabs 0xffffffff80100000, %%rax");
    RAISES(SIGSEGV, "movabs %%rax, 0x7fffe00000");
    RAISES(SIGILL, "ud2");
    RAISES(SIGTRAP, "int3");
}

int main(int argc, char **argv) {
    if (argc > 1) {
        // Instructions are being counted, and a trap would take more than these.
        unsigned long fewest = -1;
        for (int i = 0; i < 3; i++) {
            unsigned long before = __builtin_ia32_rdtsc();
            now();
            unsigned long spent = __builtin_ia32_rdtsc() - before;
            if (spent < fewest) fewest = spent;
        }
        CHECK(fewest < 100);
        // Compute for that many milliseconds.
        for (long end = now() + atol(argv[1]) * 1000000; now() < end;) continue;
        return 0;
    }
    clocks(), zeros(), vectors(), privileges();
    puts("ok");
}
