/* Signals: masks, queues, frames, stacks, restarts, faults and timers. */
#include "core_check.h"

#include <ucontext.h>
#include <xmmintrin.h>

static volatile sig_atomic_t count;
static siginfo_t last;
static char *volatile handler_stack;
static sigjmp_buf escape;
static int channel[2];

static void note(int number, siginfo_t *info, void *context) {
    (void)number;
    last = *info, handler_stack = context, count++;
}

static void leave(int number, siginfo_t *info, void *context) {
    note(number, info, context);
    siglongjmp(escape, 1);
}

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    if (number) sigaddset(&set, number);
    return set;
}

static void block(int number) {
    sigset_t set = only(number);
    CHECK(sigprocmask(SIG_SETMASK, &set, NULL) == 0);
}

static void blocked_signals_wait_and_only_real_time_ones_queue(void) {
    sigset_t set;
    handle(SIGUSR1, note, 0);
    block(SIGUSR1);
    CHECK(kill(getpid(), SIGUSR1) == 0 && kill(getpid(), SIGUSR1) == 0 && count == 0);
    CHECK(sigpending(&set) == 0 && sigismember(&set, SIGUSR1));
    set = only(0);
    FAILS(sigsuspend(&set), EINTR);
    CHECK(count == 1 && last.si_pid == getpid() && last.si_code == SI_USER);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0 && sigismember(&set, SIGUSR1));
    CHECK(raise(SIGUSR1) == 0 && count == 1);
    block(SIGRTMIN);
    CHECK(count == 2 && last.si_code == SI_TKILL);
    set = only(SIGRTMIN);
    for (int i = 0; i < 3; i++) CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}) == 0);
    for (int i = 0; i < 3; i++) CHECK(sigwaitinfo(&set, &last) == SIGRTMIN && last.si_value.sival_int == i);
    FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 1000000}), EAGAIN);
    block(0);
    FAILS(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), EINVAL);
    CHECK(killed_by(IN_CHILD(handle(SIGUSR1, note, SA_RESETHAND); raise(SIGUSR1); raise(SIGUSR1)), SIGUSR1));
}

static void clobber(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(_mm_getcsr() == 0x1f80 && (uintptr_t)__builtin_frame_address(0) % 16 == 0);
    __asm__ volatile("vzeroall");
    registers[REG_RIP] += 2;
    registers[REG_RAX] = -512; /* It must not be taken for a call to be restarted. */
}

static void a_handler_keeps_every_register(void) {
    if (!__builtin_cpu_supports("avx")) return;
    long before[4] = {1, 2, 3, 4}, after[4], rax;
    handle(SIGILL, clobber, 0);
    _mm_setcsr(0x7f80);
    __asm__ volatile("vmovdqu %2, %%ymm9; ud2; vmovdqu %%ymm9, %0" : "=m"(after), "=&a"(rax) : "m"(before) : "xmm9");
    CHECK(!memcmp(before, after, sizeof after) && rax == -512 && _mm_getcsr() == 0x7f80);
    _mm_setcsr(0x1f80);
}

static void overflow(void) {
    for (;;) *(volatile char *)alloca(PAGE) = 1;
}

#define RAISES(number, code, ...)                                                                                      \
    do {                                                                                                               \
        handle(number, leave, SA_ONSTACK);                                                                             \
        last.si_signo = 0;                                                                                             \
        if (!sigsetjmp(escape, 1)) { __VA_ARGS__; }                                                                    \
        CHECK(last.si_signo == number && last.si_code == code);                                                        \
    } while (0)

static void faults_become_signals(void) {
    static char stack[1 << 16];
    CHECK(killed_by(IN_CHILD(handle(SIGSEGV, note, 0); overflow()), SIGSEGV));
    CHECK(killed_by(IN_CHILD(handle(SIGILL, note, 0); block(SIGILL); __builtin_trap()), SIGILL));
    CHECK(killed_by(IN_CHILD(__asm__ volatile("xor %%esp, %%esp; syscall" ::"a"(SYS_rt_sigreturn))), SIGSEGV));
    FAILS(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 100}, NULL), ENOMEM);
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    RAISES(SIGSEGV, SEGV_MAPERR, overflow());
    CHECK(handler_stack > stack && handler_stack < stack + sizeof stack);
    RAISES(SIGSEGV, SI_KERNEL, __asm__ volatile("hlt"));
    RAISES(SIGSEGV, SEGV_ACCERR, ((void (*)(void))stack)());
    RAISES(SIGFPE, FPE_INTDIV, __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" ::: "eax", "ecx", "edx"));
    RAISES(SIGTRAP, SI_KERNEL, __asm__ volatile("int3"));
    short unmasked = 0x37b;
    RAISES(SIGFPE, FPE_FLTDIV, __asm__ volatile("fldcw %0; fldz; fld1; fdiv %%st(1), %%st; fwait" ::"m"(unmasked)));
}

static void write_on_third(int number, siginfo_t *info, void *context) {
    note(number, info, context);
    if (count == 3) CHECK(write(channel[1], "x", 1) == 1);
}

static void repeat(int which, long microseconds) {
    CHECK(setitimer(which, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL) == 0);
}

static void calls_restart_or_fail(void) {
    char byte;
    struct timespec left;
    CHECK(pipe(channel) == 0);
    handle(SIGALRM, note, 0);
    repeat(ITIMER_REAL, 5000);
    FAILS(read(channel[0], &byte, 1), EINTR);
    handle(SIGALRM, note, SA_RESTART);
    FAILS(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
    CHECK(left.tv_sec > 30 && left.tv_sec <= 100);
    repeat(ITIMER_REAL, 0);
    count = 0;
    handle(SIGALRM, write_on_third, SA_RESTART);
    repeat(ITIMER_REAL, 5000);
    CHECK(read(channel[0], &byte, 1) == 1 && count >= 3);
    repeat(ITIMER_REAL, 0);
    CHECK(alarm(1000) == 0 && alarm(0) > 900);
}

static void timers_interrupt_running_code(void) {
    handle(SIGPROF, note, 0);
    repeat(ITIMER_PROF, 5000);
    for (count = 0; count < 3;) {}
    repeat(ITIMER_PROF, 0);

    timer_t timer;
    sigset_t set = only(SIGUSR2);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2, .sigev_value.sival_int = 42};
    block(SIGUSR2);
    /* It was first due ten periods ago. */
    struct itimerspec setting = {{1, 0}, in_milliseconds(CLOCK_REALTIME, 0)};
    CHECK(timer_create(CLOCK_REALTIME, &event, &timer) == 0);
    setting.it_value.tv_sec -= 10;
    CHECK(timer_settime(timer, TIMER_ABSTIME, &setting, NULL) == 0 && sigwaitinfo(&set, &last) == SIGUSR2);
    CHECK(last.si_code == SI_TIMER && last.si_value.sival_int == 42 && timer_getoverrun(timer) >= 10);
    CHECK(timer_gettime(timer, &setting) == 0 && setting.it_interval.tv_sec == 1 && timer_delete(timer) == 0);
    FAILS(timer_delete(timer), EINVAL);
}

static void *take_one(void *unused) {
    sigset_t none = only(0);
    sigsuspend(&none);
    return unused;
}

static void a_signal_finds_the_thread_that_will_take_it(void) {
    pthread_t thread;
    block(SIGUSR1);
    for (count = 0; count < 20;) {
        int before = count;
        CHECK(pthread_create(&thread, NULL, take_one, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
        CHECK(pthread_join(thread, NULL) == 0 && count == before + 1);
    }
}

int main(void) {
    blocked_signals_wait_and_only_real_time_ones_queue();
    a_handler_keeps_every_register();
    faults_become_signals();
    calls_restart_or_fail();
    a_signal_finds_the_thread_that_will_take_it();
    timers_interrupt_running_code();
    puts("ok");
}
