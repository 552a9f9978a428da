/* Portals from C. Every rank deals with every rank, itself included, so both the local and the network path run. */
#include "portals_check.h"
#include <errno.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>

static void bad_arguments(void) {
    ptl_handle_any_t handle;
    ptl_pt_index_t index;
    ptl_event_t event;
    char byte;
    INVALID(PtlPut(own, 0, 0, PTL_NO_ACK_REQ, at(0), DATA, 0, 0, NULL, 0));
    INVALID(PtlPut(memory, 0, 0, PTL_NO_ACK_REQ, at(size), DATA, 0, 0, NULL, 0));
    INVALID(PtlGet(memory, 0, 0, at(0), 256, 0, 0, NULL));
    INVALID(PtlEQGet(memory, &event));
    INVALID(PtlEQGet(own, NULL));
    INVALID(PtlMEUnlink(PTL_INVALID_HANDLE));
    INVALID(PtlMDBind(ni, &(ptl_md_t){&byte, 1, 1u << 30, own, PTL_CT_NONE}, &handle));
    INVALID(PtlMDBind(ni, &(ptl_md_t){&byte, 1, 0, own, own}, &handle));
    ptl_le_t le = {&byte, 1, PTL_CT_NONE, PTL_UID_ANY, 0};
    INVALID(PtlLEAppend(ni, DATA, &le, PTL_PRIORITY_LIST, NULL, &handle));
    EXPECT(PtlPTAlloc(ni, 0, own, DATA, &index), PTL_PT_IN_USE);
    EXPECT(PtlPTAlloc(ni, PTL_PT_FLOWCTRL, PTL_EQ_NONE, PTL_PT_ANY, &index), PTL_PT_EQ_NEEDED);
    EXPECT(PtlPTFree(ni, BARRIER), PTL_PT_IN_USE);

    OK(PtlMDBind(ni, &(ptl_md_t){&byte, 1, 0, own, PTL_CT_NONE}, &handle));
    INVALID(PtlPut(handle, 1, 1, PTL_NO_ACK_REQ, at(0), DATA, 0, 0, NULL, 0));
    OK(PtlMDRelease(handle));
    INVALID(PtlMDRelease(handle));
    OK(PtlStartBundle(ni));
    OK(PtlGet(handle, 0, 1, at(0), DATA, 0, 0, NULL));
    INVALID(PtlEndBundle(ni));
    EXPECT(PtlEQPoll(&own, 1, 1, &event, &index), PTL_EQ_EMPTY);

    /* A child has a copy of the library's state, but the interface stays its parent's. */
    int status;
    if (fork() == 0) {
        INVALID(PtlMDRelease(memory));
        EXPECT(PtlNIInit(0, PTL_NI_NO_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, NULL, NULL, &handle), PTL_PID_IN_USE);
        _exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0, 1);
}

static void refusals_and_bad_addresses(void) {
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), buffer[100];
    EXPECT(mprotect(pages + PAGE, PAGE, PROT_READ) | mprotect(pages + 2 * PAGE, PAGE, PROT_NONE), 0);
    void *kernel = (void *)0xffff800000100000;
    ptl_me_t strangers = entry(pages, PAGE, BOTH | QUIET, 3);
    strangers.uid = getuid() + 1;
    ptl_handle_me_t entries[] = {
        append(DATA, PTL_PRIORITY_LIST, entry(pages, 3 * PAGE, BOTH | QUIET, 1)),
        append(DATA, PTL_PRIORITY_LIST, entry(pages, PAGE, PTL_ME_OP_GET | QUIET, 2)),
        append(DATA, PTL_PRIORITY_LIST, strangers),
        append(DATA, PTL_PRIORITY_LIST, entry(kernel, PAGE, BOTH | QUIET, 4)),
    };
    barrier();
    for (unsigned peer = 0; peer < size; peer++) {
        EXPECT(put(buffer, 100, peer, DATA, 1, PAGE - 50), PTL_NI_SEGV);
        EXPECT(get(buffer, 100, peer, 1, PAGE - 50), PTL_NI_OK);
        EXPECT(get(buffer, 100, peer, 1, 2 * PAGE - 50), PTL_NI_SEGV);
        EXPECT(get(pages + PAGE, 1, peer, 1, 0), PTL_NI_SEGV);
        EXPECT(put(NULL, 1, peer, DATA, 1, 0), PTL_NI_SEGV);
        EXPECT(put(kernel, 8, peer, DATA, 1, 0), PTL_NI_SEGV);
        EXPECT(get(buffer, 8, peer, 4, 0), PTL_NI_SEGV);
        EXPECT(put(buffer, 1, peer, DATA, 2, 0), PTL_NI_OP_VIOLATION);
        EXPECT(put(buffer, 1, peer, DATA, 3, 0), PTL_NI_PERM_VIOLATION);
        EXPECT(put(buffer, 1, peer, DATA, 5, 0), PTL_NI_DROPPED);
    }
    barrier();
    ptl_sr_value_t violations;
    OK(PtlNIStatus(ni, PTL_SR_PERMISSION_VIOLATIONS, &violations));
    EXPECT(violations, size);
    for (size_t index = 0; index < sizeof entries / sizeof *entries; index++)
        OK(PtlMEUnlink(entries[index]));
}

static void all_sizes(void) {
    static const size_t lengths[] = {0, 1, 64, 65, 513, PAGE, 9001, 70001, LARGE};
    unsigned char *window = calloc(size, LARGE), *sent = malloc(LARGE + 1), *back = malloc(LARGE + 1);
    for (size_t index = 0; index <= LARGE; index++)
        sent[index] = index % 251 + rank;
    ptl_handle_me_t handle = append(DATA, PTL_PRIORITY_LIST, entry(window, size * LARGE, BOTH | QUIET, 0));
    barrier();
    for (unsigned peer = 0; peer < size; peer++)
        for (size_t index = 0; index < sizeof lengths / sizeof *lengths; index++) {
            size_t length = lengths[index];
            memset(back, 0xff, length + 1);
            EXPECT(put(sent + 1, length, peer, DATA, 0, rank * LARGE), PTL_NI_OK);
            EXPECT(get(back, length, peer, 0, rank * LARGE), PTL_NI_OK);
            EXPECT(memcmp(back, sent + 1, length), 0);
            EXPECT(back[length], 0xff);
        }
    barrier();
    for (unsigned peer = 0; peer < size; peer++)
        EXPECT(window[peer * LARGE + LARGE - 1], LARGE % 251 + peer);
    OK(PtlMEUnlink(handle));
    free(window), free(sent), free(back);
}

/* Rank 0 makes no call of any kind while the others read and write its memory. */
static void passive_target(void) {
    static atomic_uint words[MAX_RANKS] = {42};
    ptl_handle_me_t handle = append(DATA, PTL_PRIORITY_LIST, entry(words, sizeof words, BOTH | QUIET, 0));
    barrier();
    if (rank == 0) {
        for (unsigned peer = 1; peer < size; peer++)
            while (words[peer] != 42 + peer) {
            }
    } else {
        unsigned word;
        EXPECT(get(&word, sizeof word, 0, 0, 0), PTL_NI_OK);
        word += rank;
        EXPECT(put(&word, sizeof word, 0, DATA, 0, rank * sizeof word), PTL_NI_OK);
    }
    barrier();
    OK(PtlMEUnlink(handle));
}

static void unexpected_messages(void) {
    unsigned landed[MAX_RANKS];
    ptl_me_t overflow = entry(landed, size * sizeof rank, PTL_ME_OP_PUT | PTL_ME_MANAGE_LOCAL | QUIET, 0);
    overflow.ignore_bits = ~0ull, overflow.min_free = 1;
    append(DATA, PTL_OVERFLOW_LIST, overflow);
    barrier();
    for (unsigned peer = 0; peer < size; peer++)
        EXPECT(put(&rank, sizeof rank, peer, DATA, 100 + rank, 0), PTL_NI_OK);
    next(arrivals, PTL_EVENT_AUTO_UNLINK);
    for (unsigned peer = size; peer-- > 0;) {
        ptl_me_t wanted = entry(NULL, 0, PTL_ME_OP_PUT | PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE, 100 + peer);
        OK(PtlMESearch(ni, DATA, &wanted, PTL_SEARCH_ONLY, NULL));
        EXPECT(next(arrivals, PTL_EVENT_SEARCH).initiator.rank, peer);
        EXPECT(PtlMEUnlink(append(DATA, PTL_PRIORITY_LIST, wanted)), PTL_IN_USE);
        ptl_event_t event = next(arrivals, PTL_EVENT_PUT_OVERFLOW);
        EXPECT(*(unsigned *)event.start, peer);
        EXPECT(event.hdr_data, 100 + peer);
        EXPECT(event.uid, getuid());
    }
    EXPECT(next(arrivals, PTL_EVENT_AUTO_FREE).user_ptr, landed);
}

/* More puts at once than the command ring and the window hold. They land in the order given. */
static void bundles(void) {
    enum { COUNT = 300 };
    unsigned numbers[COUNT], landed[COUNT];
    ptl_me_t me = entry(landed, sizeof landed, PTL_ME_OP_PUT | PTL_ME_MANAGE_LOCAL | QUIET, 0);
    me.min_free = 1;
    append(DATA, PTL_PRIORITY_LIST, me);
    barrier();
    OK(PtlStartBundle(ni));
    for (unsigned index = 0; index < COUNT; index++) {
        numbers[index] = index;
        OK(PtlPut(memory, (ptl_size_t)&numbers[index], sizeof *numbers, PTL_ACK_REQ, at((rank + 1) % size), DATA, 0, 0,
                  NULL, 0));
    }
    OK(PtlEndBundle(ni));
    for (unsigned index = 0; index < 2 * COUNT; index++) {
        ptl_event_t event;
        OK(PtlEQWait(own, &event));
        EXPECT(event.ni_fail_type, PTL_NI_OK);
    }
    next(arrivals, PTL_EVENT_AUTO_UNLINK);
    EXPECT(memcmp(landed, numbers, sizeof numbers), 0);
}

static void *wait_for_puts(void *count) {
    for (long left = (long)count; left > 0; left--)
        next(arrivals, PTL_EVENT_PUT);
    return NULL;
}

static void threads_share_a_queue(void) {
    enum { THREADS = 3, EACH = 20 };
    pthread_t threads[THREADS];
    ptl_handle_me_t handle = append(DATA, PTL_PRIORITY_LIST, entry(NULL, 0, PTL_ME_OP_PUT, 0));
    next(arrivals, PTL_EVENT_LINK);
    for (int index = 0; index < THREADS; index++)
        EXPECT(pthread_create(&threads[index], NULL, wait_for_puts, (void *)EACH), 0);
    barrier();
    for (int index = 0; index < THREADS * EACH; index++)
        EXPECT(put(NULL, 0, (rank + 1) % size, DATA, 0, 0), PTL_NI_OK);
    for (int index = 0; index < THREADS; index++)
        EXPECT(pthread_join(threads[index], NULL), 0);
    OK(PtlMEUnlink(handle));
}

static void list_entries_by_physical_address(void) {
    ptl_process_t map[MAX_RANKS];
    ptl_handle_any_t plain, queue, descriptor, handle;
    ptl_pt_index_t index;
    unsigned before = (rank + size - 1) % size, landed;
    OK(PtlGetMap(ni, size, map, NULL));
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL, map[rank].phys.pid, NULL, NULL, &plain));
    OK(PtlEQAlloc(plain, 8, &queue));
    OK(PtlPTAlloc(plain, 0, queue, PTL_PT_ANY, &index));
    OK(PtlMDBind(plain, &(ptl_md_t){&rank, sizeof rank, 0, PTL_EQ_NONE, PTL_CT_NONE}, &descriptor));
    ptl_le_t le = {&landed, sizeof landed, PTL_CT_NONE, getuid(), PTL_LE_OP_PUT | PTL_LE_EVENT_LINK_DISABLE};
    OK(PtlLEAppend(plain, index, &le, PTL_PRIORITY_LIST, NULL, &handle));
    barrier();
    OK(PtlPut(descriptor, 0, sizeof rank, PTL_NO_ACK_REQ, map[(rank + 1) % size], index, 77, 0, NULL, 0));
    ptl_event_t event = next(queue, PTL_EVENT_PUT);
    EXPECT(memcmp(&event.initiator, &map[before], sizeof *map), 0);
    EXPECT(landed, before);
    OK(PtlNIFini(plain));
    INVALID(PtlEQGet(queue, &event));
}

/* Every rank appends until its limit or the node's memory says no. Messages still flow, and the room comes back. */
static void full_tables(void) {
    enum { LIMIT = 16384 };
    static ptl_handle_me_t handles[LIMIT];
    ptl_me_t me = entry(NULL, 0, PTL_ME_OP_PUT | QUIET, 0);
    int status, count = 0;
    while ((status = PtlMEAppend(ni, DATA, &me, PTL_PRIORITY_LIST, NULL, &handles[count])) == PTL_OK)
        me.match_bits = ++count;
    EXPECT(status, PTL_NO_SPACE);
    EXPECT(put(NULL, 0, rank, DATA, count - 1, 0), PTL_NI_OK);
    barrier();
    while (count > 0)
        OK(PtlMEUnlink(handles[--count]));
    OK(PtlMEUnlink(append(DATA, PTL_PRIORITY_LIST, me)));
}

/* QK's own calls, as a program with a stray pointer might make them. */
static void damaged_rings(void) {
    enum { OPEN = 0x7110, CLOSE, SUBMIT, WAIT, FLAVOR = 1, RING = 4 * PAGE, COMPLETED = 8 };
    struct utsname system;
    if (uname(&system) == 0 && !strstr(system.release, "catamount"))
        return;
    uint64_t *ring = mmap(NULL, RING, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), identity[4];
#define FAILS(error, ...) EXPECT(syscall(__VA_ARGS__) == -1 ? errno : 0, error)
    FAILS(EINVAL, SUBMIT, FLAVOR);
    FAILS(EINVAL, OPEN, 4, ring, identity);
    FAILS(EFAULT, OPEN, FLAVOR, -(long)PAGE, identity);
    FAILS(EFAULT, OPEN, FLAVOR, ring, NULL);
    FAILS(EFAULT, WAIT, NULL, 1, 0);
    FAILS(EINVAL, WAIT, ring, -1l, 0);
    FAILS(0, OPEN, FLAVOR, ring, identity);
    FAILS(EBUSY, OPEN, FLAVOR, ring, identity);
    memset(ring, 0xff, RING);
    ring[COMPLETED] = 0;
    FAILS(EINVAL, SUBMIT, FLAVOR);
    ring[COMPLETED] = ring[0] - 64;
    FAILS(0, SUBMIT, FLAVOR);
    EXPECT(ring[COMPLETED], ring[0]);
    munmap(ring, RING);
    FAILS(EFAULT, SUBMIT, FLAVOR);
    FAILS(0, CLOSE, FLAVOR);
}

/* The other ranks end, and then rank 0's puts to them fail for good. */
static void ended_ranks(void) {
    for (unsigned peer = 1; rank == 0 && peer < size; peer++)
        while (put(NULL, 0, peer, DATA, 0, 0) != PTL_NI_UNDELIVERABLE)
            sched_yield();
}

int main(int argc, char **argv) {
    start();
    if (argc > 1 && strcmp(argv[1], "wait") == 0) {
        puts("waiting");
        fflush(stdout);
        next(arrivals, PTL_EVENT_PUT);
    }
    RUN(bad_arguments, all_sizes, passive_target, unexpected_messages, bundles, threads_share_a_queue,
        list_entries_by_physical_address, refusals_and_bad_addresses, damaged_rings, full_tables);
    ended_ranks();
    PtlFini();
    puts("ok");
    return 0;
}
