/* Mappings, the heap, and memory that processes share. */
#include "core_check.h"

#include <linux/mempolicy.h>
#include <sys/shm.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

static sigjmp_buf escape;
static siginfo_t fault;

static void on_fault(int number, siginfo_t *info, void *context) {
    (void)context;
    fault = *info;
    siglongjmp(escape, number);
}

/* The signal that touching the byte raises, or 0. */
static int touch(volatile char *byte, int write) {
    int number = sigsetjmp(escape, 1);
    if (number) {
        CHECK(fault.si_addr == byte);
        return number;
    }
    char value = *byte;
    if (write) *byte = value;
    return 0;
}

static int all(const char *bytes, size_t len, char value) {
    return *bytes == value && !memcmp(bytes, bytes + 1, len - 1);
}

static void anonymous_memory_is_zero_even_when_reused(void) {
    for (int round = 0; round < 3; round++) {
        size_t len = 5 * MIB + PAGE;
        char *bytes = map(len, RW, ANONYMOUS);
        CHECK(all(bytes, len, 0));
        memset(bytes, 7, len);
        CHECK(madvise(bytes + PAGE, 3 * MIB, MADV_DONTNEED) == 0);
        CHECK(all(bytes, PAGE, 7) && all(bytes + PAGE, 3 * MIB, 0) && bytes[3 * MIB + PAGE] == 7);
        CHECK(munmap(bytes + MIB, PAGE) == 0);
        CHECK(touch(bytes + MIB, 0) == SIGSEGV && fault.si_code == SEGV_MAPERR && !touch(bytes + MIB + PAGE, 1));
        FAILS(msync(bytes, len, MS_ASYNC), ENOMEM);
        FAILS(mprotect(bytes, len, RW), ENOMEM);
        CHECK(munmap(bytes, len) == 0);
    }
}

static void protection_keeps_contents(void) {
    size_t vast = 64UL << 30;
    char *reserved = map(vast, PROT_NONE, ANONYMOUS | MAP_NORESERVE), *bytes = reserved + vast / 2;
    CHECK(touch(bytes, 0) == SIGSEGV && fault.si_code == SEGV_ACCERR);
    CHECK(mprotect(bytes, 4 * MIB, RW) == 0);
    memset(bytes, 0xc3, 4 * MIB); /* ret */
    CHECK(mprotect(bytes + PAGE, PAGE, PROT_NONE) == 0 && touch(bytes + PAGE, 0) == SIGSEGV);
    CHECK(mprotect(bytes, 4 * MIB, PROT_READ | PROT_EXEC) == 0 && touch(bytes, 1) == SIGSEGV);
    CHECK(all(bytes, 4 * MIB, (char)0xc3));
    ((void (*)(void))bytes)();
    FAILS(mmap(bytes, PAGE, RW, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    CHECK(mmap(bytes, PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0) == bytes && all(bytes, PAGE, 0) && bytes[PAGE]);
    CHECK(mlock(bytes + 1, PAGE) == 0 && munlock(bytes + 1, PAGE) == 0);
    CHECK(munmap(reserved, vast) == 0);
    CHECK((uintptr_t)map(PAGE, RW, ANONYMOUS | MAP_32BIT) < 1UL << 31);
    FAILS(mmap(NULL, 0, RW, ANONYMOUS, -1, 0), EINVAL);
    FAILS(mmap(NULL, -PAGE, RW, ANONYMOUS, -1, 0), ENOMEM);
    FAILS(munmap(bytes + 1, PAGE), EINVAL);
}

static void remapping_keeps_contents(void) {
    char *bytes = map(3 * MIB + PAGE, RW, ANONYMOUS), *target = map(8 * MIB, PROT_NONE, ANONYMOUS);
    memset(bytes, 5, 3 * MIB);
    CHECK(mprotect(bytes + 3 * MIB, PAGE, PROT_NONE) == 0);
    FAILS(mremap(bytes, 3 * MIB, 7 * MIB, 0), ENOMEM);
    char *moved = mremap(bytes, 3 * MIB, 7 * MIB, MREMAP_MAYMOVE);
    CHECK(moved != MAP_FAILED && all(moved, 3 * MIB, 5) && all(moved + 3 * MIB, 4 * MIB, 0) && touch(bytes, 0));
    CHECK(mremap(moved, 7 * MIB, MIB, 0) == moved && touch(moved + MIB, 0) == SIGSEGV);
    CHECK(mremap(moved, MIB, 2 * MIB, 0) == moved && all(moved + MIB, MIB, 0));
    CHECK(mremap(moved, 2 * MIB, MIB, MREMAP_MAYMOVE | MREMAP_FIXED, target + PAGE) == target + PAGE);
    CHECK(all(target + PAGE, MIB, 5) && touch(moved + MIB, 0) == SIGSEGV);
}

static void the_heap_grows_with_zeros(void) {
    char *before = sbrk(0), *start = before + -(uintptr_t)before % PAGE;
    for (int round = 0; round < 2; round++) {
        CHECK(brk(start + 3 * MIB) == 0 && all(start, 3 * MIB, 0));
        memset(start, 1, 3 * MIB);
        CHECK(brk(before) == 0);
    }
}

static void files_are_shared_or_copied(void) {
    char name[PAGE];
    snprintf(name, sizeof name, "%s/mappedXXXXXX", getenv("TMPDIR") ?: "/tmp");
    int fd = mkstemp(name), reader = open(name, O_RDONLY);
    CHECK(fd >= 0 && reader >= 0 && unlink(name) == 0 && pwrite(fd, "file", 4, PAGE) == 4);
    char *shared = mmap(NULL, 3 * PAGE, RW, MAP_SHARED, fd, 0);
    char *copy = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, PAGE);
    CHECK(shared != MAP_FAILED && copy != MAP_FAILED && !strcmp(copy, "file"));
    CHECK(mprotect(copy, PAGE, RW) == 0);
    copy[0] = 'm', shared[PAGE + 1] = 'o';
    CHECK(!strcmp(copy, "mile") && pread(fd, name, 4, PAGE) == 4 && !memcmp(name, "fole", 4));
    CHECK(madvise(copy, PAGE, MADV_DONTNEED) == 0 && !strcmp(copy, "fole"));
    char *beyond = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, reader, 3 * PAGE);
    CHECK(touch(beyond, 0) == SIGBUS);
    CHECK(ftruncate(fd, 4 * PAGE) == 0 && !touch(beyond, 0) && !touch(shared + 2 * PAGE, 1));
    FAILS(mmap(NULL, PAGE, RW, MAP_SHARED, reader, 0), EACCES);
    FAILS(mprotect(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, reader, 0), PAGE, RW), EACCES);
}

static void children_share_only_what_is_shared(void) {
    char *own = map(PAGE, RW, ANONYMOUS), *common = map(PAGE, RW, MAP_SHARED | MAP_ANONYMOUS);
    char *wiped = map(PAGE, RW, ANONYMOUS), *absent = map(PAGE, RW, ANONYMOUS);
    int id = shmget(IPC_PRIVATE, 2 * PAGE, IPC_CREAT | 0600);
    char *segment = shmat(id, NULL, 0);
    struct shmid_ds status;
    CHECK(segment != (char *)-1 && shmctl(id, IPC_RMID, NULL) == 0);
    CHECK(shmctl(id, IPC_STAT, &status) == 0 && status.shm_segsz == 2 * PAGE && status.shm_nattch == 1);
    CHECK(madvise(wiped, PAGE, MADV_WIPEONFORK) == 0 && madvise(absent, PAGE, MADV_DONTFORK) == 0);
    *own = *wiped = 1;
    CHECK(IN_CHILD(CHECK(*own == 1 && *wiped == 0 && touch(absent, 0));
                   *own = *common = *(char *)shmat(id, NULL, 0) = 2) == 0);
    CHECK(*own == 1 && *common == 2 && *segment == 2);
    CHECK(shmdt(segment) == 0 && touch(segment + PAGE, 0) == SIGSEGV);
    FAILS(shmat(id, NULL, 0), EINVAL);
}

static void a_parent_reaches_its_childs_memory(void) {
    char *bytes = map(3 * MIB, RW, ANONYMOUS), *copy = map(3 * MIB, RW, ANONYMOUS);
    for (int at = 0; at < 3 * MIB; at++) bytes[at] = at % 251;
    pid_t child = fork();
    if (child == 0)
        for (;;) pause();
    struct iovec local[] = {{copy, 5}, {NULL, 0}, {copy + 5, 3 * MIB - 5}};
    struct iovec remote[] = {{bytes + 1, 3 * MIB - 1}, {NULL, 1}};
    CHECK(process_vm_readv(child, local, 3, remote, 2, 0) == 3 * MIB - 1 && !memcmp(copy, bytes + 1, 3 * MIB - 1));
    CHECK(process_vm_writev(child, &(struct iovec){"hello", 5}, 1, remote, 1, 0) == 5);
    CHECK(process_vm_readv(child, local, 1, remote, 1, 0) == 5 && !memcmp(copy, "hello", 5) && bytes[1] == 1);
    FAILS(process_vm_readv(child, local, 1, remote + 1, 1, 0), EFAULT);
    CHECK(kill(child, SIGKILL) == 0 && killed_by(status_of(child), SIGKILL));
    FAILS(process_vm_readv(child, local, 1, remote, 1, 0), ESRCH);
}

static unsigned long free_memory(void) {
    struct sysinfo info;
    CHECK(sysinfo(&info) == 0);
    return info.freeram * info.mem_unit;
}

static void on_qk_memory_is_backed_at_once_and_all_comes_back(void) {
    unsigned long before = free_memory(), nodes = 1;
    char *large = map(64 * MIB, RW, ANONYMOUS);
    CHECK((uintptr_t)large % (2 * MIB) == 0 && free_memory() == before - 64 * MIB && munmap(large, 64 * MIB) == 0);
    FAILS(mmap(NULL, before + PAGE, RW, ANONYMOUS, -1, 0), ENOMEM);
    large = map(before, RW, ANONYMOUS);
    FAILS(fork(), ENOMEM);
    CHECK(munmap(large, before) == 0);
    /* Mappings that cannot merge run into their bound, and not into the kernel's heap. */
    CHECK(IN_CHILD(for (int i = 0; mmap(NULL, PAGE, i % 2, ANONYMOUS, -1, 0) != MAP_FAILED; i++);
                   CHECK(errno == ENOMEM)) == 0);
    /* Nor does giving back every other page take that heap. */
    large = map(before / 2 & -PAGE, RW, ANONYMOUS);
    CHECK(mprotect(large, before / 2 & -PAGE, PROT_NONE) == 0);
    for (size_t at = 0; at + PAGE < before / 2; at += 2 * PAGE) CHECK(madvise(large + at, PAGE, MADV_DONTNEED) == 0);
    CHECK(munmap(large, before / 2 & -PAGE) == 0 && free_memory() == before);
    int mode;
    CHECK(syscall(SYS_set_mempolicy, MPOL_BIND, &nodes, 65) == 0);
    CHECK(syscall(SYS_get_mempolicy, &mode, &nodes, 65, NULL, 0) == 0 && mode == MPOL_BIND && nodes == 1);
    nodes = 2;
    FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, &nodes, 65), EINVAL);
}

int main(void) {
    handle(SIGSEGV, on_fault, 0);
    handle(SIGBUS, on_fault, 0);
    anonymous_memory_is_zero_even_when_reused();
    protection_keeps_contents();
    remapping_keeps_contents();
    the_heap_grows_with_zeros();
    files_are_shared_or_copied();
    children_share_only_what_is_shared();
    a_parent_reaches_its_childs_memory();
    if (on_qk()) on_qk_memory_is_backed_at_once_and_all_comes_back();
    puts("ok");
}
