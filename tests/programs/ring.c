/* Passes a token round all ranks through Portals. With an argument, each rank first changes files that the next has
 * already looked at, and the next checks that it sees that. */
#define MAX_RANKS 64
#include "portals_check.h"
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

static unsigned long token;

static void pass(void) {
    unsigned long sum = token + rank;
    EXPECT(put(&sum, sizeof sum, (rank + 1) % size, DATA, 0, 0), PTL_NI_OK);
}

static void store(const char *path, int flags, unsigned value) {
    int fd = open(path, O_WRONLY | flags, 0600);
    EXPECT(write(fd, &value, sizeof value), sizeof value);
    EXPECT(close(fd), 0);
}

static long load(int fd) {
    unsigned value;
    return pread(fd, &value, sizeof value, 0) == sizeof value ? (long)value : -1;
}

/* An absolute path that looks like software's, so that the answers about it are kept. */
static char *module(const char *name, unsigned number) {
    char *path;
    EXPECT(asprintf(&path, "%s/%s%u.py", getcwd(NULL, 0), name, number) > 0, 1);
    return path;
}

int main(int argc, char **argv) {
    int changes = argc > 1 && argv[1], held = -1;
    start();
    ptl_handle_ct_t arrived = new_counter();
    expose(&token, sizeof token, 0, arrived);
    if (changes) {
        EXPECT(access(module("made", rank), F_OK), -1);
        EXPECT(load(held = open(module("old", rank), O_RDONLY)), 0);
    }
    barrier();
    if (rank != 0)
        reach(arrived, 1);
    if (changes && rank != 0) {
        EXPECT(access(module("made", rank), F_OK), 0);
        EXPECT(load(held), rank);
        /* The opening is shared with other nodes, and the lock is not. */
        EXPECT(lockf(held, F_TEST, 0), 0);
        EXPECT(flock(held, LOCK_EX | LOCK_NB), 0);
    }
    if (changes && rank + 1 < size) {
        store(module("made", rank + 1), O_CREAT, 0);
        store(module("old", rank + 1), 0, rank + 1);
    }
    pass();
    if (rank == 0)
        reach(arrived, 1);
    printf("%u %lu\n", rank, token);
}
