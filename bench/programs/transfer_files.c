// The rates of writing a file in blocks of 1 MiB, at first and again, and of reading it in such blocks and in pages.
#include "transfer.h"

enum { PAGE = 4096 };

static char name[] = "transferred.0";

static void write_blocks(void) {
    int fd = open(name, O_WRONLY | O_CREAT, 0600);
    for (int count = 0; count < BLOCKS; count++) CHECK(write(fd, block, BLOCK) == BLOCK);
    CHECK(close(fd) == 0);
}

// Each pass has a file of its own, so that none times the removal of another's.
static void write_new_blocks(void) {
    name[sizeof name - 2]++;
    write_blocks();
}

static void read_by(ssize_t step) {
    int fd = open(name, O_RDONLY);
    for (size_t done = 0; done < (size_t)BLOCK * BLOCKS; done += step)
        CHECK(read(fd, (char *)block + done % BLOCK, step) == step);
    CHECK(close(fd) == 0);
}

static void read_blocks(void) { read_by(BLOCK); }

static void read_pages(void) { read_by(PAGE); }

int main(void) {
    fill_block();
    printf("new=%.1f\n", rate(write_new_blocks));
    printf("write=%.1f\n", rate(write_blocks));
    check_block();
    printf("read=%.1f\n", rate(read_blocks));
    check_block();
    printf("pages=%.1f\n", rate(read_pages));
    check_block();
}
