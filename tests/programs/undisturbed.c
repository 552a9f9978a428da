/* Passes messages round the ranks as many times as the argument says. Each rank then prints how many traps and
 * interrupts its core took meanwhile. DISTURBANCES is the number of QK's call that counts them. */
#include <catamount/cnos_mpi_os.h>
#include <portals4.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "rank %d: line %d: %s\n", rank, __LINE__, #condition);                                     \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)

enum { PORTAL, LONGEST = 100000 };
static const size_t LENGTHS[] = {8, 4000, LONGEST};

/* No round has these match bits. */
static const ptl_match_bits_t EXPOSED = UINT64_MAX;

static int rank, size;
static ptl_handle_ni_t ni;
static ptl_handle_eq_t arrivals, answers;
static ptl_handle_md_t memory;
static unsigned char in[LONGEST], out[LONGEST];
static struct {
    uint64_t visits, owner;
} exposed;

static void append(void *start, size_t length, ptl_match_bits_t bits, unsigned options)
{
    ptl_me_t entry = {
        .start = start,
        .length = length,
        .ct_handle = PTL_CT_NONE,
        .uid = PTL_UID_ANY,
        .options = options | PTL_ME_OP_PUT | PTL_ME_EVENT_LINK_DISABLE | PTL_ME_EVENT_UNLINK_DISABLE,
        .match_id.rank = PTL_RANK_ANY,
        .match_bits = bits,
    };
    ptl_handle_me_t handle;
    CHECK(PtlMEAppend(ni, PORTAL, &entry, PTL_PRIORITY_LIST, NULL, &handle) == PTL_OK);
}

static void await(ptl_handle_eq_t queue, ptl_event_kind_t kind, size_t length)
{
    ptl_event_t event;
    CHECK(PtlEQWait(queue, &event) == PTL_OK);
    CHECK(event.type == kind && event.ni_fail_type == PTL_NI_OK && event.mlength == length);
}

/* Takes the round's message, and posts a receive for the next. */
static void receive(uint64_t round, size_t length)
{
    await(arrivals, PTL_EVENT_PUT, length);
    for (size_t i = 0; i < length; i++)
        CHECK(in[i] == (unsigned char)(round + (rank + size - 1) % size));
    append(in, LONGEST, round + 1, PTL_ME_USE_ONCE);
}

/* Adds to the next rank's count, reads that back, and puts the round's message. */
static void send(uint64_t round, size_t length)
{
    ptl_process_t next = {.rank = (rank + 1) % size};
    uint64_t one = 1, before, after[2];
    CHECK(PtlFetchAtomic(memory, (uintptr_t)&before, memory, (uintptr_t)&one, sizeof one, next, PORTAL, EXPOSED, 0, NULL,
                         0, PTL_SUM, PTL_UINT64_T) == PTL_OK);
    CHECK(PtlGet(memory, (uintptr_t)after, sizeof after, next, PORTAL, EXPOSED, 0, NULL) == PTL_OK);
    await(answers, PTL_EVENT_REPLY, sizeof one);
    await(answers, PTL_EVENT_REPLY, sizeof after);
    CHECK(before == round && after[0] == round + 1 && after[1] == next.rank);
    memset(out, round + rank, length);
    CHECK(PtlPut(memory, (uintptr_t)out, length, PTL_ACK_REQ, next, PORTAL, round, 0, NULL, 0) == PTL_OK);
    await(answers, PTL_EVENT_ACK, length);
}

static void go_round(uint64_t round)
{
    size_t length = LENGTHS[round % (sizeof LENGTHS / sizeof *LENGTHS)];
    if (rank == 0)
        send(round, length);
    receive(round, length);
    if (rank != 0)
        send(round, length);
}

int main(int argc, char **argv)
{
    rank = cnos_get_rank();
    size = cnos_get_size();
    exposed.owner = rank;
    ptl_pt_index_t portal;
    CHECK(argc == 2 && PtlInit() == PTL_OK);
    CHECK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, NULL, NULL, &ni) == PTL_OK);
    CHECK(PtlEQAlloc(ni, 16, &arrivals) == PTL_OK && PtlEQAlloc(ni, 16, &answers) == PTL_OK);
    CHECK(PtlPTAlloc(ni, 0, arrivals, PORTAL, &portal) == PTL_OK);
    ptl_md_t everything = {
        .length = PTL_SIZE_MAX, .options = PTL_MD_EVENT_SEND_DISABLE, .eq_handle = answers, .ct_handle = PTL_CT_NONE};
    CHECK(PtlMDBind(ni, &everything, &memory) == PTL_OK);
    append(&exposed, sizeof exposed, EXPOSED, PTL_ME_OP_GET | PTL_ME_EVENT_COMM_DISABLE);
    append(in, LONGEST, 0, PTL_ME_USE_ONCE);
    uint64_t rounds = strtoull(argv[1], NULL, 10);
    cnos_barrier();

    /* The interrupt that ends the barrier may come late, so the first round does not count. */
    go_round(0);
    long before = syscall(DISTURBANCES);
    for (uint64_t round = 1; round <= rounds; round++)
        go_round(round);
    long after = syscall(DISTURBANCES);
    CHECK(before > 0);

    cnos_barrier();
    PtlNIFini(ni);
    PtlFini();
    /* Asking is a trap too. */
    printf("disturbances=%ld\n", after - before - 1);
}
