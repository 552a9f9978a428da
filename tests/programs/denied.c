/* Rank 1 is denied what the argument names, and then rank 1 or, with a second argument, rank 0 fails. */
#include "core_check.h"

#include <sys/shm.h>

int main(int count, char **arguments) {
    const char *what = arguments[1];
    if (atoi(getenv("PMI_RANK")) == 0) {
        while (count == 2) pause();
        while (access("denied", F_OK) != 0) usleep(10000);
        return 4;
    }
    if (!strcmp(what, "malloc")) {
        void *volatile block = malloc(600 * MIB);
        CHECK(block == NULL);
    }
    if (!strcmp(what, "shm")) CHECK(posix_fallocate(shm_open("/large", O_RDWR | O_CREAT, 0600), 0, 600 * MIB) == ENOSPC);
    if (!strcmp(what, "call")) FAILS(syscall(SYS_msgget, 0, 0), ENOSYS);
    CHECK(creat("denied", 0600) >= 0);
    while (count > 2) pause();
    return 4;
}
