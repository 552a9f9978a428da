/* Point-to-point messages, collectives and windows, with every byte checked. It needs two ranks or more. */
#include "mpi_check.h"
#include <string.h>

/* Around each limit at which a transport changes its method. */
static const int LENGTHS[] = {0, 1, 24, 25, 4095, 16384, 16385, 32768, 32769, 300007, 4 << 20};
enum { SMALL = 100, LARGE = 70001, GUARD = 0x5a };
static const int BOTH[] = {SMALL, LARGE};

static int next, previous;

/* Once with the receive posted first, and once with the message waiting. */
static void every_length(void)
{
    for (int i = 0; i < COUNT(LENGTHS); i++) {
        int length = LENGTHS[i];
        uint8_t *out = filled(length, rank + i), *in = malloc(length + 1);
        for (int unexpected = 0; unexpected < 2; unexpected++) {
            MPI_Request request;
            MPI_Status status;
            memset(in, GUARD, length + 1);
            if (unexpected) {
                MPI_Isend(out, length, MPI_BYTE, next, i, WORLD, &request);
                MPI_Probe(previous, i, WORLD, &status);
                CHECK(describes(&status, previous, i, length));
                MPI_Recv(in, length + 1, MPI_BYTE, previous, i, WORLD, &status);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            } else {
                MPI_Irecv(in, length + 1, MPI_BYTE, previous, i, WORLD, &request);
                MPI_Barrier(WORLD);
                MPI_Send(out, length, MPI_BYTE, next, i, WORLD);
                MPI_Wait(&request, &status);
            }
            CHECK(describes(&status, previous, i, length) && holds(in, length, previous + i) && in[length] == GUARD);
        }
        free(out);
        free(in);
    }
}

/* Everyone sends to everyone, itself too. Small messages must not overtake large ones. */
static void wildcards(void)
{
    enum { EACH = 12 };
    MPI_Request *requests = malloc(size * EACH * sizeof *requests);
    int *seen = calloc(size, sizeof *seen);
    uint8_t *out[EACH], *in = malloc(LARGE);
    for (int tag = 0; tag < EACH; tag++) {
        out[tag] = filled(BOTH[tag % 3 == 0], rank * EACH + tag);
        for (int to = 0; to < size; to++)
            MPI_Isend(out[tag], BOTH[tag % 3 == 0], MPI_BYTE, to, tag, WORLD, &requests[to * EACH + tag]);
    }
    for (int i = 0; i < size * EACH; i++) {
        MPI_Status status;
        int source = i % 2 && seen[previous] < EACH ? previous : MPI_ANY_SOURCE;
        MPI_Recv(in, LARGE, MPI_BYTE, source, MPI_ANY_TAG, WORLD, &status);
        int from = status.MPI_SOURCE, tag = seen[from]++, length = BOTH[tag % 3 == 0];
        CHECK(describes(&status, from, tag, length) && holds(in, length, from * EACH + tag));
    }
    for (int i = 0; i < size * EACH; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    for (int tag = 0; tag < EACH; tag++)
        free(out[tag]);
    free(in);
    free(seen);
    free(requests);
}

/* A matched probe hides its message from a later receive. */
static void matched_probe(int length)
{
    uint8_t *first = filled(length, 1), *second = filled(length, 2), *in = malloc(length);
    MPI_Request one, two;
    MPI_Message message;
    MPI_Status status;
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, 8, WORLD, &found, &status);
    CHECK(!found);
    MPI_Isend(first, length, MPI_BYTE, next, 7, WORLD, &one);
    MPI_Isend(second, length, MPI_BYTE, next, 7, WORLD, &two);
    MPI_Mprobe(MPI_ANY_SOURCE, 7, WORLD, &message, &status);
    CHECK(describes(&status, previous, 7, length));
    MPI_Recv(in, length, MPI_BYTE, previous, 7, WORLD, &status);
    CHECK(holds(in, length, 2));
    MPI_Mrecv(in, length, MPI_BYTE, &message, &status);
    CHECK(holds(in, length, 1));
    MPI_Wait(&one, MPI_STATUS_IGNORE);
    MPI_Wait(&two, MPI_STATUS_IGNORE);
    free(first);
    free(second);
    free(in);
}

static void synchronous_send(int length)
{
    uint8_t *out = filled(length, rank), *in = malloc(length);
    MPI_Request request;
    int complete;
    MPI_Issend(out, length, MPI_BYTE, next, 3, WORLD, &request);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
    CHECK(!complete);
    MPI_Barrier(WORLD);
    MPI_Recv(in, length, MPI_BYTE, previous, 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(holds(in, length, previous));
    free(out);
    free(in);
}

/* The cancelled receive must not take the message that comes later. */
static void cancelled_receive(int length)
{
    uint8_t *out = filled(length, rank), *in = malloc(length), *untouched = filled(length, -1);
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Irecv(untouched, length, MPI_BYTE, MPI_ANY_SOURCE, 4, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    MPI_Barrier(WORLD);
    MPI_Sendrecv(out, length, MPI_BYTE, next, 4, in, length, MPI_BYTE, previous, 4, WORLD, &status);
    CHECK(holds(in, length, previous) && holds(untouched, length, -1));
    free(out);
    free(in);
    free(untouched);
}

static void truncation(int length)
{
    uint8_t *out = filled(length, rank), *in = malloc(length);
    MPI_Request request;
    int class;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Isend(out, length, MPI_BYTE, next, 5, WORLD, &request);
    MPI_Error_class(MPI_Recv(in, length / 2, MPI_BYTE, previous, 5, WORLD, MPI_STATUS_IGNORE), &class);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    CHECK(class == MPI_ERR_TRUNCATE);
    free(out);
    free(in);
}

/* Every other byte, in the sender's memory. */
static void strided(int length)
{
    uint8_t *out = filled(2 * length, rank), *in = malloc(length);
    MPI_Datatype every_other;
    MPI_Type_vector(length, 1, 2, MPI_BYTE, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Sendrecv(out, 1, every_other, next, 6, in, length, MPI_BYTE, previous, 6, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < length; i++)
        CHECK(in[i] == pattern(previous, 2 * i));
    MPI_Type_free(&every_other);
    free(out);
    free(in);
}

static void collectives(int length)
{
    uint8_t *out = filled(size * length, rank), *in = malloc(size * length);
    MPI_Request request;
    MPI_Bcast(fill(in, length, rank), length, MPI_BYTE, size - 1, WORLD);
    CHECK(holds(in, length, size - 1));
    MPI_Iallgather(out, length, MPI_BYTE, in, length, MPI_BYTE, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int from = 0; from < size; from++)
        CHECK(holds(in + from * length, length, from));
    MPI_Alltoall(out, length, MPI_BYTE, in, length, MPI_BYTE, WORLD);
    for (int i = 0; i < size * length; i++)
        CHECK(in[i] == pattern(i / length, rank * length + i % length));

    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Allreduce(out, in, length, MPI_BYTE, MPI_BXOR, half);
    for (int i = 0; i < length; i++) {
        for (int from = rank % 2; from < size; from += 2)
            in[i] ^= pattern(from, i);
        CHECK(in[i] == 0);
    }
    MPI_Comm_free(&half);
    free(out);
    free(in);
}

static void windows(int length)
{
    uint8_t *exposed = filled(length, -1), *out = filled(length, rank), *in = malloc(length);
    MPI_Win window;
    MPI_Win_create(exposed, length, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, length, MPI_BYTE, next, 0, length, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK(holds(exposed, length, previous));
    MPI_Get(in, length, MPI_BYTE, next, 0, length, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK(holds(in, length, rank));
    MPI_Win_free(&window);

    long *counter, one = 1, ticket, tickets;
    MPI_Win_allocate(2 * sizeof *counter, sizeof *counter, MPI_INFO_NULL, WORLD, &counter, &window);
    *counter = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
    MPI_Win_unlock(0, window);
    ticket = 1L << ticket;
    MPI_Allreduce(&ticket, &tickets, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(tickets == (1L << size) - 1);
    MPI_Win_free(&window);
    free(exposed);
    free(out);
    free(in);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    every_length();
    MPI_Barrier(WORLD);
    wildcards();
    void (*tests[])(int) = {
        matched_probe, synchronous_send, cancelled_receive, truncation, strided, collectives, windows,
    };
    for (int test = 0; test < COUNT(tests); test++) {
        for (int i = 0; i < COUNT(BOTH); i++) {
            MPI_Barrier(WORLD);
            tests[test](BOTH[i]);
        }
    }
    return finish();
}
