/* Seeded random system calls, which the node must survive with all its memory. Only calls that the node serves itself
 * are made: none takes a path or makes a socket, and the caller has closed every descriptor that leads to the host. */
#include "core_check.h"

#include <sys/sysinfo.h>

enum { BATCHES = 150, CALLS = 400, ARENA = 8 * MIB };

static const int calls[] = {
    SYS_mmap, SYS_mmap, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_madvise, SYS_brk, SYS_msync, SYS_mincore,
    SYS_mlock, SYS_mlock2, SYS_mlockall, SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy, SYS_shmget, SYS_shmat,
    SYS_shmdt, SYS_shmctl, SYS_futex, SYS_futex, SYS_set_tid_address, SYS_set_robust_list, SYS_clone, SYS_wait4,
    SYS_waitid, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigpending, SYS_rt_sigtimedwait, SYS_sigaltstack,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_gettimeofday, SYS_time, SYS_times, SYS_getitimer,
    SYS_timer_create, SYS_timer_settime, SYS_timer_gettime, SYS_timer_delete, SYS_getrusage, SYS_getrlimit,
    SYS_setrlimit, SYS_sysinfo, SYS_uname, SYS_getgroups, SYS_getcpu, SYS_prctl, SYS_sched_getaffinity,
    SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_pipe2, SYS_eventfd2, SYS_epoll_create1, SYS_epoll_ctl,
    SYS_epoll_wait, SYS_poll, SYS_select, SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_lseek, SYS_dup3, SYS_close,
    SYS_fcntl, SYS_fstat, SYS_ioctl, SYS_semget, SYS_semtimedop, SYS_semctl, SYS_signalfd4, SYS_splice, SYS_move_pages,
};

/* These are aimed at the caller itself. */
static const int calls_on_self[] = {
    SYS_process_vm_readv, SYS_process_vm_writev, SYS_rt_sigqueueinfo, SYS_tgkill, SYS_prlimit64,
};

#define ANY(array) array[next() % (sizeof(array) / sizeof *(array))]

static uint64_t seed;
static char *arena;

static uint64_t next(void) {
    seed ^= seed << 13, seed ^= seed >> 7, seed ^= seed << 17;
    return seed;
}

static uint64_t argument(void) {
    static const uint64_t edges[] = {-1, -PAGE, INT64_MAX, INT64_MIN, INT32_MAX, 1UL << 39, (1UL << 39) - 2 * MIB - 1};
    static const uint64_t flags[] = {ANONYMOUS, ANONYMOUS | MAP_FIXED, MAP_SHARED | MAP_ANONYMOUS, CLONE_VFORK, 01600};
    switch (next() % 12) {
    case 0: return next();
    case 1: return ANY(edges);
    case 2: return ANY(flags);
    case 3: return 1UL << next() % 64;
    case 4: return next() % 1024 * PAGE;
    case 5: return (uintptr_t)arena + next() % (ARENA / PAGE) * PAGE;
    case 6:
    case 7: return (uintptr_t)arena + next() % PAGE * 8;
    case 8: return 0;
    case 9: return next() % 40;
    default: return next() % 5;
    }
}

/* Makes the call. A new thread or process that it starts ends at once, since it may have no stack. */
static void call(long number, uint64_t first) {
    uint64_t rest[] = {argument(), argument(), argument(), argument(), argument()};
    register uint64_t r10 __asm__("r10") = rest[2], r8 __asm__("r8") = rest[3], r9 __asm__("r9") = rest[4];
    __asm__ volatile("syscall; or %[other], %%rax; jnz 1f; mov %[exit], %%eax; syscall; 1:"
                     : "+&a"(number)
                     : "D"(first), "S"(rest[0]), "d"(rest[1]), "r"(r10), "r"(r8), "r"(r9),
                       [other] "b"((long)(number != SYS_clone)), [exit] "i"(SYS_exit)
                     : "rcx", "r11", "memory", "cc");
}

static void wake(int number, siginfo_t *info, void *context) { (void)number, (void)info, (void)context; }

static void batch(atomic_long *made) {
    pid_t self = getpid();
    CHECK(setsid() == self && close_range(0, ~0U, 0) == 0);
    arena = map(ARENA, RW, ANONYMOUS);
    for (int i = 0; i < PAGE; i++) ((uint64_t *)arena)[i] = argument();
    handle(SIGALRM, wake, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    for (int i = 0; i < CALLS; i++, ++*made) {
        if (next() % 16) call(ANY(calls), argument());
        else call(ANY(calls_on_self), self);
    }
    _exit(0);
}

static unsigned long free_memory_when_alone(void) {
    struct sysinfo info;
    while (sysinfo(&info) == 0 && info.procs > 1) sched_yield();
    return info.freeram;
}

int main(int count, char **arguments) {
    CHECK(count == 2 && on_qk());
    atomic_long *made = (atomic_long *)map(PAGE, RW, MAP_SHARED | MAP_ANONYMOUS);
    unsigned long before = free_memory_when_alone();
    sigset_t ended;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    CHECK(sigprocmask(SIG_BLOCK, &ended, NULL) == 0);
    for (int i = 1; i <= BATCHES; i++) {
        seed = (atol(arguments[1]) * BATCHES + i) * 0x9e3779b97f4a7c15;
        pid_t child = fork();
        if (child == 0) batch(made);
        /* It may have stopped itself, or wait with its timer's signal blocked. */
        sigtimedwait(&ended, NULL, &(struct timespec){0, 300000000});
        kill(-1, SIGKILL);
        status_of(child);
        sigtimedwait(&ended, NULL, &(struct timespec){0, 0});
    }
    CHECK(free_memory_when_alone() == before && *made > CALLS);
    puts("ok");
}
