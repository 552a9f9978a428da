/* Ranks that share files, with locks. It leaves the count of all their increments in the file "counter". */
#include "forwarded.h"
#include <sys/file.h>

enum { ROUNDS = 25 };

static int rank, size;

static int fifo(int number) {
    char name[32];
    snprintf(name, sizeof name, "fifo%d", number);
    CHECK(mkfifo(name, 0666) == 0 || errno == EEXIST);
    return open(name, O_RDWR);
}

/* A token goes twice round a ring of FIFOs. */
static void barrier(void) {
    static int own, next;
    char token = 0;
    if (!own) own = fifo(rank), next = fifo((rank + 1) % size);
    for (int lap = 0; lap < 2; lap++)
        CHECK(rank == 0 ? write(next, &token, 1) == 1 && read(own, &token, 1) == 1
                        : read(own, &token, 1) == 1 && write(next, &token, 1) == 1);
}

static int lock(int fd, int command, short type, off_t start, off_t len) {
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = len});
}

static void increment(int fd) {
    char text[16] = "";
    CHECK(pread(fd, text, sizeof text - 1, 0) >= 0);
    int len = snprintf(text, sizeof text, "%d", atoi(text) + 1);
    CHECK(pwrite(fd, text, len, 0) == len);
}

static void counting(void) {
    int fd = open("counter", O_RDWR | O_CREAT, 0666);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(lock(fd, F_SETLKW, F_WRLCK, 0, 0) == 0);
        increment(fd);
        CHECK(lock(fd, F_SETLK, F_UNLCK, 0, 0) == 0);
    }
    barrier();
    for (int round = 0; round < ROUNDS; round++) {
        CHECK((fd = open("counter", O_RDWR)) >= 0 && flock(fd, LOCK_EX) == 0);
        increment(fd);
        CHECK(close(fd) == 0);
    }
}

static void conflicts(void) {
    int fd = open("locked", O_RDWR | O_CREAT, 0666);
    if (rank == 0) CHECK(lock(fd, F_SETLK, F_WRLCK, 10, 10) == 0);
    barrier();
    if (rank != 0) {
        struct flock found = {.l_type = F_RDLCK};
        CHECK(fcntl(fd, F_GETLK, &found) == 0 && found.l_type == F_WRLCK && found.l_start == 10 && found.l_len == 10);
        FAILS(lock(fd, F_SETLK, F_RDLCK, 19, 1), EAGAIN);
        interrupt_calls(1, 0);
        FAILS(lock(fd, F_SETLKW, F_RDLCK, 19, 1), EINTR);
        interrupt_calls(0, 0);
    }
    barrier();
    /* Closing any descriptor of the file ends the process's locks. */
    if (rank == 0) CHECK(close(open("locked", O_RDONLY)) == 0);
    barrier();
    CHECK(lock(fd, F_SETLK, F_RDLCK, 0, 0) == 0);
}

/* Every rank has read ahead when another changes the file. */
static void visibility(void) {
    char byte;
    int fd = open("data", O_RDWR | O_CREAT, 0666);
    CHECK(ftruncate(fd, 1000) == 0);
    barrier();
    for (int writer = 0; writer < size; writer++) {
        CHECK(read(fd, &byte, 1) == 1 && byte == 0);
        barrier();
        if (rank == writer) CHECK(pwrite(fd, "w", 1, 2 * writer + 1) == 1);
        barrier();
        CHECK(read(fd, &byte, 1) == 1 && byte == 'w');
    }
}

/* A node remembers look-ups of libraries, but not past what a rank does to them. Each opening has its own locks. */
static void libraries(void) {
    struct stat status;
    char *name;
    CHECK(asprintf(&name, "%s/libnew.so", get_current_dir_name()) > 0);
    FAILS(open(name, O_RDONLY), ENOENT);
    FAILS(stat(name, &status), ENOENT);
    barrier();
    int writer = rank == 0 ? open(name, O_WRONLY | O_CREAT, 0666) : -1;
    for (int len = 1; len <= 3; len++) {
        if (rank == 0) CHECK(write(writer, "x", 1) == 1);
        barrier();
        for (int repeat = 0; repeat < 30; repeat++, usleep(1000))
            CHECK(stat(name, &status) == 0 && status.st_size == len);
        barrier();
    }
    int first = open(name, O_RDONLY), second = open(name, O_RDONLY);
    CHECK(flock(first, LOCK_EX) == 0);
    FAILS(flock(second, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    CHECK(close(first) == 0);
}

static void appending(void) {
    static char record[10000], first[sizeof record];
    int fd = open("log", O_RDWR | O_CREAT | O_APPEND, 0666);
    memset(record, 'a' + rank, sizeof record);
    for (int round = 0; round < ROUNDS; round++) CHECK(write(fd, record, sizeof record) == sizeof record);
    barrier();
    CHECK(lseek(fd, 0, SEEK_SET) == 0);
    for (int index = 0; index < ROUNDS * size; index++) {
        CHECK(read(fd, record, sizeof record) == sizeof record);
        CHECK(memcmp(record, memset(first, record[0], sizeof first), sizeof record) == 0);
    }
    CHECK(read(fd, record, 1) == 0);
}

int main(void) {
    rank = atoi(getenv("PMI_RANK")), size = atoi(getenv("PMI_SIZE"));
    counting();
    conflicts();
    visibility();
    libraries();
    appending();
    puts("ok");
}
