/* What the tests of files share. Each of them passes on Linux too, unless it says otherwise. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int failures;

static inline void check(int holds, const char *what, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: not so: %s (errno %d)\n", file, line, what, errno);
        failures++;
    }
}

#define CHECK(condition) check(!!(condition), #condition, __FILE__, __LINE__)
#define FAILS(call, error) check((errno = 0, (long)(call) == -1 && errno == (error)), #call " fails with " #error, __FILE__, __LINE__)

/* Runs the statements in a child process, and gives its id. */
#define CHILD(...)                     \
    ({                                 \
        pid_t child_ = fork();         \
        if (child_ == 0) {             \
            failures = 0;              \
            __VA_ARGS__;               \
            _exit(failures != 0);      \
        }                              \
        child_;                        \
    })

/* An address that is never mapped, hidden from the compiler. */
static void *volatile const BAD = (void *)8;

static inline int succeeded(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

/* Whether one read gives exactly this text. */
static inline int reads(int fd, const char *text) {
    char bytes[256];
    return read(fd, bytes, sizeof bytes) == (ssize_t)strlen(text) && memcmp(bytes, text, strlen(text)) == 0;
}

static inline int writes(int fd, const char *text) { return write(fd, text, strlen(text)) == (ssize_t)strlen(text); }

static inline struct stat status_of(int fd) {
    struct stat status = {0};
    CHECK(fstat(fd, &status) == 0);
    return status;
}

/* Moves to a new directory in TMPDIR, and gives its path. */
static inline const char *enter_scratch(void) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/test-XXXXXX", getenv("TMPDIR"));
    CHECK(mkdtemp(path) && chdir(path) == 0);
    return path;
}

static inline int finish(void) {
    puts(failures ? "failed" : "ok");
    return failures != 0;
}
