/* Atomic operations, checked against the compiler's own arithmetic. */
#include "portals_check.h"
#include <complex.h>
#include <fenv.h>
#include <stdint.h>

/* Each datatype, and C's name for it. */
#define INTEGERS(X)                                                                                                    \
    X(PTL_INT8_T, int8_t) X(PTL_UINT8_T, uint8_t) X(PTL_INT16_T, int16_t) X(PTL_UINT16_T, uint16_t)                    \
    X(PTL_INT32_T, int32_t) X(PTL_UINT32_T, uint32_t) X(PTL_INT64_T, int64_t) X(PTL_UINT64_T, uint64_t)
#define REALS(X) X(PTL_FLOAT, float) X(PTL_DOUBLE, double) X(PTL_LONG_DOUBLE, long double)
#define COMPLEXES(X)                                                                                                   \
    X(PTL_FLOAT_COMPLEX, float complex) X(PTL_DOUBLE_COMPLEX, double complex)                                          \
    X(PTL_LONG_DOUBLE_COMPLEX, long double complex)

/* What each operator makes of the target `t`, the source `s` and the operand `o`. */
#define ANY_CASES                                                                                                      \
    case PTL_SUM: t += s; break;                                                                                       \
    case PTL_DIFF: t -= s; break;                                                                                      \
    case PTL_PROD: t *= s; break;                                                                                      \
    case PTL_SWAP: t = s; break;                                                                                       \
    case PTL_CSWAP: t = o == t ? s : t; break;                                                                         \
    case PTL_CSWAP_NE: t = o != t ? s : t; break;
#define ORDERED_CASES                                                                                                  \
    ANY_CASES                                                                                                          \
    case PTL_MIN: t = s < t ? s : t; break;                                                                            \
    case PTL_MAX: t = s > t ? s : t; break;                                                                            \
    case PTL_CSWAP_LE: t = o <= t ? s : t; break;                                                                      \
    case PTL_CSWAP_LT: t = o < t ? s : t; break;                                                                       \
    case PTL_CSWAP_GE: t = o >= t ? s : t; break;                                                                      \
    case PTL_CSWAP_GT: t = o > t ? s : t; break;
#define INTEGER_CASES                                                                                                  \
    ORDERED_CASES                                                                                                      \
    case PTL_LOR: t = t || s; break;                                                                                   \
    case PTL_LAND: t = t && s; break;                                                                                  \
    case PTL_LXOR: t = !t != !s; break;                                                                                \
    case PTL_BOR: t |= s; break;                                                                                       \
    case PTL_BAND: t &= s; break;                                                                                      \
    case PTL_BXOR: t ^= s; break;                                                                                      \
    case PTL_MSWAP: t = (t & ~o) | (s & o); break;

enum { VALUES = 3, CASES = VALUES * VALUES * VALUES, WIDEST = 32 };

static ptl_handle_ct_t replies;
static ptl_size_t requests;
static ptl_handle_md_t counted;
/* The rank whose memory this one changes. */
static unsigned peer;

/* Sets an element of the peer's, changes it, and reads it. That needs no wait, since requests keep their order. */
static int try(ptl_op_t op, ptl_datatype_t type, size_t size, const void *const inputs[3], void *old, void *new) {
    ptl_size_t place = rank * WIDEST, into = (ptl_size_t)old, from = (ptl_size_t)inputs[1];
    OK(PtlPut(counted, (ptl_size_t)inputs[0], size, PTL_NO_ACK_REQ, at(peer), DATA, 0, place, NULL, 0));
    int status = op >= PTL_SWAP
        ? PtlSwap(counted, into, counted, from, size, at(peer), DATA, 0, place, NULL, 0, inputs[2], op, type)
        : PtlFetchAtomic(counted, into, counted, from, size, at(peer), DATA, 0, place, NULL, 0, op, type);
    OK(PtlGet(counted, (ptl_size_t)new, size, at(peer), DATA, 0, place, NULL));
    requests += 1 + (status == PTL_OK);
    return status;
}

#define CHECK_TYPE(name, type, cases, ...)                                                                             \
    for (ptl_op_t op = PTL_MIN; op <= PTL_MSWAP; op++) {                                                               \
        static const type values[VALUES] = {__VA_ARGS__};                                                              \
        type old[CASES], new[CASES];                                                                                   \
        int statuses[CASES], count = op > PTL_SWAP ? CASES : VALUES * VALUES;                                          \
        for (int n = 0; n < count; n++) {                                                                              \
            const void *inputs[] = {&values[n % VALUES], &values[n / VALUES % VALUES], &values[n / VALUES / VALUES]};  \
            statuses[n] = try(op, name, sizeof(type), inputs, &old[n], &new[n]);                                       \
        }                                                                                                              \
        reach(replies, requests);                                                                                      \
        for (int n = 0; n < count; n++) {                                                                              \
            type t = values[n % VALUES], s = values[n / VALUES % VALUES], o = values[n / VALUES / VALUES];             \
            int status = PTL_OK;                                                                                       \
            switch (op) { cases default: status = PTL_ARG_INVALID; }                                                   \
            if (statuses[n] != status || new[n] != t || (status == PTL_OK && old[n] != values[n % VALUES]))            \
                expect(op * 100 + n, -1, "100 times the operator, plus the case, that fails on " #type, __LINE__);     \
        }                                                                                                              \
    }
#define CHECK_INTEGER(name, type) CHECK_TYPE(name, type, INTEGER_CASES, 0, 101, (type)-3)
#define CHECK_REAL(name, type) CHECK_TYPE(name, type, ORDERED_CASES, 1 / 3.0L, -1e10L / 7, 1e-3L)
#define CHECK_COMPLEX(name, type) CHECK_TYPE(name, type, ANY_CASES, 1 / 3.0L + 0.7L * I, 1 / 3.0L - 5.1L * I, -9.9L)

/* Rank 0 changes the memory of its neighbour, and that one the memory of a rank on another node. */
static void every_operator_on_every_type(void) {
    static _Alignas(WIDEST) char elements[MAX_RANKS][WIDEST];
    ptl_handle_me_t handle = expose(elements, sizeof elements, 0, PTL_CT_NONE);
    peer = (rank + 1) % size;
    barrier();
    if (rank < 2) {
        INTEGERS(CHECK_INTEGER) REALS(CHECK_REAL) COMPLEXES(CHECK_COMPLEX)
    }
    barrier();
    OK(PtlMEUnlink(handle));
}

static void bad_operations(void) {
    static int64_t words[65];
    ptl_size_t from = (ptl_size_t)words;
#define ATOMIC(length, op, type) PtlAtomic(memory, from, length, PTL_NO_ACK_REQ, at(0), DATA, 0, 0, NULL, 0, op, type)
#define SWAP(length, operand, op)                                                                                      \
    PtlSwap(memory, from, memory, from, length, at(0), DATA, 0, 0, NULL, 0, operand, op, PTL_INT64_T)
    INVALID(ATOMIC(sizeof words, PTL_SUM, PTL_INT64_T));
    INVALID(ATOMIC(12, PTL_SUM, PTL_INT64_T));
    INVALID(ATOMIC(8, PTL_SWAP, PTL_INT64_T));
    INVALID(ATOMIC(8, 99, PTL_INT64_T));
    INVALID(ATOMIC(8, PTL_SUM, 99));
    INVALID(SWAP(8, words, PTL_SUM));
    INVALID(SWAP(16, words, PTL_CSWAP));
    INVALID(SWAP(8, NULL, PTL_CSWAP));
}

/* The engine may run on the target's core, whose rounding mode is none of its business. */
static void the_targets_rounding_mode_is_not_used(void) {
    static long double sums[MAX_RANKS] = {1, 1, 1, 1, 1, 1, 1, 1};
    static const long double tiny = 1e-30L;
    ptl_handle_ct_t arrived = new_counter();
    ptl_handle_me_t handle = expose(sums, sizeof sums, 0, arrived);
    fenv_t before;
    EXPECT(fegetenv(&before) | fesetround(FE_UPWARD), 0);
    barrier();
    for (unsigned other = 0; other < size; other++)
        OK(PtlAtomic(counted, (ptl_size_t)&tiny, sizeof tiny, PTL_NO_ACK_REQ, at(other), DATA, 0, rank * sizeof tiny,
                     NULL, 0, PTL_SUM, PTL_LONG_DOUBLE));
    reach(arrived, size);
    EXPECT(fesetenv(&before), 0);
    for (unsigned other = 0; other < size; other++)
        EXPECT(sums[other] == 1, 1);
    OK(PtlMEUnlink(handle));
}

/* Rank 0 makes no call, and adds to the two halves of a word with its own instructions while the others add too. */
static void atomic_against_the_processor(void) {
    enum { EACH = 300 };
    static _Alignas(8) atomic_uint halves[2];
    static atomic_uint finished;
    static const unsigned ones[2] = {1, 1};
    ptl_handle_me_t handles[] = {expose(halves, 8, 0, PTL_CT_NONE), expose(&finished, 4, 1, PTL_CT_NONE)};
    unsigned own = 0;
    barrier();
    for (; rank == 0 && finished < size - 1; own++)
        atomic_fetch_add(&halves[0], 1), atomic_fetch_add(&halves[1], 1);
    for (int count = 0; rank != 0 && count <= EACH; count++)
        OK(PtlAtomic(counted, (ptl_size_t)ones, sizeof ones, PTL_NO_ACK_REQ, at(0), DATA, count == EACH, 0, NULL, 0,
                     PTL_SUM, PTL_UINT32_T));
    OK(PtlAtomicSync());
    EXPECT(rank != 0 || (halves[0] == own + (size - 1) * EACH && halves[1] == halves[0]), 1);
    barrier();
    OK(PtlMEUnlink(handles[0]) | PtlMEUnlink(handles[1]));
}

/* No two of these steps commute, so one that was lost, repeated or overtaken would change all later values. */
static void each_happens_once_and_in_order(void) {
    enum { STEPS = 300 };
    static const ptl_op_t ops[] = {PTL_SUM, PTL_PROD, PTL_BXOR};
    static uint64_t words[MAX_RANKS], sources[STEPS], found[STEPS];
    ptl_handle_me_t handle = expose(words, sizeof words, 0, PTL_CT_NONE);
    barrier();
    for (unsigned other = 0; other < size; other++) {
        for (int step = 0; step < STEPS; step++) {
            ptl_size_t from = (ptl_size_t)&sources[step], into = (ptl_size_t)&found[step], place = rank * sizeof *words;
            sources[step] = 2 * step + 3;
            if (step % 2 == 0)
                OK(PtlAtomic(counted, from, 8, PTL_NO_ACK_REQ, at(other), DATA, 0, place, NULL, 0, ops[step % 3],
                             PTL_UINT64_T));
            else
                OK(PtlFetchAtomic(counted, into, counted, from, 8, at(other), DATA, 0, place, NULL, 0, ops[step % 3],
                                  PTL_UINT64_T));
        }
        reach(replies, requests += STEPS / 2);
        uint64_t word = 0;
        for (int step = 0; step < STEPS; step++) {
            EXPECT(step % 2 == 0 || found[step] == word, 1);
            word = step % 3 == 0 ? word + sources[step] : step % 3 == 1 ? word * sources[step] : word ^ sources[step];
        }
    }
    barrier();
    OK(PtlMEUnlink(handle));
}

static void events_say_what_was_done(void) {
    short word = 0, five = 5, old;
    ptl_handle_me_t handle = append(DATA, PTL_OVERFLOW_LIST, entry(&word, 2, BOTH | PTL_ME_EVENT_LINK_DISABLE, 0));
    OK(PtlAtomic(memory, (ptl_size_t)&five, 2, PTL_ACK_REQ, at(rank), DATA, 0, 0, NULL, 0, PTL_DIFF, PTL_INT16_T));
    OK(PtlFetchAtomic(memory, (ptl_size_t)&old, memory, (ptl_size_t)&five, 2, at(rank), DATA, 0, 0, NULL, 0, PTL_MAX,
                      PTL_INT16_T));
    next(own, PTL_EVENT_SEND), next(own, PTL_EVENT_ACK), next(own, PTL_EVENT_SEND), next(own, PTL_EVENT_REPLY);
    EXPECT(old, -5);
    EXPECT(next(arrivals, PTL_EVENT_ATOMIC).atomic_operation, PTL_DIFF);
    EXPECT(next(arrivals, PTL_EVENT_FETCH_ATOMIC).atomic_type, PTL_INT16_T);
    ptl_me_t any = entry(NULL, 0, 0, 0);
    OK(PtlMESearch(ni, DATA, &any, PTL_SEARCH_DELETE, NULL));
    EXPECT(next(arrivals, PTL_EVENT_ATOMIC_OVERFLOW).start, &word);
    EXPECT(next(arrivals, PTL_EVENT_FETCH_ATOMIC_OVERFLOW).atomic_operation, PTL_MAX);
    OK(PtlMEUnlink(handle));
}

int main(int argc, char **argv) {
    start();
    replies = new_counter();
    counted = counted_memory(PTL_MD_EVENT_CT_REPLY, replies);
    if (argc > 1 && strcmp(argv[1], "arithmetic") == 0)
        RUN(every_operator_on_every_type, bad_operations, the_targets_rounding_mode_is_not_used);
    else
        RUN(atomic_against_the_processor, each_happens_once_and_in_order, events_say_what_was_done);
    PtlFini();
    puts("ok");
    return 0;
}
