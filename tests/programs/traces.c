/* Looks in its memory, /dev/shm and TMPDIR for what an earlier job left, and then leaves the same itself. */
#include "check.h"

enum { HEAP_BYTES = 6 * MIB, STACK_BYTES = 3 * MIB, MARK = 0xa5 };

static void check_and_mark(void *memory, size_t len)
{
    volatile unsigned char *bytes = memory;
    for (size_t at = 0; at < len; at += 512) {
        CHECK(bytes[at] == 0);
        bytes[at] = MARK;
    }
}

static char *fresh(void)
{
    char *memory = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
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
    /* The loader has used the top of the stack. */
    check_and_mark(__builtin_alloca(STACK_BYTES + MIB), STACK_BYTES);

    /* Each is marked in another way, or has another fate, and all must be scrubbed. */
    char *kept = fresh(), *split = fresh(), *protected = fresh(), *unmapped = fresh(), *filled = fresh();
    char *written[] = {kept, split, protected, unmapped};
    for (size_t i = 0; i < sizeof written / sizeof *written; i++)
        check_and_mark(written[i], HEAP_BYTES);
    int noise = open("/dev/urandom", O_RDONLY);
    for (size_t at = 0; at < HEAP_BYTES; at += MIB) {
        CHECK(*(long *)(filled + at) == 0 && read(noise, filled + at, sizeof(long)) == sizeof(long));
        CHECK(mprotect(split + at, getpagesize(), PROT_READ) == 0);
    }
    CHECK(mprotect(protected, HEAP_BYTES, PROT_READ) == 0 && munmap(unmapped, HEAP_BYTES) == 0);

    create(getenv("TMPDIR"));
    for (int i = 1; i < argc; i++)
        create(argv[i]);
}
