/* Pipes, eventfd and timerfd, and waiting for them with poll, select and epoll. */
#include "files_check.h"
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

static volatile sig_atomic_t caught;

static void note(int signal) { caught = signal; }

static int events_of(int fd) {
    struct pollfd entry = {fd, POLLIN | POLLOUT, 0};
    CHECK(poll(&entry, 1, 0) == (entry.revents != 0));
    return entry.revents;
}

static void pipes(void) {
    static unsigned char big[300000];
    int ends[2], unread;
    FAILS(pipe(BAD), EFAULT);
    CHECK(pipe2(ends, O_NONBLOCK) == 0 && S_ISFIFO(status_of(ends[0]).st_mode));
    FAILS(read(ends[0], big, 1), EAGAIN);
    FAILS(write(ends[1], BAD, 1), EFAULT);
    FAILS(lseek(ends[0], 0, SEEK_CUR), ESPIPE);
    FAILS(pwrite(ends[1], big, 1, 0), ESPIPE);
    CHECK(events_of(ends[0]) == 0 && events_of(ends[1]) == POLLOUT);
    CHECK(write(ends[1], big, sizeof big) == fcntl(ends[1], F_GETPIPE_SZ) && events_of(ends[1]) == 0);
    CHECK(read(ends[0], big, 10) == 10 && ioctl(ends[0], FIONREAD, &unread) == 0 && unread == 65526);
    FAILS(write(ends[1], big, 20), EAGAIN);
    FAILS(read(ends[0], BAD, 1), EFAULT);
    CHECK(close(ends[1]) == 0 && events_of(ends[0]) == (POLLIN | POLLHUP));
    CHECK(read(ends[0], big, sizeof big) == unread && reads(ends[0], ""));

    for (size_t i = 0; i < sizeof big; i++) big[i] = i % 251;
    CHECK(pipe(ends) == 0);
    pid_t writer = CHILD(CHECK(write(ends[1], big, sizeof big) == sizeof big));
    unsigned char piece[7001];
    size_t done = 0;
    close(ends[1]);
    for (ssize_t len; (len = read(ends[0], piece, sizeof piece)) > 0; done += len) CHECK(!memcmp(piece, big + done, len));
    CHECK(done == sizeof big && succeeded(writer));

    signal(SIGPIPE, note);
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && events_of(ends[1]) & POLLERR);
    FAILS(write(ends[1], "x", 1), EPIPE);
    CHECK(caught == SIGPIPE);

    CHECK(mkfifo("fifo", 0600) == 0);
    FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    writer = CHILD(CHECK(writes(open("fifo", O_WRONLY), "named")));
    int fifo = open("fifo", O_RDONLY);
    CHECK(reads(fifo, "named") && reads(fifo, "") && succeeded(writer));
}

static void counters(void) {
    eventfd_t value;
    int counter = eventfd(2, EFD_NONBLOCK), semaphore = eventfd(2, EFD_SEMAPHORE);
    CHECK(eventfd_write(counter, 3) == 0 && eventfd_read(counter, &value) == 0 && value == 5);
    FAILS(eventfd_read(counter, &value), EAGAIN);
    FAILS(eventfd_write(counter, -1), EINVAL);
    CHECK(eventfd_write(counter, -2) == 0 && events_of(counter) == POLLIN);
    FAILS(eventfd_write(counter, 1), EAGAIN);
    CHECK(eventfd_read(semaphore, &value) == 0 && value == 1 && events_of(semaphore) == (POLLIN | POLLOUT));

    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    struct itimerspec old, soon = {.it_value.tv_nsec = 1000000}, hourly = {{3600, 0}, {0, 1}};
    CHECK(timerfd_settime(timer, 0, &soon, NULL) == 0 && poll(&(struct pollfd){timer, POLLIN, 0}, 1, -1) == 1);
    CHECK(timerfd_settime(timer, 0, &soon, NULL) == 0 && eventfd_read(timer, &value) == 0 && value == 1);
    CHECK(timerfd_settime(timer, 0, &hourly, &old) == 0 && old.it_value.tv_nsec == 0 && eventfd_read(timer, &value) == 0);
    CHECK(events_of(timer) == 0 && timerfd_gettime(timer, &old) == 0 && old.it_value.tv_sec > 3000);
}

static void poll_and_select(void) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    struct pollfd entries[] = {{ends[0], POLLIN, POLLIN}, {-1, POLLIN, POLLIN}, {999, POLLIN, 0}};
    CHECK(poll(entries, 3, -1) == 1 && !entries[0].revents && !entries[1].revents && entries[2].revents == POLLNVAL);
    CHECK(poll(entries, 2, 2) == 0 && poll(NULL, 0, 1) == 0);
    FAILS(poll(BAD, 1, 0), EFAULT);

    fd_set readable, writable;
    struct timeval timeout = {0, 2000};
    FD_ZERO(&readable);
    FD_SET(ends[0], &readable);
    CHECK(select(FD_SETSIZE, &readable, NULL, NULL, &timeout) == 0 && !FD_ISSET(ends[0], &readable) && !timeout.tv_usec);
    FD_SET(ends[0], &readable);
    pid_t writer = CHILD(CHECK(writes(ends[1], "x")));
    CHECK(select(ends[0] + 1, &readable, NULL, NULL, NULL) == 1 && succeeded(writer));
    writable = readable;
    FD_SET(ends[1], &writable);
    CHECK(select(FD_SETSIZE, &readable, &writable, NULL, NULL) == 2 && !FD_ISSET(ends[0], &writable));
    CHECK(close(ends[1]) == 0);
    FAILS(select(FD_SETSIZE, NULL, &writable, NULL, NULL), EBADF);

    sigset_t none, blocked;
    sigemptyset(&none), sigemptyset(&blocked), sigaddset(&blocked, SIGUSR1);
    signal(SIGUSR1, note);
    CHECK(sigprocmask(SIG_BLOCK, &blocked, NULL) == 0 && raise(SIGUSR1) == 0 && caught != SIGUSR1);
    FAILS(ppoll(NULL, 0, NULL, &none), EINTR);
    CHECK(caught == SIGUSR1 && sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGUSR1));
}

static int watch(int set, int operation, int fd, unsigned events) {
    return epoll_ctl(set, operation, fd, &(struct epoll_event){events, {.fd = fd}});
}

/* The descriptor of the next event, or -1. */
static int next(int set, int timeout) {
    struct epoll_event event;
    return epoll_wait(set, &event, 1, timeout) == 1 ? event.data.fd : -1;
}

static void *wait_in_thread(void *set) { return (void *)(long)next((long)set, -1); }

static void epoll(void) {
    int ends[2], set = epoll_create1(EPOLL_CLOEXEC), counter = eventfd(1, 0);
    char byte;
    CHECK(pipe(ends) == 0 && watch(set, EPOLL_CTL_ADD, ends[0], EPOLLIN) == 0 && next(set, 2) == -1);
    FAILS(watch(set, EPOLL_CTL_ADD, ends[0], EPOLLIN), EEXIST);
    FAILS(watch(set, EPOLL_CTL_MOD, ends[1], EPOLLIN), ENOENT);
    FAILS(watch(set, EPOLL_CTL_ADD, set, EPOLLIN), EINVAL);
    FAILS(watch(set, EPOLL_CTL_ADD, open("plain", O_CREAT, 0600), EPOLLIN), EPERM);
    CHECK(writes(ends[1], "ab") && next(set, 0) == ends[0] && next(set, 0) == ends[0]);
    FAILS(epoll_wait(set, BAD, 1, 0), EFAULT);

    CHECK(watch(set, EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLET) == 0 && next(set, 0) == ends[0] && next(set, 0) == -1);
    CHECK(read(ends[0], &byte, 1) == 1 && next(set, 0) == -1);
    CHECK(writes(ends[1], "c") && next(set, 0) == ends[0] && next(set, 0) == -1);

    CHECK(watch(set, EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLONESHOT) == 0 && next(set, 0) == ends[0]);
    CHECK(writes(ends[1], "d") && next(set, 0) == -1);

    pthread_t thread;
    void *woken;
    CHECK(pthread_create(&thread, NULL, wait_in_thread, (void *)(long)set) == 0 && sched_yield() == 0);
    CHECK(watch(set, EPOLL_CTL_ADD, counter, EPOLLIN) == 0 && pthread_join(thread, &woken) == 0 && (long)woken == counter);
    CHECK(watch(set, EPOLL_CTL_MOD, ends[0], EPOLLIN) == 0 && next(set, 0) + next(set, 0) == counter + ends[0]);

    int outer = epoll_create(1), copy = dup(counter);
    CHECK(watch(outer, EPOLL_CTL_ADD, set, EPOLLIN) == 0 && next(outer, 0) == set);
    FAILS(watch(set, EPOLL_CTL_ADD, outer, EPOLLIN), ELOOP);
    CHECK(watch(set, EPOLL_CTL_DEL, ends[0], 0) == 0 && close(counter) == 0 && next(set, 0) == counter);
    CHECK(close(copy) == 0 && next(set, 0) == -1 && events_of(set) == 0 && next(outer, 0) == -1);
}

int main(void) {
    enter_scratch();
    pipes();
    counters();
    poll_and_select();
    epoll();
    return finish();
}
