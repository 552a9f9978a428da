/* Checks that end a test program with the place and the cause, and the headers that most of them need. */
#pragma once

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define CHECK(condition)                                                                                    \
    do {                                                                                                    \
        if (!(condition)) {                                                                                 \
            fprintf(stderr, "%s:%d: not %s (errno: %m)\n", __FILE__, __LINE__, #condition);                 \
            exit(1);                                                                                        \
        }                                                                                                   \
    } while (0)
#define FAILS(call, error) CHECK((errno = 0, (long)(call) == -1 && errno == (error)))

enum { MIB = 1 << 20, LIMIT_MS = 60000 };
