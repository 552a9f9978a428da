/* What the tests of memory, threads, signals and processes share. They pass on Linux too. */
#pragma once

#include "check.h"

#include <sched.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>

enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

/* For the few checks of what QK promises and Linux does not. */
static inline int on_qk(void) {
    struct utsname names;
    CHECK(uname(&names) == 0);
    return strstr(names.release, "catamount") != NULL;
}

static inline char *map(size_t len, int protection, int flags) {
    char *start = mmap(NULL, len, protection, flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

static inline void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    CHECK(sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, NULL) == 0);
}

static inline int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

/* Runs the statements in a child, and gives its wait status. */
#define IN_CHILD(...)                                                                                                  \
    ({                                                                                                                 \
        pid_t child_ = fork();                                                                                         \
        if (child_ == 0) {                                                                                             \
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});                                                            \
            __VA_ARGS__;                                                                                               \
            _exit(0);                                                                                                  \
        }                                                                                                              \
        status_of(child_);                                                                                             \
    })

static inline int killed_by(int status, int number) { return WIFSIGNALED(status) && WTERMSIG(status) == number; }

static inline struct timespec in_milliseconds(clockid_t clock, long count) {
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    long nanoseconds = now.tv_nsec + count * 1000000;
    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static inline int has_passed(clockid_t clock, struct timespec then) {
    struct timespec now = in_milliseconds(clock, 0);
    return now.tv_sec > then.tv_sec || (now.tv_sec == then.tv_sec && now.tv_nsec >= then.tv_nsec);
}
