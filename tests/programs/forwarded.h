/* What the tests of forwarded I/O share. They pass on Linux too. */
#include "check.h"

/* The byte that belongs at `offset`. It does not repeat at any power of two. */
static inline unsigned char pattern(size_t offset) { return offset % 251 + offset / 65521; }

static inline unsigned char *patterned(size_t len) {
    unsigned char *bytes = malloc(len);
    CHECK(bytes);
    for (size_t at = 0; at < len; at++) bytes[at] = pattern(at);
    return bytes;
}

/* Waits for one of `events`, and gives all that hold. */
static inline int await(int fd, short events) {
    struct pollfd polled = {.fd = fd, .events = events};
    CHECK(poll(&polled, 1, LIMIT_MS) == 1);
    return polled.revents;
}

static inline void on_alarm(int number) { (void)number; }

/* Has a signal come again and again, so that whenever a call blocks it is interrupted; or stops that. */
static inline void interrupt_calls(int on, int flags) {
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = flags};
    struct timeval period = {.tv_usec = on ? 20000 : 0};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0);
}
