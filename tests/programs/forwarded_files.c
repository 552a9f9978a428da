/* Names, contents, errors, mappings and FIFOs in the current directory, which starts empty. */
#include "forwarded.h"
#include <dirent.h>
#include <sys/statfs.h>
#include <sys/uio.h>

static struct stat status_of(const char *path) {
    struct stat status;
    CHECK(lstat(path, &status) == 0);
    return status;
}

static void names(void) {
    char text[4096];
    umask(0);
    CHECK(mkdir("d", 0777) == 0 && (status_of("d").st_mode & 0777) == 0777);
    umask(027);
    int directory = open("d", O_RDONLY | O_DIRECTORY);
    CHECK(rename("d", "moved") == 0);
    int fd = openat(directory, "\xff\n", O_WRONLY | O_CREAT | O_EXCL, 0666);
    CHECK(fd >= 0 && status_of("moved/\xff\n").st_mode == (S_IFREG | 0640));
    CHECK(linkat(directory, "\xff\n", AT_FDCWD, "hard", 0) == 0 && status_of("hard").st_nlink == 2);
    CHECK(symlink("hard", "soft") == 0 && S_ISLNK(status_of("soft").st_mode));
    CHECK(readlink("soft", text, sizeof text) == 4 && memcmp(text, "hard", 4) == 0);
    CHECK(truncate("soft", 77) == 0 && status_of("hard").st_size == 77);
    CHECK(utimensat(AT_FDCWD, "soft", (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {1234, 0}}, 0) == 0);
    CHECK(status_of("hard").st_mtime == 1234);

    struct stat status;
    int reader = open("hard", O_RDONLY);
    CHECK(chmod("hard", 0600) == 0 && unlink("hard") == 0);
    CHECK(fstat(reader, &status) == 0 && status.st_nlink == 1 && status.st_mode == (S_IFREG | 0600));
    struct statfs by_name, by_descriptor;
    CHECK(statfs(".", &by_name) == 0 && fstatfs(fd, &by_descriptor) == 0 && by_name.f_type == by_descriptor.f_type);

    FAILS(open("soft", O_RDONLY), ENOENT);
    FAILS(open("soft", O_RDONLY | O_NOFOLLOW), ELOOP);
    FAILS(open("moved", O_WRONLY), EISDIR);
    FAILS(read(directory, text, 1), EISDIR);
    FAILS(openat(fd, "x", O_RDONLY), ENOTDIR);
    FAILS(faccessat(directory, "\xff\n", X_OK, 0), EACCES);
    FAILS(mkdir("moved", 0777), EEXIST);
    FAILS(rmdir("moved"), ENOTEMPTY);
    FAILS(renameat2(AT_FDCWD, "soft", AT_FDCWD, "moved", RENAME_NOREPLACE), EEXIST);
    FAILS(ioctl(fd, TCGETS, text), ENOTTY);
    CHECK(fchdir(directory) == 0 && rename("../moved", "../again") == 0 && unlink("\xff\n") == 0);
    CHECK(getcwd(text, sizeof text) && strcmp(strrchr(text, '/'), "/again") == 0);
    CHECK(chdir("..") == 0 && rmdir("again") == 0);

    /* The host follows the link, so this is its device and not the node's. */
    CHECK(symlink("/dev/full", "full") == 0);
    FAILS(write(open("full", O_WRONLY), "x", 1), ENOSPC);
}

static void listing(void) {
    enum { COUNT = 300 };
    char name[256], seen[COUNT] = {0};
    CHECK(mkdir("many", 0777) == 0);
    for (int index = 0; index < COUNT; index++) {
        snprintf(name, sizeof name, "many/%0200d", index);
        CHECK(symlink("x", name) == 0);
    }
    DIR *directory = opendir("many");
    for (int pass = 0; pass < 2; pass++, rewinddir(directory))
        for (struct dirent *entry; (entry = readdir(directory));)
            if (entry->d_name[0] != '.') seen[atoi(entry->d_name)]++;
    for (int index = 0; index < COUNT; index++) CHECK(seen[index] == 2);
    closedir(directory);
}

static void transfers(void) {
    enum { SIZE = 5 * MIB + 12345 };
    unsigned char *out = patterned(SIZE), *in = malloc(SIZE + MIB);
    int fd = open("large", O_RDWR | O_CREAT, 0666);
    CHECK(writev(fd, (struct iovec[]){{out, 3}, {out + 3, 200001}, {out + 200004, SIZE - 200004}}, 3) == SIZE);
    CHECK(lseek(fd, 0, SEEK_CUR) == SIZE && lseek(fd, -1, SEEK_END) == SIZE - 1 && fsync(fd) == 0);
    FAILS(lseek(fd, -SIZE, SEEK_CUR), EINVAL);

    const size_t steps[] = {4096, 1000, 131072, 131073, 262145, SIZE + MIB};
    for (size_t index = 0; index < sizeof steps / sizeof *steps; index++) {
        memset(in, 0, SIZE);
        CHECK(lseek(fd, 0, SEEK_SET) == 0);
        for (size_t done = 0, left; (left = SIZE - done); done += left < steps[index] ? left : steps[index])
            CHECK((size_t)read(fd, in + done, steps[index]) == (left < steps[index] ? left : steps[index]));
        CHECK(memcmp(in, out, SIZE) == 0 && read(fd, in, 1) == 0);
    }
    for (size_t at = 7; at < SIZE - 5000; at = at * 3 + 1)
        CHECK(pread(fd, in, 5000, at) == 5000 && memcmp(in, out + at, 5000) == 0);

    void *forbidden = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(lseek(fd, 0, SEEK_SET) == 0);
    FAILS(read(fd, forbidden, 10), EFAULT);
    FAILS(read(fd, forbidden, MIB), EFAULT);
    FAILS(write(fd, forbidden, MIB), EFAULT);
    CHECK(lseek(fd, 0, SEEK_CUR) == 0);

    unsigned char *shared = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, fd, 0);
    unsigned char *private = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 2 * MIB - 4096);
    CHECK(shared != MAP_FAILED && private != MAP_FAILED && close(fd) == 0);
    CHECK(memcmp(private, out + 2 * MIB - 4096, MIB) == 0);
    memset(private, 0, MIB);
    CHECK(memcmp(shared, out, SIZE) == 0 && shared[SIZE] == 0);
}

/* Whatever has been read ahead or mapped, a process sees its own writes. */
static void coherence(void) {
    char text[8];
    int writer = open("small", O_RDWR | O_CREAT, 0666), reader = open("small", O_RDONLY), unread;
    CHECK(write(writer, "abcd", 4) == 4 && read(reader, text, 1) == 1);
    CHECK(pwrite(writer, "X", 1, 1) == 1 && read(reader, text, 8) == 3 && memcmp(text, "Xcd", 3) == 0);
    CHECK(fcntl(writer, F_SETFL, O_APPEND) == 0 && lseek(writer, 0, SEEK_SET) == 0 && write(writer, "ef", 2) == 2);
    CHECK(lseek(writer, 0, SEEK_CUR) == 6 && ioctl(reader, FIONREAD, &unread) == 0 && unread == 2);
    CHECK(read(reader, text, 1) == 1 && text[0] == 'e');
    CHECK(truncate("small", 5) == 0 && read(reader, text, 8) == 0);

    CHECK(fcntl(writer, F_SETFL, 0) == 0);
    char *first = mmap(NULL, 5, PROT_READ, MAP_SHARED, reader, 0);
    for (char letter = 'a'; letter <= 'z'; letter++) {
        CHECK(pwrite(writer, &letter, 1, 0) == 1);
        char *mapped = mmap(NULL, 5, PROT_READ, MAP_PRIVATE, reader, 0);
        CHECK(mapped != MAP_FAILED && mapped[0] == letter && munmap(mapped, 5) == 0);
        CHECK(*(volatile char *)first == letter);
    }
}

static void *drain_fifo(void *expected) {
    static unsigned char in[MIB + 1];
    size_t done = 0;
    int fd = open("fifo", O_RDONLY);
    for (ssize_t count; (count = read(fd, in + done, sizeof in - done)); done += count) CHECK(count > 0);
    CHECK(done == MIB && memcmp(in, expected, MIB) == 0 && await(fd, POLLIN) == POLLHUP && close(fd) == 0);
    return NULL;
}

static void fifos(void) {
    char byte;
    unsigned char *out = patterned(MIB);
    CHECK(mkfifo("fifo", 0666) == 0);
    FAILS(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    interrupt_calls(1, 0);
    FAILS(open("fifo", O_RDONLY), EINTR);
    FAILS(open("fifo", O_WRONLY), EINTR);
    int both = open("fifo", O_RDWR);
    FAILS(read(both, &byte, 1), EINTR);
    ssize_t fitted = write(both, out, MIB);
    CHECK(fitted > 0 && fitted < MIB);
    FAILS(lseek(both, 0, SEEK_SET), ESPIPE);
    interrupt_calls(0, 0);
    CHECK(close(both) == 0);

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, drain_fifo, out) == 0);
    int fd = open("fifo", O_WRONLY);
    CHECK(write(fd, out, MIB) == MIB && close(fd) == 0 && pthread_join(thread, NULL) == 0);
}

int main(void) {
    names();
    listing();
    transfers();
    coherence();
    fifos();
    puts("ok");
}
