/* Looks in its memory, /dev/shm and TMPDIR for what an earlier job left, and then leaves the same itself. */
#include "check.h"

enum { HEAP_BYTES = 12 * MIB, STACK_BYTES = 3 * MIB, MARK = 0xa5 };

static void check_and_mark(volatile unsigned char *bytes, size_t len)
{
    for (size_t at = 0; at < len; at += 512) {
        CHECK(bytes[at] == 0);
        bytes[at] = MARK;
    }
}

static void create(const char *directory)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/trace.%s", directory, getenv("PMI_RANK"));
    int file = open(path, O_CREAT | O_EXCL | O_RDWR, 0600);
    CHECK(file >= 0 && ftruncate(file, MIB) == 0);
    void *contents = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(contents != MAP_FAILED);
    check_and_mark(contents, MIB);
}

/* Each argument is one more directory that is the job's own. */
int main(int argc, char **argv)
{
    void *heap = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(heap != MAP_FAILED);
    check_and_mark(heap, HEAP_BYTES);
    /* The loader has used the top of the stack. */
    check_and_mark(__builtin_alloca(STACK_BYTES + MIB), STACK_BYTES);

    /* What the kernel writes for a rank must be scrubbed too. */
    int noise = open("/dev/urandom", O_RDONLY);
    char *filled = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(filled != MAP_FAILED);
    for (size_t at = 0; at < HEAP_BYTES; at += MIB)
        CHECK(*(long *)(filled + at) == 0 && read(noise, filled + at, sizeof(long)) == sizeof(long));

    create(getenv("TMPDIR"));
    for (int i = 1; i < argc; i++)
        create(argv[i]);
}
