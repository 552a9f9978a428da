/* How processes work together beyond plain pipes and signals: semaphores, signalfd, splice, and a parent's death. */
#include "core_check.h"

#include <sys/epoll.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/signalfd.h>

static int change(int set, int index, int by, int flags) {
    return semop(set, &(struct sembuf){index, by, flags}, 1);
}

static void semaphores(void) {
    enum { ROUNDS = 50 };
    int set = semget(IPC_PRIVATE, 2, 0600), *count = (int *)map(PAGE, RW, MAP_SHARED | MAP_ANONYMOUS);
    unsigned short values[2] = {1, 0};
    struct semid_ds status;
    CHECK(set >= 0 && semctl(set, 0, SETALL, values) == 0);
    CHECK(semctl(set, 0, IPC_STAT, &status) == 0 && status.sem_nsems == 2 && status.sem_otime == 0);

    /* All of a call's operations happen, or none. */
    FAILS(semop(set, (struct sembuf[]){{0, -1, 0}, {1, -1, IPC_NOWAIT}}, 2), EAGAIN);
    FAILS(semtimedop(set, &(struct sembuf){0, 0, 0}, 1, &(struct timespec){0, 1000000}), EAGAIN);
    FAILS(change(set, 2, 1, 0), EFBIG);
    FAILS(change(set, 0, 32767, 0), ERANGE);
    CHECK(semctl(set, 0, GETVAL) == 1);

    pid_t child = fork();
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(change(set, 0, -1, 0) == 0);
        int before = *count;
        sched_yield();
        *count = before + 1;
        CHECK(change(set, 0, 1, 0) == 0);
    }
    if (child == 0) _exit(0);
    CHECK(status_of(child) == 0 && *count == 2 * ROUNDS);

    CHECK(killed_by(IN_CHILD(change(set, 0, -1, SEM_UNDO); change(set, 1, 3, 0); raise(SIGKILL)), SIGKILL));
    CHECK(semctl(set, 0, GETALL, values) == 0 && values[0] == 1 && values[1] == 3);

    if ((child = fork()) == 0) _exit(!(change(set, 1, -4, 0) == -1 && (errno == EIDRM || errno == EINVAL)));
    CHECK(semctl(set, 0, IPC_RMID) == 0 && status_of(child) == 0);
}

static void signals_through_a_descriptor(void) {
    sigset_t set;
    struct signalfd_siginfo got[3];
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    sigemptyset(&set), sigaddset(&set, SIGTERM), sigaddset(&set, SIGRTMIN), sigaddset(&set, SIGCHLD);
    CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
    int fd = signalfd(-1, &set, SFD_NONBLOCK), epoll = epoll_create1(0);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
    FAILS(read(fd, got, sizeof got), EAGAIN);
    CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = 7}) == 0 && kill(getpid(), SIGTERM) == 0);
    CHECK(epoll_wait(epoll, &event, 1, 0) == 1 && read(fd, got, sizeof got) == 2 * sizeof *got);
    CHECK(got[0].ssi_signo == SIGTERM && (pid_t)got[0].ssi_pid == getpid() && got[1].ssi_int == 7);

    pid_t child = fork();
    if (child == 0) usleep(10000), _exit(5);
    CHECK(epoll_wait(epoll, &event, 1, LIMIT_MS) == 1 && read(fd, got, sizeof got) == sizeof *got);
    CHECK(got->ssi_code == CLD_EXITED && (pid_t)got->ssi_pid == child && got->ssi_status == 5 && status_of(child));
}

static void splicing(void) {
    int ends[2], file = memfd_create("file", 0), full = open("/dev/full", O_WRONLY);
    char text[8] = "";
    off_t offset = 2;
    CHECK(pipe(ends) == 0 && write(ends[1], "abcde", 5) == 5);
    /* What could not be written stays in the pipe. */
    CHECK(splice(ends[0], NULL, full, NULL, 5, 0) == -1 && splice(ends[0], NULL, file, NULL, MIB, 0) == 5);
    FAILS(splice(ends[0], NULL, file, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK(splice(file, &offset, ends[1], NULL, MIB, 0) == 3 && offset == 5);
    CHECK(read(ends[0], text, sizeof text) == 3 && !strcmp(text, "cde"));
    FAILS(splice(file, NULL, full, NULL, 1, 0), EINVAL);
    CHECK(ftruncate(file, MIB) == 0 && splice(file, &offset, ends[1], NULL, MIB, 0) > 0 && offset < MIB);
}

static void a_worker_dies_with_its_parent(void) {
    int alive[2], ready[2];
    char byte;
    CHECK(pipe(alive) == 0 && pipe(ready) == 0);
    pid_t parent = fork();
    if (parent == 0 && fork() == 0) {
        CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && write(ready[1], "", 1) == 1);
        pause();
    }
    if (parent == 0) _exit(read(ready[0], &byte, 1) != 1);
    CHECK(status_of(parent) == 0 && close(alive[1]) == 0 && read(alive[0], &byte, 1) == 0);
}

static void what_wrappers_ask(void) {
    CHECK(setpriority(PRIO_PROCESS, 0, 30) == 0 && IN_CHILD(CHECK(getpriority(PRIO_PROCESS, 0) == 19)) == 0);
    if (!on_qk()) return; /* Containers forbid these. */
    int places[2];
    CHECK(personality(ADDR_NO_RANDOMIZE) != -1);
    CHECK(syscall(SYS_move_pages, 0, 2, (void *[]){places, NULL}, NULL, places, 0) == 0);
    CHECK(places[0] == 0 && places[1] == -EFAULT);
}

static void a_wrapper_may_lift_the_limit_on_the_stack(char *self) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_STACK, &limit) == 0);
    if (limit.rlim_max != RLIM_INFINITY) return;
    limit.rlim_cur = RLIM_INFINITY;
    CHECK(IN_CHILD(setrlimit(RLIMIT_STACK, &limit); execl(self, self, "deep", NULL); abort()) == 0);
}

int main(int count, char **arguments) {
    if (count > 1) return *(volatile char *)alloca(40 * MIB) = 0;
    a_wrapper_may_lift_the_limit_on_the_stack(*arguments);
    semaphores();
    signals_through_a_descriptor();
    splicing();
    a_worker_dies_with_its_parent();
    what_wrappers_ask();
    puts("ok");
}
