// An allocator of the program's own. It is glibc's under another name, with a header, so that its blocks and any
// other allocator's cannot be mixed unnoticed.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

struct header { void *start, *self; size_t size; };

static struct header *header_of(void *block) {
    struct header *header = (struct header *)block - 1;
    if (header->self != header) abort();
    return header;
}

void *memalign(size_t alignment, size_t size) {
    size_t lead = alignment < 32 ? 32 : alignment;
    char *start = __libc_memalign(lead, lead + size);
    if (!start) return NULL;
    struct header *header = (struct header *)(start + lead) - 1;
    *header = (struct header){start, header, size};
    return header + 1;
}

void *malloc(size_t size) { return memalign(1, size); }
void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
int posix_memalign(void **block, size_t alignment, size_t size) { return (*block = memalign(alignment, size)) ? 0 : ENOMEM; }
size_t malloc_usable_size(void *block) { return block ? header_of(block)->size : 0; }

void free(void *block) {
    if (block) __libc_free(header_of(block)->start);
}

void *calloc(size_t count, size_t size) {
    void *block = memalign(1, count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

void *realloc(void *block, size_t size) {
    size_t old = malloc_usable_size(block);
    void *moved = memalign(1, size);
    if (moved && block) memcpy(moved, block, old < size ? old : size), free(block);
    return moved;
}
