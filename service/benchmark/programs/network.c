// MPI's messages and collectives over sizes. Every element that a batch of calls delivers is checked.
#include "bench.h"

enum operation {
    PINGPONG, STREAMING, MESSAGE_RATE, SENDRECV, BARRIER, BCAST, REDUCE, ALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL,
    OPERATIONS
};
static const char *const NAMES[OPERATIONS] = {
    "pingpong", "streaming", "message_rate", "sendrecv", "barrier", "bcast", "reduce", "allreduce", "reduce_scatter",
    "allgather", "alltoall",
};

// Sizes go from one double to LARGEST, by a factor of STEP. That makes about POINTS measurements.
enum { STEP = 8, LARGEST = 2 << 20, LARGEST_FOR_RATE = 32 << 10, POINTS = 69, BATCHES = 5 };

// A stream has this many messages under way, or as many as make WINDOW_BYTES.
enum { WINDOW = 64, WINDOW_BYTES = 4 << 20 };

static double *out, *in;
static size_t capacity;
static int *counts, stamp;

// What `sender` has at `index` of its buffer. It differs from one measurement to the next.
static double value(int sender, size_t index) { return (int64_t)index * ranks + sender + stamp; }

static double sum(size_t index) { return ranks * value(0, index) + ranks * (ranks - 1.0) / 2; }

static int window(int count) {
    size_t fitting = (capacity < WINDOW_BYTES ? capacity : WINDOW_BYTES) / (count * sizeof *in);
    return fitting < 1 ? 1 : fitting < WINDOW ? fitting : WINDOW;
}

// In these operations each of the first so many ranks has a partner among as many more.
static int pairs(enum operation op) { return op == MESSAGE_RATE ? ranks / 2 : 1; }

static int partner(enum operation op) { return rank < pairs(op) ? rank + pairs(op) : rank - pairs(op); }

// How many messages' worth the larger of its buffers holds.
static size_t blocks(enum operation op, int count) {
    return op == STREAMING || op == MESSAGE_RATE ? window(count) : op >= REDUCE_SCATTER ? ranks : 1;
}

static void stream(int count, int peer) {
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    int messages = window(count);
    for (int i = 0; i < messages; i++) {
        if (rank < peer) MPI_Isend(out + i * count, count, MPI_DOUBLE, peer, 0, WORLD, &requests[i]);
        else MPI_Irecv(in + i * count, count, MPI_DOUBLE, peer, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(messages, requests, statuses);
    if (rank < peer) MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
}

static void call(enum operation op, int count, int root) {
    if (op <= MESSAGE_RATE && rank >= 2 * pairs(op)) return;
    switch (op) {
    case PINGPONG:
        if (rank == 0) MPI_Send(out, count, MPI_DOUBLE, 1, 0, WORLD);
        MPI_Recv(in, count, MPI_DOUBLE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(out, count, MPI_DOUBLE, 0, 0, WORLD);
        break;
    case STREAMING:
    case MESSAGE_RATE: stream(count, partner(op)); break;
    case SENDRECV:
        MPI_Sendrecv(out, count, MPI_DOUBLE, (rank + 1) % ranks, 0, in, count, MPI_DOUBLE, (rank + ranks - 1) % ranks,
                     0, WORLD, MPI_STATUS_IGNORE);
        break;
    case BCAST: MPI_Bcast(rank == root ? out : in, count, MPI_DOUBLE, root, WORLD); break;
    case REDUCE: MPI_Reduce(out, in, count, MPI_DOUBLE, MPI_SUM, root, WORLD); break;
    case ALLREDUCE: MPI_Allreduce(out, in, count, MPI_DOUBLE, MPI_SUM, WORLD); break;
    case REDUCE_SCATTER: MPI_Reduce_scatter(out, in, counts, MPI_DOUBLE, MPI_SUM, WORLD); break;
    case ALLGATHER: MPI_Allgather(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, WORLD); break;
    case ALLTOALL: MPI_Alltoall(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, WORLD); break;
    default: MPI_Barrier(WORLD);
    }
}

// How many blocks this rank has been given by `calls` calls.
static size_t received(enum operation op, int count, long calls) {
    if (op <= MESSAGE_RATE && (rank >= 2 * pairs(op) || (op != PINGPONG && rank < pairs(op)))) return 0;
    if (op == BARRIER || (op == REDUCE && rank >= calls)) return 0;
    return op == REDUCE_SCATTER ? 1 : blocks(op, count);
}

// Checks what has come, and clears it for the next batch.
static void check(enum operation op, size_t count, long calls) {
    int last_root = (calls - 1) % ranks == rank ? (calls - 2) % ranks : (calls - 1) % ranks;
    int is_sum = op == REDUCE || op == ALLREDUCE || op == REDUCE_SCATTER;
    for (size_t block = 0; block < received(op, count, calls); block++) {
        int sender = op <= MESSAGE_RATE ? partner(op)
                     : op == SENDRECV   ? (rank + ranks - 1) % ranks
                     : op == BCAST      ? last_root
                                        : (int)block;
        size_t first = count * (op == ALLTOALL || op == REDUCE_SCATTER ? (size_t)rank : op == ALLGATHER ? 0 : block);
        double *got = in + block * count, right = is_sum ? sum(first) : value(sender, first);
        double step = is_sum ? (double)ranks * ranks : ranks;
        for (size_t i = 0; i < count; i++, right += step) {
            CHECK(got[i] == right, "%s of %zu bytes gave %.17g for element %zu, not %.17g", NAMES[op],
                  count * sizeof *in, got[i], block * count + i, right);
            got[i] = -1;
        }
    }
}

// Each rank tells the first that it has left a barrier, which the first is slow to enter.
static void check_barrier(void) {
    int has_left = 0;
    for (double start = now(); rank == 0 && !has_left && now() - start < 2e-3;)
        MPI_Iprobe(MPI_ANY_SOURCE, 2, WORLD, &has_left, MPI_STATUS_IGNORE);
    CHECK(!has_left, "a rank left a barrier before all had entered it");
    MPI_Barrier(WORLD);
    if (rank != 0) MPI_Send(NULL, 0, MPI_BYTE, 0, 2, WORLD);
    for (int other = 1; rank == 0 && other < ranks; other++)
        MPI_Recv(NULL, 0, MPI_BYTE, other, 2, WORLD, MPI_STATUS_IGNORE);
}

// The seconds a call, on the slowest rank.
static double batch(enum operation op, int count, long calls) {
    MPI_Barrier(WORLD);
    double start = now();
    for (long done = 0, root = 0; done < calls; done++, root = root + 1 < ranks ? root + 1 : 0) call(op, count, root);
    double spent = greatest(now() - start);
    check(op, count, calls);
    return spent / calls;
}

// The median of several batches, so that no one detour decides. Batches that turn out too short only warm up.
static double measure(enum operation op, int count) {
    stamp++;
    for (size_t i = 0, end = blocks(op, count) * count; i < end; i++) out[i] = value(rank, i);
    for (int other = 0; other < ranks; other++) counts[other] = count;
    // A root sends nothing to itself, so it takes two calls for every rank to receive.
    long calls = op == BCAST ? 2 : 1;
    double seconds = budget / POINTS, spent = 0, sorted[BATCHES];
    int kept = 0;
    batch(op, count, calls);
    // Calls that are slow for the time that there is get fewer batches.
    while (kept < BATCHES && (kept == 0 || spent < (kept < 3 ? 3 : 1) * seconds)) {
        double each = batch(op, count, calls), fitting = seconds / BATCHES / each;
        spent += each * calls;
        if (fitting > 2 * calls) {
            calls = fitting < 30 * calls ? fitting : 30 * calls, kept = 0;
            continue;
        }
        int at = kept++;
        for (; at > 0 && sorted[at - 1] > each; at--) sorted[at] = sorted[at - 1];
        sorted[at] = each;
    }
    return (sorted[(kept - 1) / 2] + sorted[kept / 2]) / 2;
}

int main(int argc, char **argv) {
    start(argc, argv);
    capacity = (size_t)LARGEST * ranks < room ? (size_t)LARGEST * ranks : room;
    out = allocate(capacity), in = allocate(capacity), counts = allocate(ranks * sizeof *counts);
    memset(in, 0xff, capacity);
    check_barrier();
    for (enum operation op = 0; op < OPERATIONS; op++) {
        size_t largest = op == BARRIER ? sizeof *in : op == MESSAGE_RATE ? LARGEST_FOR_RATE : LARGEST;
        for (size_t bytes = sizeof *in; bytes <= largest; bytes *= STEP) {
            int count = bytes / sizeof *in;
            if (blocks(op, count) * bytes > capacity) break;
            double seconds = measure(op, count);
            figure(NAMES[op], op == BARRIER ? 0 : bytes,
                   op == STREAMING      ? window(count) * bytes / seconds / 1e6
                   : op == MESSAGE_RATE ? window(count) * pairs(op) / seconds / 1e6
                   : op == PINGPONG     ? seconds / 2 * 1e6
                                        : seconds * 1e6);
        }
    }
    return finish();
}
