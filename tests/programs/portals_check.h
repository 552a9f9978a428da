/* What the Portals test programs share: checks, a matching interface, and a barrier. */
#define _GNU_SOURCE
#include <portals4.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(actual, expected) expect((long)(actual), (long)(expected), #actual, __LINE__)
#define OK(call) EXPECT(call, PTL_OK)
#define INVALID(call) EXPECT(call, PTL_ARG_INVALID)

enum { BARRIER, DATA, FLOOD };
#ifndef MAX_RANKS
#define MAX_RANKS 8
#endif
enum { LARGE = (2 << 20) + 13, PAGE = 4096 };
enum { QUIET = PTL_ME_EVENT_LINK_DISABLE | PTL_ME_EVENT_COMM_DISABLE, BOTH = PTL_ME_OP_PUT | PTL_ME_OP_GET };

static unsigned rank, size;
static ptl_handle_ni_t ni;
/* The queues of this rank's own operations, of the DATA portal and of the BARRIER portal. */
static ptl_handle_eq_t own, arrivals, barriers;
/* All of memory. */
static ptl_handle_md_t memory;

static inline void expect(long actual, long expected, const char *what, int line) {
    if (actual != expected) {
        fprintf(stderr, "rank %u, line %d: %s is %ld, not %ld\n", rank, line, what, actual, expected);
        _exit(1);
    }
}

static inline ptl_process_t at(unsigned target) { return (ptl_process_t){.rank = target}; }

static inline ptl_event_t next(ptl_handle_eq_t queue, ptl_event_kind_t kind) {
    ptl_event_t event;
    OK(PtlEQWait(queue, &event));
    EXPECT(event.type, kind);
    return event;
}

static inline ptl_me_t entry(void *start, ptl_size_t length, unsigned options, ptl_match_bits_t bits) {
    return (ptl_me_t){start, length, PTL_CT_NONE, PTL_UID_ANY, options, at(PTL_RANK_ANY), bits, 0, 0};
}

static inline ptl_handle_me_t append(ptl_pt_index_t portal, ptl_list_t list, ptl_me_t me) {
    ptl_handle_me_t handle;
    OK(PtlMEAppend(ni, portal, &me, list, me.start, &handle));
    return handle;
}

static inline ptl_ni_fail_t put(const void *from, ptl_size_t length, unsigned to, ptl_pt_index_t portal,
                                ptl_match_bits_t bits, ptl_size_t offset) {
    OK(PtlPut(memory, (ptl_size_t)from, length, PTL_ACK_REQ, at(to), portal, bits, offset, NULL, bits));
    ptl_ni_fail_t sending = next(own, PTL_EVENT_SEND).ni_fail_type;
    EXPECT(sending == PTL_NI_OK || sending == PTL_NI_SEGV, 1);
    return next(own, PTL_EVENT_ACK).ni_fail_type;
}

static inline ptl_ni_fail_t get(void *into, ptl_size_t length, unsigned from, ptl_match_bits_t bits,
                                ptl_size_t offset) {
    OK(PtlGet(memory, (ptl_size_t)into, length, at(from), DATA, bits, offset, NULL));
    return next(own, PTL_EVENT_REPLY).ni_fail_type;
}

static inline void knock(unsigned target) {
    ptl_ni_fail_t failure;
    while ((failure = put(NULL, 0, target, BARRIER, 0, 0)) == PTL_NI_PT_DISABLED)
        sched_yield();
    EXPECT(failure, PTL_NI_OK);
}

static inline void barrier(void) {
    if (rank != 0)
        knock(0);
    for (unsigned left = rank == 0 ? size - 1 : 1; left > 0; left--)
        next(barriers, PTL_EVENT_PUT);
    for (unsigned other = 1; rank == 0 && other < size; other++)
        knock(other);
}

static inline void start(void) {
    ptl_process_t id;
    ptl_size_t ranks;
    ptl_pt_index_t index;
    OK(PtlInit());
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, NULL, NULL, &ni));
    OK(PtlGetId(ni, &id));
    OK(PtlGetMap(ni, 0, NULL, &ranks));
    rank = id.rank, size = ranks;
    EXPECT(size <= MAX_RANKS, 1);
    OK(PtlEQAlloc(ni, 1024, &own));
    OK(PtlEQAlloc(ni, 1024, &arrivals));
    OK(PtlEQAlloc(ni, 64, &barriers));
    OK(PtlMDBind(ni, &(ptl_md_t){NULL, PTL_SIZE_MAX, 0, own, PTL_CT_NONE}, &memory));
    OK(PtlPTAlloc(ni, 0, arrivals, DATA, &index));
    OK(PtlPTAlloc(ni, PTL_PT_ALLOC_DISABLED, barriers, BARRIER, &index));
    append(BARRIER, PTL_PRIORITY_LIST, entry(NULL, 0, PTL_ME_OP_PUT | PTL_ME_EVENT_LINK_DISABLE, 0));
    OK(PtlPTEnable(ni, BARRIER));
}

static inline ptl_handle_ct_t new_counter(void) {
    ptl_handle_ct_t counter;
    OK(PtlCTAlloc(ni, &counter));
    return counter;
}

/* Waits for `count` successes, and returns how many there are. */
static inline ptl_size_t reach(ptl_handle_ct_t counter, ptl_size_t count) {
    ptl_ct_event_t value;
    OK(PtlCTWait(counter, count, &value));
    EXPECT(value.failure, 0);
    return value.success;
}

/* A descriptor of all memory that has no queue. */
static inline ptl_handle_md_t counted_memory(unsigned options, ptl_handle_ct_t counter) {
    ptl_handle_md_t handle;
    OK(PtlMDBind(ni, &(ptl_md_t){NULL, PTL_SIZE_MAX, options, PTL_EQ_NONE, counter}, &handle));
    return handle;
}

/* Lets anyone do anything to some memory through the DATA portal. It is only counted. */
static inline ptl_handle_me_t expose(void *start, ptl_size_t length, ptl_match_bits_t bits, ptl_handle_ct_t counter) {
    ptl_me_t me = entry(start, length, BOTH | QUIET | PTL_ME_EVENT_CT_COMM, bits);
    me.ct_handle = counter;
    return append(DATA, PTL_PRIORITY_LIST, me);
}

/* Runs each part on all ranks together. */
#define RUN(...)                                                                                                       \
    for (void (**part)(void) = (void (*[])(void)){__VA_ARGS__, NULL}; barrier(), *part != NULL; part++)                \
    (*part)()
