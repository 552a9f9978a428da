/* Uses up a node's memory for files, its names and its descriptors. Each gives an error, and comes back afterwards.
 * Not for Linux, where it would fill the host's TMPDIR. */
#include "files_check.h"
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

static struct statvfs room(void) {
    struct statvfs room = {0};
    CHECK(statvfs(".", &room) == 0);
    return room;
}

static void memory(void) {
    static char block[(1 << 20) + 1];
    struct statvfs before = room();
    int fd = open("big", O_RDWR | O_CREAT, 0600);
    FAILS(fallocate(fd, 0, 0, 1L << 50), ENOSPC);
    off_t size = 0;
    for (ssize_t len; (len = write(fd, block, sizeof block)) > 0;) size += len;
    CHECK(errno == ENOSPC && status_of(fd).st_size == size && room().f_bfree == 0);
    CHECK(size >= (off_t)(before.f_bfree * before.f_frsize));
    CHECK(unlink("big") == 0 && room().f_bfree == 0 && close(fd) == 0 && room().f_bfree >= before.f_bfree);
}

static void names(void) {
    struct statvfs before = room();
    unsigned count = 0;
    char name[256];
    while (snprintf(name, sizeof name, "%0255u", count), mkdir(name, 0700) == 0) count++;
    CHECK((errno == ENOSPC && count == before.f_ffree) || errno == ENOMEM);
    while (count--) CHECK((snprintf(name, sizeof name, "%0255u", count), rmdir(name) == 0));
    CHECK(room().f_ffree == before.f_ffree);
}

static void descriptors(void) {
    struct rlimit limit;
    int first = dup(0), last = first;
    for (int fd; (fd = dup(0)) >= 0;) last = fd;
    CHECK(errno == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)last == limit.rlim_cur - 1);
    CHECK(close(last) == 0);
    FAILS(pipe((int[2]){0}), EMFILE);
    CHECK(dup(0) == last && close_range(first, last, 0) == 0 && dup(0) == first);
}

int main(void) {
    struct utsname system;
    if (uname(&system) != 0 || !strstr(system.release, "catamount")) return 2;
    enter_scratch();
    memory();
    names();
    descriptors();
    return finish();
}
