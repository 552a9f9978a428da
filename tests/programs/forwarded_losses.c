/* Writes that fail, writers that die, and names that are no text. The argument says which of these to do. */
#include "forwarded.h"
#include <dirent.h>

enum { RECORD = 300007 };

/* "disk" leads to a file system with room for less than two of these writes. Prints how much they say they wrote. */
static void fill(void) {
    unsigned char *bytes = patterned(2 * MIB);
    int fd = open("disk/file", O_WRONLY | O_CREAT, 0666);
    CHECK(write(fd, bytes, MIB) == MIB);
    ssize_t fitted = write(fd, bytes + MIB, MIB);
    CHECK(fitted > 0 && fitted < MIB && lseek(fd, 0, SEEK_CUR) == MIB + fitted);
    FAILS(write(fd, bytes, MIB), ENOSPC);
    FAILS(write(fd, bytes, 1), ENOSPC);
    FAILS(write(open("disk/file", O_WRONLY | O_APPEND), bytes, MIB), ENOSPC);
    CHECK(posix_fallocate(fd, 0, 4 * MIB) == ENOSPC);
    FILE *buffered = fopen("disk/buffered", "w");
    CHECK(buffered && fputs("lost", buffered) >= 0);
    FAILS(fclose(buffered), ENOSPC);
    FAILS(open("read-only/file", O_WRONLY | O_CREAT, 0666), EROFS);
    printf("%ld\n", (long)(MIB + fitted));
}

/* "sealed" leads to a file that opens, but that not even root may write. */
static void deny(void) {
    int fd = open("sealed", O_RDWR);
    FAILS(write(fd, "x", 1), EPERM);
    FAILS(pwrite(fd, patterned(MIB), MIB, 0), EPERM);
    FAILS(write(open("sealed", O_RDONLY), "x", 1), EBADF);
    CHECK(close(open("protected", O_WRONLY | O_CREAT, 0444)) == 0);
    if (geteuid() != 0) FAILS(open("protected", O_WRONLY), EACCES);
}

/* Either way of asking for a writable shared mapping is refused, or what is stored in it reaches the file. */
static void map(void) {
    char seen;
    int fd = open("mapped", O_RDWR | O_CREAT, 0666);
    CHECK(write(fd, "ab", 2) == 2);
    char *first = mmap(NULL, 2, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (first == MAP_FAILED) CHECK(errno == ENODEV);
    else CHECK((first[0] = 'A') && munmap(first, 2) == 0 && pread(fd, &seen, 1, 0) == 1 && seen == 'A');
    char *second = mmap(NULL, 2, PROT_READ, MAP_SHARED, fd, 0);
    CHECK(second != MAP_FAILED);
    if (mprotect(second, 2, PROT_READ | PROT_WRITE) != 0) CHECK(errno == EACCES);
    else CHECK((second[1] = 'B') && munmap(second, 2) == 0 && pread(fd, &seen, 1, 1) == 1 && seen == 'B');
}

/* Adds records to "log", and after each prints the length that it has been told of. After `count` it crashes. */
static void keep_log(int count) {
    unsigned char *record = patterned(RECORD);
    int fd = open("log", O_WRONLY | O_CREAT, 0666);
    for (long done = 1; done <= count; done++) {
        CHECK(write(fd, record, RECORD) == RECORD);
        dprintf(STDOUT_FILENO, "%ld\n", done * RECORD);
    }
    __builtin_trap();
}

/* Finds `name` as a directory, and makes in it a file of that name and a link to the file. */
static void use_name(const char *name) {
    char text[4096] = {0};
    struct dirent *entry;
    for (DIR *here = opendir("."); (entry = readdir(here)) && strcmp(entry->d_name, name) != 0;) continue;
    CHECK(entry && chdir(name) == 0 && getcwd(text, sizeof text) && strcmp(strrchr(text, '/') + 1, name) == 0);
    CHECK(symlink(name, "link") == 0 && write(open("link", O_WRONLY | O_CREAT, 0666), "named", 5) == 5);
    CHECK(readlink("link", text, sizeof text) == (ssize_t)strlen(name) && memcmp(text, name, strlen(name)) == 0);
}

int main(int count, char **arguments) {
    CHECK(count >= 2);
    if (strcmp(arguments[1], "fill") == 0) fill();
    if (strcmp(arguments[1], "deny") == 0) deny();
    if (strcmp(arguments[1], "map") == 0) map();
    if (strcmp(arguments[1], "name") == 0) use_name(arguments[2]);
    if (strcmp(arguments[1], "log") == 0) keep_log(atoi(arguments[2]));
}
