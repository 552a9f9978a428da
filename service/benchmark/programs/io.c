// A file a rank, one shared file, and many empty files. Each rank reads and examines what the next one made.
#include "bench.h"
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK = 1 << 20, WORDS = BLOCK / sizeof(uint64_t), PAGE_WORDS = PAGE / sizeof(uint64_t) };

// The most blocks and empty files that exist at once, unless there are very many ranks.
enum { MOST_BLOCKS = 512, MOST_FILES = 20000 };

static uint64_t *block, *copy;
static int file, is_shared;

static long share_of(long most) { return most / ranks > 4 ? most / ranks : 4; }

static int next_rank(void) { return (rank + 1) % ranks; }

static const char *path(const char *kind, int owner, long number) {
    static char text[PATH_MAX + 64];
    snprintf(text, sizeof text, "%s/%s.%d.%ld", directory, kind, owner, number);
    return text;
}

static const char *data_path(int owner) { return is_shared ? path("shared", 0, 0) : path("own", owner, 0); }

// Makes `block` the one of this number that `owner` writes, and returns its place. The ranks' blocks alternate in a
// shared file.
static off_t select_block(int owner, long number) {
    uint64_t serial = number * ranks + owner;
    for (size_t at = 0; at < WORDS; at += PAGE_WORDS) block[at] = serial * WORDS + at;
    return (off_t)(is_shared ? (long)serial : number) * BLOCK;
}

static void write_blocks(long first, long end) {
    for (long number = first; number < end; number++) {
        off_t place = select_block(rank, number);
        for (ssize_t done = 0, more; done < BLOCK; done += more)
            NEED((more = pwrite(file, (char *)block + done, BLOCK - done, place + done)) > 0, "write a file");
    }
}

// Returns the seconds that the reading took, without the checking.
static double read_blocks(long count) {
    double spent = 0;
    for (long number = 0; number < count; number++) {
        off_t place = select_block(next_rank(), number);
        double start = now();
        for (ssize_t done = 0, more; done < BLOCK; done += more) {
            NEED((more = pread(file, (char *)copy + done, BLOCK - done, place + done)) >= 0, "read a file");
            CHECK(more > 0, "a file ends within block %ld of rank %d", number, next_rank());
        }
        spent += now() - start;
        CHECK(!memcmp(block, copy, BLOCK), "block %ld of rank %d is not what was written", number, next_rank());
    }
    return spent;
}

static void transfer(const char *writing, const char *reading, double seconds) {
    int is_owner = !is_shared || rank == 0;
    if (is_owner) NEED((file = open(data_path(rank), O_WRONLY | O_CREAT | O_EXCL, 0600)) >= 0, "create a file");
    barrier();
    if (!is_owner) NEED((file = open(data_path(rank), O_WRONLY)) >= 0, "open the shared file");
    double spent;
    long count = paced(write_blocks, seconds / 2, share_of(MOST_BLOCKS), &spent);
    // A network file system may write only now.
    double start = now(), megabytes = (double)count * ranks * BLOCK / 1e6;
    NEED(close(file) == 0, "close a file");
    figure(writing, 0, megabytes / (spent + greatest(now() - start)));

    NEED((file = open(data_path(next_rank()), O_RDONLY)) >= 0, "open another rank's file");
    barrier();
    figure(reading, 0, megabytes / greatest(read_blocks(count)));
    NEED(close(file) == 0, "close a file");
    barrier();
    if (is_owner) NEED(unlink(data_path(rank)) == 0, "remove a file");
}

static void create_files(long first, long end) {
    for (long number = first; number < end; number++) {
        int empty = open(path("empty", rank, number), O_WRONLY | O_CREAT | O_EXCL, 0600);
        NEED(empty >= 0 && close(empty) == 0, "create a file");
    }
}

static void metadata(double seconds) {
    double spent;
    long count = paced(create_files, seconds / 2, share_of(MOST_FILES), &spent);
    double thousands = count * ranks / 1e3, start = now();
    figure("create", 0, thousands / spent);

    struct stat status;
    for (long number = 0; number < count; number++)
        CHECK(stat(path("empty", next_rank(), number), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0,
              "file %ld of rank %d is missing, or not empty", number, next_rank());
    figure("stat", 0, thousands / greatest(now() - start));

    start = now();
    for (long number = 0; number < count; number++) NEED(unlink(path("empty", rank, number)) == 0, "remove a file");
    figure("remove", 0, thousands / greatest(now() - start));
    for (long number = 0; number < count; number++)
        CHECK(stat(path("empty", rank, number), &status) != 0 && errno == ENOENT, "file %ld was not removed", number);
}

int main(int argc, char **argv) {
    start(argc, argv);
    block = allocate(BLOCK), copy = allocate(BLOCK);
    // Random bytes, which no file system can compress.
    for (uint64_t at = 0, random = 0; at < WORDS; at++) block[at] = random = next_random(random), copy[at] = 0;
    transfer("own_write", "own_read", budget / 3);
    is_shared = 1;
    transfer("shared_write", "shared_read", budget / 3);
    metadata(budget / 3);
    return finish();
}
