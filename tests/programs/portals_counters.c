/* Counters, triggered operations, I/O vectors, maps and PtlAbort; and what becomes of requests to a rank that dies. */
#include "portals_check.h"
#include <catamount/cnos_mpi_os.h>
#include <stdint.h>

#define ONE ((ptl_ct_event_t){1, 0})

static void counters_by_hand(void) {
    enum { MANY = 100 };
    ptl_handle_ct_t counters[MANY];
    ptl_size_t tests[MANY];
    ptl_ct_event_t value;
    unsigned which;
    for (int index = 0; index < MANY; index++)
        counters[index] = new_counter(), tests[index] = 5;
    EXPECT(PtlCTPoll(counters, tests, MANY, 2, &value, &which), PTL_CT_NONE_REACHED);
    OK(PtlCTSet(counters[90], (ptl_ct_event_t){4, 0}));
    OK(PtlCTInc(counters[90], ONE));
    OK(PtlCTPoll(counters, tests, MANY, PTL_TIME_FOREVER, &value, &which));
    EXPECT(which == 90 && value.success == 5, 1);
    OK(PtlCTInc(counters[0], (ptl_ct_event_t){0, 1}));
    OK(PtlCTWait(counters[0], 5, &value));
    EXPECT(value.success == 0 && value.failure == 1, 1);

    INVALID(PtlCTInc(counters[0], (ptl_ct_event_t){1, 1}));
    INVALID(PtlCTGet(own, &value));
    INVALID(PtlCTWait(PTL_CT_NONE, 0, &value));
    INVALID(PtlTriggeredCTInc(counters[0], ONE, memory, 0));
    INVALID(PtlTriggeredGet(memory, 0, 0, at(size), DATA, 0, 0, NULL, counters[0], 9));
    for (int index = 0; index < MANY; index++)
        OK(PtlCTFree(counters[index]));
    EXPECT(reach(new_counter(), 0), 0);
    INVALID(PtlCTGet(counters[MANY - 1], &value));
    INVALID(PtlCTSet(counters[MANY - 1], ONE));
}

/* A sum goes up a binary tree and comes down again. Having posted their parts, the ranks make no call. */
static void a_reduction_that_runs_by_itself(void) {
    static double sum;
    static atomic_long result;
    unsigned children = (2 * rank + 1 < size) + (2 * rank + 2 < size);
    ptl_handle_ct_t up = new_counter(), down = new_counter();
    ptl_handle_md_t all = counted_memory(0, PTL_CT_NONE);
    ptl_handle_me_t handles[] = {expose(&sum, sizeof sum, 0, up), expose(&result, sizeof result, 1, down)};
    ptl_size_t from = (ptl_size_t)&sum;
    sum = rank + 0.5;
    if (rank == 0)
        OK(PtlTriggeredPut(all, from, sizeof sum, PTL_NO_ACK_REQ, at(0), DATA, 1, 0, NULL, 0, up, children + 1));
    else
        OK(PtlTriggeredAtomic(all, from, sizeof sum, PTL_NO_ACK_REQ, at((rank - 1) / 2), DATA, 0, 0, NULL, 0, PTL_SUM,
                              PTL_DOUBLE, up, children + 1));
    for (unsigned child = 1; child <= children; child++)
        OK(PtlTriggeredPut(all, (ptl_size_t)&result, sizeof result, PTL_NO_ACK_REQ, at(2 * rank + child), DATA, 1, 0,
                           NULL, 0, down, 1));
    barrier();
    OK(PtlCTInc(up, ONE));
    while (result == 0) {
    }
    double total;
    memcpy(&total, &result, sizeof total);
    EXPECT(total == size * size / 2.0, 1);
    barrier();
    OK(PtlMEUnlink(handles[0]) | PtlMEUnlink(handles[1]));
}

/* Each operation's reply triggers the next. */
static void a_chain_of_every_triggered_operation(void) {
    static uint64_t word = 10;
    const uint64_t five = 5, fifteen = 15;
    uint64_t found[3];
    ptl_handle_ct_t steps = new_counter(), done = new_counter(), never = new_counter();
    ptl_handle_md_t all = counted_memory(PTL_MD_EVENT_CT_REPLY, steps);
    ptl_handle_me_t handle = expose(&word, sizeof word, 0, PTL_CT_NONE);
    ptl_process_t peer = at((rank + 1) % size);
    ptl_size_t into = (ptl_size_t)found, from = (ptl_size_t)&five;
    OK(PtlTriggeredCTSet(done, (ptl_ct_event_t){7, 0}, steps, 4));
    OK(PtlTriggeredCTInc(done, ONE, steps, 4));
    OK(PtlTriggeredGet(all, into + 16, 8, peer, DATA, 0, 0, NULL, steps, 3));
    OK(PtlTriggeredSwap(all, into + 8, all, from, 8, peer, DATA, 0, 0, NULL, 0, &fifteen, PTL_CSWAP, PTL_UINT64_T,
                        steps, 2));
    OK(PtlTriggeredFetchAtomic(all, into, all, from, 8, peer, DATA, 0, 0, NULL, 0, PTL_SUM, PTL_UINT64_T, steps, 1));
    OK(PtlTriggeredCTInc(done, ONE, never, 1));
    OK(PtlCTCancelTriggered(never));
    OK(PtlCTInc(never, ONE));
    barrier();
    OK(PtlCTInc(steps, ONE));
    EXPECT(reach(done, 8), 8);
    EXPECT(found[0] == 10 && found[1] == 15 && found[2] == 5, 1);
    barrier();
    OK(PtlMEUnlink(handle));
}

/* Data goes from pieces of one size into pieces of another, and comes back. */
static void io_vectors(void) {
    enum { OWN = 3, THEIRS = 500, TOTAL = 300000 };
    static unsigned char sent[TOTAL], landed[TOTAL], back[TOTAL];
    ptl_iovec_t from[OWN], to[THEIRS];
    for (int index = 0; index < TOTAL; index++)
        sent[index] = index % 251 + rank;
    for (int index = 0; index < OWN; index++)
        from[index] = (ptl_iovec_t){sent + (OWN - 1 - index) * (TOTAL / OWN), TOTAL / OWN};
    for (int index = 0; index < THEIRS; index++)
        to[index] = (ptl_iovec_t){landed + (THEIRS - 1 - index) * (TOTAL / THEIRS), TOTAL / THEIRS};
    ptl_handle_ct_t bytes = new_counter();
    ptl_handle_md_t vector;
    ptl_md_t md = {from, OWN, PTL_IOVEC | PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_BYTES, PTL_EQ_NONE, bytes};
    OK(PtlMDBind(ni, &md, &vector));
    ptl_handle_me_t handle = append(DATA, PTL_PRIORITY_LIST, entry(to, THEIRS, PTL_IOVEC | BOTH | QUIET, 0));
    barrier();
    unsigned peer = (rank + 1) % size;
    INVALID(PtlPut(vector, 1, TOTAL, PTL_CT_ACK_REQ, at(peer), DATA, 0, 0, NULL, 0));
    OK(PtlPut(vector, 0, TOTAL, PTL_CT_ACK_REQ, at(peer), DATA, 0, 0, NULL, 0));
    EXPECT(reach(bytes, 1), TOTAL);
    EXPECT(get(back, TOTAL, peer, 0, 0), PTL_NI_OK);
    for (int index = 0; index < OWN; index++)
        EXPECT(memcmp(back + index * (TOTAL / OWN), from[index].iov_base, TOTAL / OWN), 0);
    barrier();
    EXPECT(landed[0], (unsigned char)((TOTAL / OWN - TOTAL / THEIRS) % 251 + (rank + size - 1) % size));
    OK(PtlMEUnlink(handle));
    md.start = NULL;
    INVALID(PtlMDBind(ni, &md, &vector));
}

/* A second interface numbers the ranks backwards, and keeps only two unexpected headers. */
static void a_map_and_a_limit_of_ones_own(void) {
    ptl_process_t jobs[MAX_RANKS], backwards[MAX_RANKS], id;
    ptl_ni_limits_t limits = {.max_unexpected_headers = 2};
    ptl_handle_any_t plain, queue, descriptor, handle;
    ptl_pt_index_t index;
    OK(PtlGetMap(ni, size, jobs, NULL));
    for (unsigned other = 0; other < size; other++)
        backwards[other] = jobs[size - 1 - other];
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, &limits, &limits, &plain));
    EXPECT(limits.max_unexpected_headers, 2);
    INVALID(PtlSetMap(plain, 1, &(ptl_process_t){.phys = {jobs[0].phys.nid, 200}}));
    OK(PtlSetMap(plain, size, backwards));
    OK(PtlGetMap(plain, size, jobs, NULL));
    EXPECT(memcmp(jobs, backwards, size * sizeof *jobs), 0);
    OK(PtlGetId(plain, &id));
    EXPECT(id.rank, size - 1 - rank);

    OK(PtlEQAlloc(plain, 8, &queue));
    OK(PtlPTAlloc(plain, 0, queue, 0, &index));
    ptl_le_t le = {NULL, 0, PTL_CT_NONE, PTL_UID_ANY, PTL_LE_OP_PUT | PTL_LE_EVENT_LINK_DISABLE};
    OK(PtlLEAppend(plain, 0, &le, PTL_OVERFLOW_LIST, NULL, &handle));
    ptl_md_t md = {NULL, 0, PTL_MD_EVENT_CT_ACK, PTL_EQ_NONE, PTL_CT_NONE};
    OK(PtlCTAlloc(plain, &md.ct_handle));
    OK(PtlMDBind(plain, &md, &descriptor));
    barrier();
    for (int count = 0; count < 3; count++)
        OK(PtlPut(descriptor, 0, 0, PTL_CT_ACK_REQ, at((id.rank + 1) % size), 0, 0, 0, NULL, rank));
    ptl_event_t event = next(queue, PTL_EVENT_PUT);
    EXPECT(event.hdr_data, (rank + 1) % size);
    EXPECT(event.initiator.rank, (id.rank + size - 1) % size);
    ptl_ct_event_t acks;
    OK(PtlCTWait(md.ct_handle, 3, &acks));
    EXPECT(acks.success == 2 && acks.failure == 1, 1);
    barrier();
    OK(PtlNIFini(plain));
}

/* The last rank vanishes amid the others' requests. Each of those is counted one way or the other. */
static void a_rank_dies(void) {
    enum { AT_ONCE = 8 };
    static char window[LARGE], buffer[LARGE];
    ptl_handle_ct_t arrived = new_counter(), answers = new_counter();
    ptl_handle_md_t all = counted_memory(PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY, answers);
    expose(window, sizeof window, 0, arrived);
    barrier();
    /* On Linux, _exit could take that barrier's last acknowledgement with it. */
    cnos_barrier();
    if (rank == size - 1) {
        reach(arrived, 2 * AT_ONCE);
        puts("ok");
        fflush(stdout);
        _exit(0);
    }
    ptl_ct_event_t count = {0, 0};
    ptl_size_t issued = 0, local = (ptl_size_t)buffer;
    for (ptl_process_t peer = at(size - 1); count.failure < 2 * AT_ONCE;) {
        for (int round = 0; round < AT_ONCE / 4; round++, issued += 4) {
            OK(PtlPut(all, local, 70000, PTL_CT_ACK_REQ, peer, DATA, 0, 0, NULL, 0));
            OK(PtlGet(all, local, 70000, peer, DATA, 0, 0, NULL));
            OK(PtlFetchAtomic(all, local, all, local + 8, 8, peer, DATA, 0, 0, NULL, 0, PTL_SUM, PTL_INT64_T));
            OK(PtlTriggeredGet(all, local, 8, peer, DATA, 0, 0, NULL, answers, issued + 3));
        }
        for (; count.success + count.failure < issued; sched_yield())
            OK(PtlCTGet(answers, &count));
    }
    while (put(NULL, 0, size - 1, DATA, 0, 0) != PTL_NI_UNDELIVERABLE)
        sched_yield();
}

static void *wait_in_vain(void *counter) {
    ptl_ct_event_t value;
    ptl_event_t event;
    EXPECT(counter ? PtlCTWait(*(ptl_handle_ct_t *)counter, 1, &value) : PtlEQWait(arrivals, &event), PTL_ABORTED);
    return NULL;
}

static void aborting_ends_every_wait(void) {
    pthread_t threads[2];
    ptl_handle_ct_t counter = new_counter();
    ptl_event_t event;
    unsigned which;
    EXPECT(pthread_create(&threads[0], NULL, wait_in_vain, &counter), 0);
    EXPECT(pthread_create(&threads[1], NULL, wait_in_vain, NULL), 0);
    /* The test holds either way, but is worth more if they are asleep by then. */
    EXPECT(PtlEQPoll(&own, 1, 20, &event, &which), PTL_EQ_EMPTY);
    PtlAbort();
    OK(PtlCTFree(counter));
    EXPECT(pthread_join(threads[0], NULL) | pthread_join(threads[1], NULL), 0);
    wait_in_vain(NULL);
}

int main(void) {
    start();
    RUN(counters_by_hand, a_reduction_that_runs_by_itself, a_chain_of_every_triggered_operation, io_vectors,
        a_map_and_a_limit_of_ones_own);
    a_rank_dies();
    aborting_ends_every_wait();
    PtlFini();
    puts("ok");
    return 0;
}
