// What a correct program may count on around its collectives. The arguments name the checks to run.
#include "expect.h"
#include <pthread.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { LONG = 300000 };
static int me, size;

static void expect_sum(MPI_Comm comm, int salt) {
    int ranks = size_of(comm), mine = rank_in(comm) + salt, sum;
    MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(sum == ranks * salt + ranks * (ranks - 1) / 2);
}

// Rank 0 waits in a collective for rank 1, whose send cannot end until rank 0's MPI has taken the message.
static void progress(void) {
    int *message = malloc(LONG * sizeof(int));
    for (int turn = 0; turn < 2; turn++) {
        MPI_Request request = MPI_REQUEST_NULL;
        for (int i = 0; i < LONG; i++) message[i] = value(me, turn, i);
        if (me == 0) MPI_Irecv(message, LONG, MPI_INT, 1, 0, WORLD, &request);
        expect_sum(WORLD, 0);
        if (me == 1) MPI_Ssend(message, LONG, MPI_INT, 0, 0, WORLD);
        turn ? expect_sum(WORLD, 1) : (void)MPI_Barrier(WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; me == 0 && i < LONG; i++) EXPECT(message[i] == value(1, turn, i));
    }
    free(message);
}

// Joins numbers as digits, so the order shows.
static void append(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (long *a = in, *b = inout, *end = a + *count; a < end; a++, b++) {
        long shift = 1;
        while (shift <= *b) shift *= 10;
        *b += *a * shift;
    }
}

static void own_operations(void) {
    MPI_Op op;
    MPI_Op_create(append, 0, &op);
    long mine = me + 1, joined, expected = 0;
    MPI_Allreduce(&mine, &joined, 1, MPI_LONG, op, WORLD);
    for (int rank = 0; rank < size; rank++) expected = expected * 10 + rank + 1;
    EXPECT(joined == expected);
    struct { double value; int rank; } entry = {-me, me}, least;
    MPI_Allreduce(&entry, &least, 1, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    EXPECT(least.rank == size - 1);
    MPI_Op_free(&op);
}

static void odd_datatypes(void) {
    struct { double value; int rank; } padded[2] = {{me, me}, {me + 0.5, me}};
    MPI_Bcast(padded, 2, MPI_DOUBLE_INT, 1, WORLD);
    EXPECT(padded[1].value == 1.5 && padded[1].rank == 1);

    int number = me;
    MPI_Aint address;
    MPI_Datatype absolute;
    MPI_Get_address(&number, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    for (int root = 0; root < 2; root++) {
        number = me;
        me == 0 ? MPI_Bcast(MPI_BOTTOM, 1, absolute, root, WORLD) : MPI_Bcast(&number, 1, MPI_INT, root, WORLD);
        EXPECT(number == root);
    }
    MPI_Type_free(&absolute);
#if MPI_VERSION >= 4
    MPI_Datatype wide;
    MPI_Type_contiguous_c(1, MPI_INT, &wide);
    MPI_Type_commit(&wide);
    number = me;
    me == 0 ? MPI_Bcast_c(&number, 1, wide, 0, WORLD) : MPI_Bcast(&number, 1, MPI_INT, 0, WORLD);
    EXPECT(number == 0);
    MPI_Type_free(&wide);
#endif
}

static void communicators(void) {
    // A freed handle comes back with other members. The root frees while the others have yet to read.
    for (int turn = 0; turn < 150; turn++) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, turn % 3 == 2 && me == 0, turn % 2 ? me : -me, &comm);
        expect_sum(comm, turn);
        int word = rank_in(comm) + turn;
        MPI_Bcast(&word, 1, MPI_INT, 0, comm);
        EXPECT(word == turn);
        MPI_Comm_free(&comm);
    }
    // More at once than there are boards.
    MPI_Comm many[140];
    for (int i = 0; i < 140; i++) MPI_Comm_dup(WORLD, &many[i]), expect_sum(many[i], i);
    for (int i = 0; i < 140; i++) expect_sum(many[i], -i), MPI_Comm_free(&many[i]);

    MPI_Comm grid, row, later;
    MPI_Request request;
    int shape[2] = {0, 0};
    MPI_Dims_create(size, 2, shape);
    MPI_Cart_create(WORLD, 2, shape, (int[]){1, 0}, 1, &grid);
    MPI_Cart_sub(grid, (int[]){1, 0}, &row);
    expect_sum(grid, 5), expect_sum(row, 6);
    MPI_Comm_idup(grid, &later, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_sum(later, 7), expect_sum(grid, 8);
    MPI_Comm_free(&grid), expect_sum(later, 9);
    MPI_Comm_free(&later), MPI_Comm_free(&row);

    MPI_Comm half, between, merged;
    int sum;
    MPI_Comm_split(WORLD, me == 0, me, &half);
    MPI_Intercomm_create(half, 0, WORLD, me == 0, 0, &between);
    MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, between);
    EXPECT(sum == (me == 0 ? size * (size - 1) / 2 : 0));
    MPI_Intercomm_merge(between, me == 0, &merged);
    expect_sum(merged, 3);
    expect_sum(MPI_COMM_SELF, 4);
    MPI_Comm_free(&merged), MPI_Comm_free(&between), MPI_Comm_free(&half);
}

static void *one_thread(void *argument) {
    MPI_Comm comm = *(MPI_Comm *)argument;
    for (int turn = 0; turn < 10; turn++) {
        int *vector = malloc(20000 * sizeof(int));
        for (int i = 0; i < 20000; i++) vector[i] = value(me, turn, i);
        MPI_Allreduce(MPI_IN_PLACE, vector, 20000, MPI_INT, MPI_MAX, comm);
        for (int i = 0; i < 20000; i++) EXPECT(vector[i] == value(size - 1, turn, i));
        free(vector);
        expect_sum(comm, turn);
    }
    MPI_Comm_free(&comm);
    return NULL;
}

static void threads(void) {
    pthread_t thread[3];
    MPI_Comm comm[3];
    for (int i = 0; i < 3; i++) MPI_Comm_dup(WORLD, &comm[i]);
    for (int i = 0; i < 3; i++) EXPECT(pthread_create(&thread[i], NULL, one_thread, &comm[(i + me) % 3]) == 0);
    for (int i = 0; i < 3; i++) pthread_join(thread[i], NULL);
}

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static void errors(void) {
    MPI_Comm comm;
    int out[2] = {0}, in[2];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    EXPECT(class_of(MPI_Bcast(out, 1, MPI_INT, size, comm)) == MPI_ERR_ROOT);
    EXPECT(class_of(MPI_Bcast(out, -1, MPI_INT, 0, comm)) == MPI_ERR_COUNT);
    EXPECT(class_of(MPI_Bcast(out, 1, MPI_DATATYPE_NULL, 0, comm)) == MPI_ERR_TYPE);
    EXPECT(class_of(MPI_Allreduce(out, in, 1, MPI_INT, MPI_OP_NULL, comm)) == MPI_ERR_OP);
    EXPECT(class_of(MPI_Allreduce(out, in, 1, MPI_FLOAT, MPI_BAND, comm)) == MPI_ERR_OP);
    expect_sum(comm, 0);
    MPI_Comm_free(&comm);
}

// Not a correct program: rank 1 fails while the others wait for it.
static void failure(void) {
    MPI_Barrier(WORLD);
    if (me == 1) exit(42);
    MPI_Barrier(WORLD);
}

static int when_finalising(MPI_Comm comm, int key, void *attribute, void *state) {
    (void)comm, (void)key, (void)attribute, (void)state;
    expect_sum(WORLD, 9);
    return MPI_SUCCESS;
}

// As libraries do, to clean up. Only rank 0 leaves its part so late.
static void finalise(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, when_finalising, &key, NULL);
    me == 0 ? (void)MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL) : expect_sum(WORLD, 9);
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*run)(void); } checks[] = {
        {"progress", progress}, {"operations", own_operations}, {"datatypes", odd_datatypes},
        {"communicators", communicators}, {"threads", threads}, {"errors", errors}, {"finalise", finalise},
        {"failure", failure},
    };
    int wanted = strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    EXPECT(provided >= wanted);
    me = rank_in(WORLD), size = size_of(WORLD);
    for (int word = 1; word < argc; word++) {
        size_t check = 0;
        snprintf(context, sizeof context, "rank %d, %s", me, argv[word]);
        while (strcmp(checks[check].name, argv[word])) EXPECT(++check < sizeof checks / sizeof *checks);
        checks[check].run();
    }
    return MPI_Finalize();
}
