/* Descriptors, and the names, data, mappings and locks of files in TMPDIR. */
#include "files_check.h"
#include <dirent.h>
#include <semaphore.h>
#include <stdint.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

enum { PAGE = 4096, MIB = 1 << 20 };

static int create(const char *name) { return open(name, O_RDWR | O_CREAT | O_TRUNC, 0666); }

static void descriptors(void) {
    int fd = create("shared"), copy = dup(fd);
    CHECK(writes(fd, "abc") && lseek(copy, 0, SEEK_CUR) == 3);
    CHECK(fcntl(fd, F_SETFL, O_APPEND | O_WRONLY) == 0);
    CHECK((fcntl(copy, F_GETFL) & (O_APPEND | O_ACCMODE)) == (O_APPEND | O_RDWR));
    CHECK(fcntl(fd, F_DUPFD_CLOEXEC, 100) == 100 && fcntl(100, F_GETFD) == FD_CLOEXEC);
    CHECK(dup2(fd, 100) == 100 && fcntl(100, F_GETFD) == 0 && dup2(100, 100) == 100);
    CHECK(ioctl(100, FIOCLEX) == 0 && fcntl(100, F_GETFD) == FD_CLOEXEC && fcntl(fd, F_GETFD) == 0);
    FAILS(dup3(fd, fd, 0), EINVAL);
    FAILS(dup2(fd, -1), EBADF);
    FAILS(dup2(fd, INT32_MAX), EBADF);
    FAILS(fcntl(fd, F_DUPFD, INT32_MAX), EINVAL);
    CHECK(!isatty(fd) && errno == ENOTTY);
    CHECK(close_range(copy, ~0u, CLOSE_RANGE_CLOEXEC) == 0 && fcntl(copy, F_GETFD) == FD_CLOEXEC);
    CHECK(close_range(copy, ~0u, 0) == 0);
    FAILS(close(100), EBADF);
    FAILS(close(-1), EBADF);
    CHECK(open("shared", O_PATH) == copy && status_of(copy).st_size == 3);
    FAILS(lseek(copy, 0, SEEK_SET), EBADF);
    CHECK(close(copy) == 0 && open("shared", O_RDONLY) == copy);
    FAILS(write(copy, "x", 1), EBADF);
    FAILS(ftruncate(copy, 0), EINVAL);
}

static void data(void) {
    char a[3], b[5];
    int fd = create("data");
    CHECK(writev(fd, (struct iovec[]){{"he", 2}, {NULL, 0}, {"llo", 3}}, 3) == 5);
    CHECK(pwrite(fd, "end", 3, 3 * PAGE) == 3 && lseek(fd, 0, SEEK_CUR) == 5 && status_of(fd).st_size == 3 * PAGE + 3);
    CHECK(preadv(fd, (struct iovec[]){{a, 3}, {b, 5}}, 2, 0) == 8 && !memcmp(a, "hel", 3) && !memcmp(b, "lo\0\0", 5));
    CHECK(lseek(fd, -3, SEEK_END) == 3 * PAGE && reads(fd, "end") && reads(fd, ""));
    CHECK(ftruncate(fd, 2) == 0 && ftruncate(fd, 5) == 0 && pread(fd, b, 5, 0) == 5 && !memcmp(b, "he\0\0", 5));
    FAILS(lseek(fd, -6, SEEK_END), EINVAL);
    FAILS(pread(fd, b, 1, -1), EINVAL);
    FAILS(pread(fd, BAD, 1, 0), EFAULT);
    FAILS(pwrite(fd, BAD, 1, 0), EFAULT);
    FAILS(readv(fd, BAD, 1), EFAULT);
    FAILS(open(BAD, O_RDONLY), EFAULT);
    FAILS(fstat(fd, BAD), EFAULT);
    CHECK(pwrite(fd, "xy", 2, INT64_MAX) == -1 && status_of(fd).st_size == 5);
    CHECK(ftruncate(fd, 1L << 40) == 0 && pread(fd, a, 3, 1L << 39) == 3 && !memcmp(a, "\0\0", 3));
    CHECK(truncate("data", 2) == 0 && writes(open("data", O_WRONLY | O_APPEND), "y") && reads(open("data", 0), "hey"));
    CHECK(sendfile(create("copy"), fd, &(off_t){1}, 100) == 2 && reads(open("copy", 0), "ey"));
    off_t end = 2;
    CHECK(copy_file_range(open("data", 0), NULL, open("copy", O_WRONLY), &end, 100, 0) == 3 && end == 5);
    CHECK(reads(open("copy", 0), "eyhey"));
    CHECK(fallocate(fd, 0, 0, 8 * PAGE) == 0 && status_of(fd).st_blocks >= 8 * PAGE / 512 && fsync(fd) == 0);
    CHECK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 1, 4 * PAGE) == 0);
    CHECK(pread(fd, a, 3, 0) == 3 && !memcmp(a, "h\0", 3) && status_of(fd).st_size == 8 * PAGE);

    CHECK(reads(open("/dev/null", O_RDONLY), "") && writes(open("/dev/null", O_WRONLY | O_CREAT | O_TRUNC, 0), "x"));
    CHECK(read(open("/dev/zero", O_RDONLY), a, 3) == 3 && !memcmp(a, "\0\0", 3));
    FAILS(write(open("/dev/full", O_WRONLY), "x", 1), ENOSPC);
    uint64_t noise[2] = {0};
    CHECK(read(open("/dev/urandom", O_RDONLY), noise, sizeof noise) == sizeof noise && noise[0] != noise[1]);
}

static void names(const char *here) {
    char text[4096];
    struct stat status;
    umask(027);
    CHECK(mkdir("d", 0777) == 0 && mkdir("d/e/", 0777) == 0 && stat("d", &status) == 0);
    CHECK(status.st_mode == (S_IFDIR | 0750) && status.st_nlink == 3);
    int fd = create("d/\xff"), directory = open("d", O_DIRECTORY);
    CHECK(writes(fd, "one") && status_of(fd).st_mode == (S_IFREG | 0640));
    CHECK(reads(openat(directory, "e/.././/\xff", 0), "one"));
    FAILS(open("d/\xff", O_CREAT | O_EXCL, 0), EEXIST);
    FAILS(open("d/\xff/", 0), ENOTDIR);
    FAILS(openat(fd, "x", 0), ENOTDIR);
    FAILS(open("absent/x", O_CREAT, 0), ENOENT);
    FAILS(open("d", O_WRONLY), EISDIR);
    FAILS(open("", 0), ENOENT);
    FAILS(read(directory, text, 1), EISDIR);
    FAILS(mkdir("d", 0), EEXIST);
    FAILS(rmdir("d"), ENOTEMPTY);
    FAILS(unlink("d"), EISDIR);
    memset(text, 'n', 256), text[256] = 0;
    FAILS(create(text), ENAMETOOLONG);

    CHECK(link("d/\xff", "hard") == 0 && status_of(fd).st_nlink == 2);
    CHECK(symlink("d/e", "soft") == 0 && reads(open("soft/../\xff", 0), "one"));
    CHECK(readlink("soft", text, 2) == 2 && !memcmp(text, "d/", 2) && lstat("soft", &status) == 0 && status.st_size == 3);
    CHECK(symlink("/bin/sh", "out") == 0 && access("out", X_OK) == 0);
    CHECK(symlink("target", "dangling") == 0 && create("dangling") >= 0 && access("target", F_OK) == 0);
    CHECK(symlink("loop", "loop") == 0);
    FAILS(open("loop", 0), ELOOP);
    FAILS(open("soft", O_NOFOLLOW), ELOOP);
    FAILS(readlink("hard", text, 9), EINVAL);
    FAILS(access("hard", X_OK), EACCES);

    FAILS(rename("d", "d/e/f"), EINVAL);
    FAILS(rename("hard", "d"), EISDIR);
    FAILS(renameat2(AT_FDCWD, "hard", AT_FDCWD, "target", RENAME_NOREPLACE), EEXIST);
    CHECK(renameat2(AT_FDCWD, "hard", AT_FDCWD, "target", RENAME_EXCHANGE) == 0 && reads(open("target", 0), "one"));
    CHECK(rename("hard", "target") == 0 && status_of(fd).st_nlink == 1);
    CHECK(rename("d", "moved") == 0 && unlinkat(directory, "\xff", 0) == 0 && status_of(fd).st_nlink == 0);
    snprintf(text, sizeof text, "/proc/self/fd/%d", fd);
    CHECK(reads(open(text, 0), "one"));

    CHECK(fchmod(fd, 0604) == 0 && fchown(fd, -1, getgid()) == 0 && (status_of(fd).st_mode & 07777) == 0604);
    CHECK(futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {77, 5}}) == 0);
    struct statx extended;
    CHECK(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended) == 0 && extended.stx_size == 3);
    CHECK(extended.stx_mtime.tv_sec == 77 && extended.stx_mtime.tv_nsec == 5 && extended.stx_atime.tv_sec > 77);

    CHECK(chdir("moved/e") == 0 && getcwd(text, sizeof text) && !strcmp(text + strlen(here), "/moved/e"));
    CHECK(!getcwd(text, 3) && errno == ERANGE);
    FAILS(chdir("../../target"), ENOTDIR);
    CHECK(chdir("/dev/shm/..") == 0 && getcwd(text, sizeof text) && !strcmp(text, "/dev"));
    CHECK(chdir("/") == 0 && reads(open("dev/null", 0), "") && chdir(here) == 0);
}

static void listing_survives_removal(void) {
    char name[32];
    CHECK(mkdir("many", 0700) == 0);
    for (int i = 0; i < 300; i++) {
        snprintf(name, sizeof name, "many/%d", i);
        CHECK(close(create(name)) == 0);
    }
    DIR *directory = opendir("many");
    int count = 0, sum = 0;
    while (readdir(directory)) count++;
    rewinddir(directory);
    for (struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_type == DT_REG && unlinkat(dirfd(directory), entry->d_name, 0) == 0) sum += atoi(entry->d_name);
    CHECK(count == 302 && sum == 300 * 299 / 2 && rmdir("many") == 0);
    FAILS(openat(dirfd(directory), "late", O_CREAT, 0600), ENOENT);
}

static void mappings(void) {
    int fd = create("mapped");
    char byte, *early = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(ftruncate(fd, 3 * MIB) == 0);
    char *all = mmap(NULL, 3 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    char *private = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    CHECK(unlink("mapped") == 0 && succeeded(CHILD(early[PAGE] = 1, all[3 * MIB - 1] = 2)));
    private[0] = 9;
    CHECK(all[0] == 0 && all[PAGE] == 1 && pread(fd, &byte, 1, 3 * MIB - 1) == 1 && byte == 2);
    CHECK(ftruncate(fd, 0) == 0 && pwrite(fd, "z", 1, 2 * PAGE) == 1 && all[PAGE] == 0 && all[2 * PAGE] == 'z');
    CHECK(close(fd) == 0 && munmap(early, 2 * PAGE) == 0 && all[2 * PAGE] == 'z');
    FAILS(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, open("data", O_RDONLY), 0), EACCES);

    fd = memfd_create("sealed", MFD_ALLOW_SEALING);
    CHECK(writes(fd, "abc") && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_WRITE) == 0);
    FAILS(ftruncate(fd, 1), EPERM);
    FAILS(pwrite(fd, "x", 1, 0), EPERM);

    char name[32];
    snprintf(name, sizeof name, "/files-test-%d", getpid());
    sem_t *semaphore = sem_open(name, O_CREAT | O_EXCL, 0600, 0);
    pid_t child = CHILD(CHECK(sem_post(sem_open(name, 0)) == 0));
    CHECK(sem_wait(semaphore) == 0 && succeeded(child) && sem_unlink(name) == 0);
}

#define RANGE(type, start, len) (&(struct flock){.l_type = type, .l_start = start, .l_len = len})

static void locks(void) {
    int fd = create("locked"), other = open("locked", O_RDWR);
    struct flock *found = RANGE(F_RDLCK, 0, 0);
    CHECK(fcntl(fd, F_SETLK, RANGE(F_WRLCK, 10, 10)) == 0 && fcntl(other, F_SETLK, RANGE(F_WRLCK, 15, 10)) == 0);
    CHECK(succeeded(CHILD({
        FAILS(fcntl(fd, F_SETLK, RANGE(F_RDLCK, 24, 1)), EAGAIN);
        CHECK(fcntl(fd, F_GETLK, found) == 0 && found->l_start == 10 && found->l_len == 15 && found->l_pid == getppid());
        CHECK(fcntl(fd, F_SETLK, RANGE(F_WRLCK, 25, 0)) == 0);
    })));
    pid_t waiter = CHILD(CHECK(fcntl(fd, F_SETLKW, RANGE(F_WRLCK, 0, 0)) == 0));
    CHECK(close(dup(other)) == 0 && succeeded(waiter));

    CHECK(fcntl(fd, F_OFD_SETLK, RANGE(F_WRLCK, 0, 0)) == 0 && flock(fd, LOCK_SH) == 0);
    FAILS(fcntl(other, F_OFD_SETLK, RANGE(F_RDLCK, 0, 1)), EAGAIN);
    FAILS(flock(other, LOCK_EX | LOCK_NB), EAGAIN);
    CHECK(close(fd) == 0 && flock(other, LOCK_EX) == 0 && fcntl(other, F_OFD_SETLKW, RANGE(F_RDLCK, 0, 1)) == 0);
}

int main(void) {
    const char *here = enter_scratch();
    descriptors();
    data();
    names(here);
    listing_survives_removal();
    mappings();
    locks();
    return finish();
}
