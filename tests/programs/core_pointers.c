/* A bad pointer gets EFAULT, wherever it points and whichever call it is passed to. */
#include "core_check.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/uio.h>

/* Calls that store through `bad`. */
static void stores(char *bad) {
    static char page[PAGE] __attribute__((aligned(PAGE)));
    struct iovec good = {page, 8}, wrong = {bad, 8};
    int pipes[2], segment = shmget(IPC_PRIVATE, PAGE, 0600), timer;
    CHECK(pipe(pipes) == 0 && write(pipes[1], page, 8) == 8);
    CHECK(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &timer) == 0);
    long outcome = syscall(SYS_shmctl, segment, IPC_STAT, bad), error = errno;
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && outcome == -1 && error == EFAULT);
    FAILS(syscall(SYS_arch_prctl, ARCH_GET_FS, bad), EFAULT);
    FAILS(syscall(SYS_clock_getres, CLOCK_MONOTONIC, bad), EFAULT);
    FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, bad), EFAULT);
    FAILS(syscall(SYS_fstat, pipes[0], bad), EFAULT);
    FAILS(syscall(SYS_futex, page, FUTEX_WAKE_OP, 1, 1, bad, 0), EFAULT);
    FAILS(syscall(SYS_getcpu, bad, NULL, NULL), EFAULT);
    FAILS(syscall(SYS_getcwd, bad, PAGE), EFAULT);
    FAILS(syscall(SYS_getitimer, ITIMER_REAL, bad), EFAULT);
    FAILS(syscall(SYS_getrandom, bad, 8, 0), EFAULT);
    FAILS(syscall(SYS_getresgid, bad, bad, bad), EFAULT);
    FAILS(syscall(SYS_getresuid, bad, bad, bad), EFAULT);
    FAILS(syscall(SYS_getrlimit, RLIMIT_STACK, bad), EFAULT);
    FAILS(syscall(SYS_getrusage, RUSAGE_SELF, bad), EFAULT);
    FAILS(syscall(SYS_gettimeofday, bad, NULL), EFAULT);
    FAILS(syscall(SYS_mincore, page, PAGE, bad), EFAULT);
    FAILS(syscall(SYS_pipe2, bad, 0), EFAULT);
    FAILS(syscall(SYS_prctl, PR_GET_NAME, bad), EFAULT);
    FAILS(syscall(SYS_process_vm_readv, getpid(), &wrong, 1, &good, 1, 0), EFAULT);
    FAILS(syscall(SYS_process_vm_writev, getpid(), &good, 1, &wrong, 1, 0), EFAULT);
    FAILS(syscall(SYS_read, pipes[0], bad, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, NULL, bad, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigpending, bad, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, bad, 8), EFAULT);
    FAILS(syscall(SYS_sched_getaffinity, 0, 128, bad), EFAULT);
    FAILS(syscall(SYS_sched_getparam, 0, bad), EFAULT);
    FAILS(syscall(SYS_sigaltstack, NULL, bad), EFAULT);
    FAILS(syscall(SYS_sysinfo, bad), EFAULT);
    FAILS(syscall(SYS_time, bad), EFAULT);
    FAILS(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, bad), EFAULT);
    FAILS(syscall(SYS_timer_gettime, timer, bad), EFAULT);
    FAILS(syscall(SYS_times, bad), EFAULT);
    FAILS(syscall(SYS_uname, bad), EFAULT);
    if (on_qk()) FAILS(syscall(SYS_get_mempolicy, bad, NULL, 0, NULL, 0), EFAULT);
    if (vfork() == 0) _exit(0);
    FAILS(syscall(SYS_waitid, P_ALL, 0, bad, WEXITED | WNOWAIT, NULL), EFAULT);
    FAILS(syscall(SYS_wait4, -1, bad, 0, NULL), EFAULT);
}

/* Calls that load through `bad`. */
static void loads(char *bad, char *self) {
    int word = 0, pipes[2];
    CHECK(pipe(pipes) == 0);
    FAILS(syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, bad, NULL), EFAULT);
    FAILS(syscall(SYS_execve, bad, NULL, NULL), EFAULT);
    FAILS(syscall(SYS_execve, self, bad, NULL), EFAULT);
    FAILS(syscall(SYS_execve, self, ((char *[]){self, NULL}), ((char *[]){bad, NULL})), EFAULT);
    FAILS(syscall(SYS_futex, bad, FUTEX_WAIT, 0, NULL), EFAULT);
    FAILS(syscall(SYS_futex, &word, FUTEX_WAIT, 0, bad), EFAULT);
    FAILS(syscall(SYS_nanosleep, bad, NULL), EFAULT);
    FAILS(syscall(SYS_openat, AT_FDCWD, bad, O_RDONLY), EFAULT);
    FAILS(syscall(SYS_poll, bad, 1, 0), EFAULT);
    FAILS(syscall(SYS_prctl, PR_SET_NAME, bad), EFAULT);
    FAILS(syscall(SYS_prlimit64, 0, RLIMIT_CORE, bad, NULL), EFAULT);
    FAILS(syscall(SYS_process_vm_readv, getpid(), bad, 1, bad, 1, 0), EFAULT);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad, NULL, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigqueueinfo, getpid(), SIGUSR1, bad), EFAULT);
    FAILS(syscall(SYS_rt_sigsuspend, bad, 8), EFAULT);
    FAILS(syscall(SYS_rt_sigtimedwait, bad, NULL, NULL, 8), EFAULT);
    FAILS(syscall(SYS_sched_setaffinity, 0, 8, bad), EFAULT);
    FAILS(syscall(SYS_sched_setparam, 0, bad), EFAULT);
    FAILS(syscall(SYS_setitimer, ITIMER_REAL, bad, NULL), EFAULT);
    FAILS(syscall(SYS_sigaltstack, bad, NULL), EFAULT);
    FAILS(syscall(SYS_timer_create, CLOCK_MONOTONIC, bad, &word), EFAULT);
    FAILS(syscall(SYS_write, pipes[1], bad, 8), EFAULT);
    FAILS(syscall(SYS_writev, pipes[1], bad, 1), EFAULT);
    if (on_qk()) {
        FAILS(syscall(SYS_clone3, bad, 88), EFAULT);
        FAILS(syscall(SYS_set_mempolicy, 0, bad, 65), EFAULT);
    }
}

int main(int count, char **arguments) {
    CHECK(count == 1);
    char *forbidden = map(PAGE, PROT_NONE, ANONYMOUS), *peer_slot = (char *)(1UL << 39) + PAGE;
    char *bad[] = {(char *)8, forbidden, peer_slot, (char *)(1UL << 47), (char *)0xffffffff80100000, (char *)-4};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) stores(bad[i]), loads(bad[i], arguments[0]);
    stores(map(PAGE, PROT_READ, ANONYMOUS));
    puts("ok");
}
