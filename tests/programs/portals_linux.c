/* What is special about Portals on Linux nodes, where it runs in the rank's own process. The argument names a part. */
#define _GNU_SOURCE
#include <catamount/cnos_mpi_os.h>
#include <glob.h>
#include <portals4.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXPECT(actual, expected) expect((long)(actual), (long)(expected), #actual, __LINE__)
#define OK(call) EXPECT(call, PTL_OK)

enum { PORTAL, MAX_RANKS = 8, LARGE = 5 << 20, EVENTS = 1 << 12 };

static unsigned rank, size;
static ptl_handle_ni_t ni;
/* The queues of this rank's own operations, and of its portal. */
static ptl_handle_eq_t own, arrivals;
static ptl_handle_md_t memory;

static void expect(long actual, long expected, const char *what, int line) {
    if (actual != expected) {
        fprintf(stderr, "rank %u, line %d: %s is %ld, not %ld\n", rank, line, what, actual, expected);
        _exit(1);
    }
}

static ptl_process_t at(unsigned target) { return (ptl_process_t){.rank = target}; }

static unsigned char *pages(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(start != MAP_FAILED, 1);
    return start;
}

/* A line of /proc/self/status, in KiB. */
static long kibibytes(const char *name) {
    char text[4096] = "";
    FILE *status = fopen("/proc/self/status", "r");
    EXPECT(fread(text, 1, sizeof text - 1, status) > 0, 1);
    fclose(status);
    return atol(strstr(text, name) + strlen(name));
}

/* Opens an interface with one entry. */
static void expose(void *start, ptl_size_t length, unsigned options) {
    ptl_pt_index_t index;
    ptl_handle_le_t handle;
    options |= PTL_LE_OP_PUT | PTL_LE_OP_GET | PTL_LE_EVENT_LINK_DISABLE;
    OK(PtlInit());
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, NULL, NULL, &ni));
    OK(PtlEQAlloc(ni, EVENTS, &own));
    OK(PtlEQAlloc(ni, EVENTS, &arrivals));
    OK(PtlMDBind(ni, &(ptl_md_t){NULL, PTL_SIZE_MAX, PTL_MD_EVENT_SEND_DISABLE, own, PTL_CT_NONE}, &memory));
    OK(PtlPTAlloc(ni, 0, arrivals, PORTAL, &index));
    ptl_le_t entry = {start, length, PTL_CT_NONE, PTL_UID_ANY, options};
    OK(PtlLEAppend(ni, PORTAL, &entry, PTL_PRIORITY_LIST, NULL, &handle));
}

static void put(const void *from, ptl_size_t length, unsigned to, ptl_size_t offset, ptl_hdr_data_t data) {
    OK(PtlPut(memory, (ptl_size_t)from, length, PTL_ACK_REQ, at(to), PORTAL, 0, offset, NULL, data));
}

static void get(void *into, ptl_size_t length, unsigned from) {
    OK(PtlGet(memory, (ptl_size_t)into, length, at(from), PORTAL, 0, 0, NULL));
}

/* How the next of this rank's operations ends. */
static ptl_ni_fail_t outcome(void) {
    ptl_event_t event;
    do
        OK(PtlEQWait(own, &event));
    while (event.type == PTL_EVENT_SEND);
    return event.ni_fail_type;
}

/* Every rank puts numbered messages of all sizes to every rank, and adds each number to a sum there. */
static void order(void) {
    enum { LONGEST = 150000, ROUND = 40 };
    const char *rounds_text = getenv("PORTALS_ROUNDS");
    long rounds = rounds_text ? atol(rounds_text) : 5, next[MAX_RANKS] = {0};
    struct {
        int64_t sum;
        unsigned char slots[MAX_RANKS][ROUND][LONGEST];
    } *window = (void *)pages(sizeof *window);
    unsigned char *source = pages(LONGEST + 256);
    for (size_t index = 0; index < LONGEST + 256; index++)
        source[index] = index * 7 + index / 251;
    expose(window, sizeof *window, 0);
    for (long round = 0; round < rounds; round++) {
        cnos_barrier();
        for (int64_t number = round * ROUND; number < (round + 1) * ROUND; number++)
            for (unsigned peer = 0; peer < size; peer++) {
                size_t offset = window->slots[rank][number % ROUND] - (unsigned char *)window;
                put(source + number % 256, LONGEST >> number % 19, peer, offset, number);
                OK(PtlAtomic(memory, (ptl_size_t)&number, sizeof number, PTL_ACK_REQ, at(peer), PORTAL, 0, 0, NULL,
                             number, PTL_SUM, PTL_INT64_T));
            }
        for (unsigned left = 2 * ROUND * size; left > 0; left--) {
            ptl_event_t event;
            OK(PtlEQWait(arrivals, &event));
            long step = next[event.initiator.rank]++, number = step / 2;
            EXPECT(event.ni_fail_type, PTL_NI_OK);
            EXPECT(event.type, step % 2 ? PTL_EVENT_ATOMIC : PTL_EVENT_PUT);
            EXPECT(event.hdr_data, number);
            EXPECT(step % 2 || memcmp(event.start, source + number % 256, LONGEST >> number % 19) == 0, 1);
            EXPECT(outcome(), PTL_NI_OK);
        }
    }
    EXPECT(window->sum, size * (rounds * ROUND) * (rounds * ROUND - 1) / 2);
}

/* The others add to rank 0's memory as fast as they can. It makes no call, and at first is not even running. */
static void flood(void) {
    enum { EACH = 20000, WORDS = 64, MOST_KIB = 6 << 10 };
    static volatile int64_t sums[WORDS];
    int64_t ones[WORDS];
    for (int index = 0; index < WORDS; index++)
        ones[index] = 1;
    expose((void *)sums, sizeof sums, PTL_LE_EVENT_COMM_DISABLE);
    long before = kibibytes("VmRSS:");
    cnos_barrier();
    if (rank == 0) {
        pid_t parent = getpid();
        if (fork() == 0) {
            kill(parent, SIGSTOP);
            usleep(200000);
            kill(parent, SIGCONT);
            /* This runs the library's destructor, which must leave the parent's connections alone. */
            exit(0);
        }
        EXPECT(wait(NULL) > 0, 1);
    }
    for (int left = EACH; rank != 0 && left > 0; left--)
        OK(PtlAtomic(memory, (ptl_size_t)ones, sizeof ones, left > 1 ? PTL_NO_ACK_REQ : PTL_ACK_REQ, at(0), PORTAL, 0,
                     0, NULL, 0, PTL_SUM, PTL_INT64_T));
    EXPECT(rank == 0 || outcome() == PTL_NI_OK, 1);
    cnos_barrier();
    for (int index = 0; rank == 0 && index < WORDS; index++)
        EXPECT(sums[index], (size - 1) * EACH);
    /* Each sender has sent 10 MB. */
    EXPECT(kibibytes("VmHWM:") - before < MOST_KIB, 1);
}

/* Odd ranks end without ever opening an interface, and even ones at their first arrival, with more under way. */
static void deaths(void) {
    enum { BURST = 8 };
    unsigned char *buffer = pages(LARGE);
    ptl_event_t event;
    if (rank % 2 == 0)
        expose(buffer, LARGE, 0);
    cnos_barrier();
    if (rank != 0) {
        EXPECT(rank % 2 || PtlEQWait(arrivals, &event) == PTL_OK, 1);
        _exit(0);
    }
    for (unsigned peer = 1; peer < size; peer++)
        for (int failures = 0; failures < 2 * BURST;) {
            for (int index = 0; index < BURST; index++)
                put(buffer, LARGE, peer, 0, 0), get(buffer, LARGE, peer);
            failures = 0;
            for (int index = 0; index < 2 * BURST; index++)
                failures += outcome() == PTL_NI_UNDELIVERABLE;
        }
}

/* Moves large messages both ways, and says whether they passed through the node's shared file. */
static void copies(void) {
    unsigned char *window = pages(LARGE), *sent = pages(LARGE), *back = pages(LARGE);
    for (size_t index = 0; index < LARGE; index++)
        sent[index] = index % 251 + rank;
    expose(window, LARGE, PTL_LE_EVENT_COMM_DISABLE);
    long before = kibibytes("RssShmem:");
    cnos_barrier();
    put(sent, LARGE, !rank, 0, 0);
    get(back, LARGE, !rank);
    EXPECT(outcome() | outcome(), PTL_NI_OK);
    EXPECT(memcmp(back, sent, LARGE), 0);
    puts(kibibytes("RssShmem:") - before < 256 ? "direct" : "through the rings");
}

static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, signal); }

/* The library's own faults stay its own, and the program's stay the program's. */
static void faults(void) {
    volatile unsigned char *hole = pages(1);
    EXPECT(mprotect((void *)hole, 1, PROT_NONE), 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = recover}, NULL);
    expose((void *)hole, 1, 0);
    for (volatile int turn = 0; turn < 2; turn++) {
        EXPECT(sigsetjmp(recovery, 1), 0);
        put(&rank, 1, rank, 0, 0);
        EXPECT(outcome(), PTL_NI_SEGV);
        if (sigsetjmp(recovery, 1) == 0)
            EXPECT(*hole, -1);
    }
}

static void crash(void) {
    volatile unsigned char *hole = pages(1);
    EXPECT(mprotect((void *)hole, 1, PROT_NONE), 0);
    expose(NULL, 0, 0);
    *hole = 1;
}

/* Waits until the process has one more thread, which has used some time on a processor that is not the rank's. */
static void poller(void) {
    cpu_set_t ours, its;
    glob_t threads;
    expose(NULL, 0, 0);
    EXPECT(glob("/proc/self/task/*", 0, NULL, &threads), 0);
    EXPECT(threads.gl_pathc, 2);
    pid_t other = atoi(strrchr(threads.gl_pathv[0], '/') + 1) + atoi(strrchr(threads.gl_pathv[1], '/') + 1) - getpid();
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 50;)
        usleep(20000);
    EXPECT(sched_getaffinity(0, sizeof ours, &ours) | sched_getaffinity(other, sizeof its, &its), 0);
    CPU_AND(&ours, &ours, &its);
    puts(CPU_COUNT(&its) == 1 && CPU_COUNT(&ours) == 0 ? "apart" : "shared");
}

/* Passes a word round the ranks until a file called "stop" appears. */
static void ring(void) {
    static unsigned landed;
    expose(&landed, sizeof landed, PTL_LE_EVENT_COMM_DISABLE);
    cnos_barrier();
    printf("running %d\n", getpid());
    fflush(stdout);
    do {
        unsigned word = rand(), back = ~word;
        put(&word, sizeof word, (rank + 1) % size, 0, 0);
        get(&back, sizeof back, (rank + 1) % size);
        EXPECT(outcome() | outcome(), PTL_NI_OK);
        EXPECT(back, word);
    } while (usleep(1000), access("stop", F_OK) != 0);
    cnos_barrier();
}

int main(int argc, char **argv) {
#define PART(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {PART(order), PART(flood), PART(deaths), PART(copies), PART(faults), PART(crash),
                 PART(poller), PART(ring)};
    rank = cnos_get_rank(), size = cnos_get_size();
    srand(getpid());
    for (size_t index = 0; argc == 2 && index < sizeof parts / sizeof *parts; index++)
        if (strcmp(argv[1], parts[index].name) == 0) {
            parts[index].run();
            puts("ok");
            return 0;
        }
    return 2;
}
