/* Threads, futexes, cores and clocks. */
#include "core_check.h"

#include <linux/futex.h>
#include <sys/prctl.h>

enum { THREADS = 6, ROUNDS = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long turn;
static __thread long own;

static pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static void *join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static long futex(void *word, int operation, int value, long fourth, void *other, int third) {
    return syscall(SYS_futex, word, operation, value, fourth, other, third);
}

static void *take_turns(void *place) {
    for (int round = 0; round < ROUNDS; round++, own++) {
        pthread_mutex_lock(&lock);
        while (turn % THREADS != (long)place) pthread_cond_wait(&changed, &lock);
        turn++;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
    }
    return (void *)own;
}

static void no_wake_is_lost(void) {
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) threads[i] = start(take_turns, (void *)i);
    for (int i = 0; i < THREADS; i++) CHECK(join(threads[i]) == (void *)ROUNDS);
    CHECK(turn == THREADS * ROUNDS && own == 0);
}

static int first, second;

static void *wait_on_first(void *bitset) { return (void *)futex(&first, FUTEX_WAIT_BITSET, 0, 0, NULL, (long)bitset); }

static void waiters_are_moved_and_chosen(void) {
    pthread_t threads[3];
    for (long i = 0; i < 3; i++) threads[i] = start(wait_on_first, (void *)(1L << i));
    FAILS(futex(&first, FUTEX_CMP_REQUEUE, 0, 3, &second, 1), EAGAIN);
    for (int moved = 0; moved < 3; sched_yield()) moved += futex(&first, FUTEX_CMP_REQUEUE, 0, 3, &second, 0);
    CHECK(futex(&first, FUTEX_WAKE, 3, 0, NULL, 0) == 0);
    CHECK(futex(&second, FUTEX_WAKE_BITSET, 3, 0, NULL, 2) == 1 && join(threads[1]) == NULL);
    CHECK(futex(&first, FUTEX_WAKE_OP, 1, 2, &second, FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_GT, 0)) == 0);
    CHECK(second == 5);
    CHECK(futex(&first, FUTEX_WAKE_OP, 1, 2, &second, FUTEX_OP(FUTEX_OP_XOR, 1, FUTEX_OP_CMP_EQ, 5)) == 2);
    CHECK(second == 4);
    CHECK(join(threads[0]) == NULL && join(threads[2]) == NULL);
    FAILS(futex(&first, FUTEX_WAIT, 1, 0, NULL, 0), EAGAIN);
    FAILS(futex((char *)&first + 1, FUTEX_WAIT, 0, 0, NULL, 0), EINVAL);
    struct timespec deadline = in_milliseconds(CLOCK_REALTIME, 20);
    FAILS(futex(&first, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, (long)&deadline, NULL, -1), ETIMEDOUT);
    CHECK(has_passed(CLOCK_REALTIME, deadline));
}

static void a_shared_lock_outlives_its_owner(void) {
    struct { pthread_mutex_t mutex; atomic_int held; } *shared = (void *)map(PAGE, RW, MAP_SHARED | MAP_ANONYMOUS);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    CHECK(pthread_mutex_init(&shared->mutex, &kind) == 0);
    pid_t child = fork();
    if (child == 0) {
        pthread_mutex_lock(&shared->mutex);
        shared->held = 1;
        while (!(*(volatile unsigned *)&shared->mutex & FUTEX_WAITERS)) sched_yield();
        raise(SIGKILL);
    }
    while (!shared->held) sched_yield();
    CHECK(pthread_mutex_lock(&shared->mutex) == EOWNERDEAD && killed_by(status_of(child), SIGKILL));
}

static atomic_int spinning;

static void *spin(void *unused) {
    for (spinning = 1; spinning;) {}
    return unused;
}

static void threads_stay_on_their_cores_and_share_them(void) {
    cpu_set_t all, one;
    CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &all)) continue;
        CPU_ZERO(&one);
        CPU_SET(core, &one);
        CHECK(sched_setaffinity(0, sizeof one, &one) == 0 && sched_getcpu() == core);
    }
    pthread_t spinner = start(spin, NULL);
    while (!spinning) {}
    clockid_t clock;
    struct timespec used;
    CHECK(pthread_getcpuclockid(spinner, &clock) == 0 && clock_gettime(clock, &used) == 0);
    CHECK((used.tv_nsec || used.tv_sec));
    char name[16];
    CHECK(prctl(PR_SET_NAME, "a name that is too long") == 0 && prctl(PR_GET_NAME, name) == 0);
    CHECK(!strcmp(name, "a name that is "));
    spinning = 0;
    join(spinner);
    CPU_ZERO(&one);
    FAILS(sched_setaffinity(0, sizeof one, &one), EINVAL);
    CHECK(sched_setaffinity(0, sizeof all, &all) == 0);
}

static void *sleep_for_ever(void *unused) {
    for (;;) pause();
    return unused;
}

static void *outlive(void *thread) {
    join((pthread_t)thread);
    exit(9);
}

static void processes_end_with_all_their_threads(void) {
    CHECK(IN_CHILD(start(spin, NULL); start(sleep_for_ever, NULL); _exit(3)) == 3 << 8);
    CHECK(IN_CHILD(start(outlive, (void *)pthread_self()); pthread_exit(NULL)) == 9 << 8);
    pthread_t sleeper = start(sleep_for_ever, NULL);
    CHECK(pthread_cancel(sleeper) == 0 && join(sleeper) == PTHREAD_CANCELED);
}

static void sleeps_last_and_clocks_agree(void) {
    struct timespec deadline = in_milliseconds(CLOCK_MONOTONIC, 10), trapped;
    CHECK(usleep(10000) == 0 && has_passed(CLOCK_MONOTONIC, deadline));
    deadline = in_milliseconds(CLOCK_REALTIME, 10);
    CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &deadline, NULL) == 0 && has_passed(CLOCK_REALTIME, deadline));
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &trapped) == 0 && has_passed(CLOCK_MONOTONIC, trapped));
    FAILS(nanosleep(&(struct timespec){0, 1000000000}, NULL), EINVAL);
    for (deadline = in_milliseconds(CLOCK_PROCESS_CPUTIME_ID, 20); !has_passed(CLOCK_PROCESS_CPUTIME_ID, deadline);) {}
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss > 0);
    timeradd(&usage.ru_utime, &usage.ru_stime, &usage.ru_utime);
    CHECK(usage.ru_utime.tv_sec > 0 || usage.ru_utime.tv_usec >= 10000);
}

static void on_qk_threads_are_bounded(void) {
    pthread_attr_t small;
    pthread_t thread;
    int count = 0, error;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 32 << 10) == 0);
    while (!(error = pthread_create(&thread, &small, sleep_for_ever, NULL))) count++;
    CHECK(error == EAGAIN && count >= 64);
}

int main(void) {
    no_wake_is_lost();
    waiters_are_moved_and_chosen();
    a_shared_lock_outlives_its_owner();
    threads_stay_on_their_cores_and_share_them();
    processes_end_with_all_their_threads();
    sleeps_last_and_clocks_agree();
    if (on_qk()) CHECK(IN_CHILD(on_qk_threads_are_bounded()) == 0);
    puts("ok");
}
