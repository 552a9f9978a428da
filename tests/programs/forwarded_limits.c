/* What is particular to a qk node. The argument says which of these to do. */
#include "forwarded.h"
#include <dirent.h>
#include <sys/file.h>
#include <sys/resource.h>

/* Each rank blocks in another call, on what the test has prepared, and ignores every signal that it can. */
static void block(void) {
    sigset_t all;
    CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
    int rank = atoi(getenv("PMI_RANK")), fd = open(rank == 1 ? "locked" : "full", O_RDWR);
    CHECK(fd >= 0 && write(1, "blocking\n", 9) == 9);
    if (rank == 0) CHECK(open("lonely", O_RDONLY) >= 0);
    if (rank == 1) CHECK(flock(fd, LOCK_EX) == 0);
    if (rank == 2) CHECK(write(fd, patterned(MIB), MIB) == MIB);
    puts("returned");
}

/* Maps "data" piece by piece through one descriptor. It is larger than the node's whole pool. */
static void map(void) {
    enum { STEP = 4 * MIB };
    int fd = open("data", O_RDWR);
    off_t size = lseek(fd, 0, SEEK_END);
    FAILS(mmap(NULL, STEP, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), ENODEV);
    FAILS(mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0), ENOMEM);
    unsigned char *first = mmap(NULL, STEP, PROT_READ, MAP_SHARED, fd, 0);
    for (off_t at = 0; at < size; at += STEP) {
        unsigned char *piece = mmap(NULL, STEP, PROT_READ, MAP_SHARED, fd, at);
        CHECK(piece != MAP_FAILED && piece[0] == at / STEP + 1 && first[0] == 1 && munmap(piece, STEP) == 0);
    }
    /* The cache gives way to the pool's other users too. */
    CHECK(posix_fallocate(open("/dev/shm/room", O_RDWR | O_CREAT, 0600), 0, 2 * STEP) == 0);
}

/* Reads "data" in small steps. Between them it polls an idle stream, and looks for a library. */
static void read_small(void) {
    char block[4096];
    int fd = open("data", O_RDONLY);
    while (read(fd, block, sizeof block) > 0) {
        CHECK(poll(&(struct pollfd){.fd = 1, .events = POLLIN}, 1, 0) == 0);
        FAILS(open("/usr/lib/absent/libabsent.so", O_RDONLY), ENOENT);
        CHECK(close(open("/bin/sh", O_RDONLY)) == 0);
    }
    printf("%ld\n", (long)lseek(fd, 0, SEEK_CUR));
}

/* Prints the total size of the 200 libraries that the test has made, as a search for plug-ins would find them. */
static void search(void) {
    long total = 0;
    for (int index = 0; index < 200; index++) {
        char *name;
        struct stat status;
        CHECK(asprintf(&name, "%s/%d.so", getenv("PLUGINS"), index) > 0 && stat(name, &status) == 0);
        total += status.st_size;
    }
    printf("%ld\n", total);
}

static long forwarded_calls(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_msgsnd;
}

/* Checks how many entries the directory of software has, and what its module holds. */
static void expect_software(const char *directory, const char *module, int entries, const char *contents) {
    char text[16] = {0};
    DIR *listed = opendir(directory);
    while (readdir(listed)) entries--;
    int fd = open(module, O_RDONLY);
    CHECK(entries == 0 && read(fd, text, sizeof text) >= 0 && strcmp(text, contents) == 0);
    CHECK(closedir(listed) == 0 && close(fd) == 0);
}

/* Whenever the node has come to remember a module and its directory, a rank changes one of them. */
static void change_software(void) {
    char *directory, *module;
    CHECK(asprintf(&directory, "%s/lib/python", get_current_dir_name()) > 0);
    CHECK(asprintf(&module, "%s/module.py", directory) > 0);
    CHECK(mkdir("lib", 0777) == 0 && mkdir(directory, 0777) == 0);
    int fd = open(module, O_WRONLY | O_CREAT, 0666);
    CHECK(write(fd, "one", 3) == 3);
    const char *contents[] = {"one", "two", "two more", "two more"};
    for (int step = 0; step < 4; step++) {
        if (step == 1) CHECK(pwrite(fd, "two", 3, 0) == 3);
        if (step == 2) CHECK(write(fd, " more", 5) == 5);
        if (step == 3) CHECK(mkdir("lib/python/package", 0777) == 0);
        for (long before = -1; before != forwarded_calls();) {
            before = forwarded_calls();
            expect_software(directory, module, step == 3 ? 4 : 3, contents[step]);
        }
    }
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    if (strcmp(arguments[1], "block") == 0) block();
    if (strcmp(arguments[1], "map") == 0) map();
    if (strcmp(arguments[1], "read") == 0) read_small();
    if (strcmp(arguments[1], "search") == 0) search();
    if (strcmp(arguments[1], "change") == 0) change_software();
}
