// Every collective that libsmartmap does, for each length in the arguments, with every kind of memory and datatype,
// in place and not. Ranks differ in both at once. Each rank prints how many collectives it called.
#include "expect.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROOM = 400 << 10, MAX_RANKS = 16, UNTOUCHED = -7 };
enum memory { HEAP, STATIC, STACK, MAPPED_FILE, MEMORIES };

// How a rank lays out its ints. All have the same signature, so each rank may choose its own.
enum layout { PLAIN, PAIRS, SPACED, SWAPPED, LAYOUTS };

static MPI_Datatype types[LAYOUTS];
static const int ints_in[LAYOUTS] = {1, 2, 1, 2};

static MPI_Comm comm;
static int me, size, calls;
static int *out, *in;
static enum layout out_layout, in_layout;

static long place(enum layout layout, long index) { return layout == SPACED ? 2 * index : layout == SWAPPED ? index ^ 1 : index; }

#define OUT(index) out[place(out_layout, index)]
#define IN(index) in[place(in_layout, index)]
#define SENT(count) (count) / ints_in[out_layout], types[out_layout]
#define RECEIVED(count) (count) / ints_in[in_layout], types[in_layout]
#define CALL(call) EXPECT((calls++, call) == MPI_SUCCESS)

static void clear(long count) {
    EXPECT(2 * count + 8 <= ROOM);
    for (long i = 0; i < 2 * count + 8; i++) in[i] = UNTOUCHED;
}

// Checks a block and wipes it, so that afterwards nothing may be left.
static void take(long start, long count, int from, int to) {
    for (long i = 0; i < count; i++) {
        EXPECT(IN(start + i) == value(from, to, i));
        IN(start + i) = UNTOUCHED;
    }
}

static void expect_clear(long count) {
    for (long i = 0; i < 2 * count + 8; i++) EXPECT(in[i] == UNTOUCHED);
}

// A sender may reuse its buffer at once, so a peer that read it late would get this.
static void spoil(long count) {
    for (long i = 0; i < count; i++) OUT(i) = -1;
}

static void bcast(int count, int root) {
    clear(count);
    for (int i = 0; i < count; i++) OUT(i) = value(root, 0, i);
    CALL(me == root ? MPI_Bcast(out, SENT(count), root, comm) : MPI_Bcast(in, RECEIVED(count), root, comm));
    spoil(count);
    if (me != root) take(0, count, root, 0);
    expect_clear(count);
}

// Blocks in ints and in a layout's elements. Uneven ones lie in reverse order, with gaps, and some are empty.
struct blocks {
    int count[MAX_RANKS], start[MAX_RANKS], elements[MAX_RANKS], displacement[MAX_RANKS], end;
};

static struct blocks blocks_of(int count, int uneven, int skew, enum layout layout) {
    struct blocks blocks = {.end = 0};
    for (int turn = 0; turn < size; turn++) {
        int rank = uneven ? size - 1 - turn : turn;
        blocks.count[rank] = uneven ? count / 2 * ((rank + skew + 2) % 3) / 2 * 2 : count;
        blocks.start[rank] = blocks.end;
        blocks.elements[rank] = blocks.count[rank] / ints_in[layout];
        blocks.displacement[rank] = blocks.start[rank] / ints_in[layout];
        blocks.end += blocks.count[rank] + 2 * uneven;
    }
    return blocks;
}

static void allgather(int count, int uneven, int in_place) {
    struct blocks to = blocks_of(count, uneven, 0, in_layout);
    clear(to.end);
    for (int i = 0; i < to.count[me]; i++) *(in_place ? &IN(to.start[me] + i) : &OUT(i)) = value(me, 0, i);
    void *send = in_place ? MPI_IN_PLACE : out;
    CALL(uneven ? MPI_Allgatherv(send, SENT(to.count[me]), in, to.elements, to.displacement, types[in_layout], comm)
                : MPI_Allgather(send, SENT(count), in, RECEIVED(count), comm));
    spoil(count);
    for (int rank = 0; rank < size; rank++) take(to.start[rank], to.count[rank], rank, 0);
    expect_clear(to.end);
}

static void alltoall(int count, int uneven, int in_place) {
    struct blocks from = blocks_of(count, uneven, me, out_layout), to = blocks_of(count, uneven, me, in_layout);
    clear(to.end);
    for (int rank = 0; rank < size; rank++)
        for (int i = 0, at = to.start[rank]; i < to.count[rank]; i++, at++) *(in_place ? &IN(at) : &OUT(at)) = value(me, rank, i);
    void *send = in_place ? MPI_IN_PLACE : out;
    CALL(uneven ? MPI_Alltoallv(send, from.elements, from.displacement, types[out_layout], in, to.elements,
                                to.displacement, types[in_layout], comm)
                : MPI_Alltoall(send, SENT(count), in, RECEIVED(count), comm));
    spoil(from.end);
    for (int rank = 0; rank < size; rank++) take(to.start[rank], to.count[rank], rank, me);
    expect_clear(to.end);
}

enum reduction { ALLREDUCE, REDUCE, SCATTER_BLOCK, SCATTER, REDUCTIONS };

static void reduce(enum reduction kind, int count, int root, int in_place) {
    struct blocks parts = blocks_of(count, kind == SCATTER, 0, PLAIN);
    int total = count, first = 0, wanted = kind == REDUCE && me != root ? 0 : count;
    if (kind >= SCATTER_BLOCK) {
        total = 0, wanted = parts.count[me];
        for (int rank = 0; rank < size; rank++) total += parts.count[rank], first += rank < me ? parts.count[rank] : 0;
    }
    in_place &= kind != REDUCE || me == root;
    clear(total);
    for (int i = 0; i < total; i++) (in_place ? in : out)[i] = value(me, 0, i);
    void *send = in_place ? MPI_IN_PLACE : out;
    CALL(kind == ALLREDUCE       ? MPI_Allreduce(send, in, count, MPI_INT, MPI_SUM, comm)
         : kind == REDUCE        ? MPI_Reduce(send, me == root ? in : NULL, count, MPI_INT, MPI_SUM, root, comm)
         : kind == SCATTER_BLOCK ? MPI_Reduce_scatter_block(send, in, count, MPI_INT, MPI_SUM, comm)
                                 : MPI_Reduce_scatter(send, in, parts.count, MPI_INT, MPI_SUM, comm));
    for (int i = 0; i < total; i++) out[i] = -1;
    for (int i = 0; i < wanted; i++) EXPECT(in[i] == size * value(0, 0, first + i) + value(1, 0, 0) * (size * (size - 1) / 2));
    for (int i = 0; i < (in_place ? total : wanted); i++) in[i] = UNTOUCHED;
    expect_clear(total);
}

static void everything(int count, int root) {
    bcast(count, root);
    for (int in_place = 0; in_place < 2; in_place++) {
        for (int uneven = 0; uneven < 2; uneven++) allgather(count, uneven, in_place), alltoall(count, uneven, in_place);
        for (enum reduction kind = 0; kind < REDUCTIONS; kind++) reduce(kind, count, root, in_place);
    }
    CALL(MPI_Barrier(comm));
}

static int *mapped_file(size_t bytes) {
    char path[4096];
    snprintf(path, sizeof path, "%s/mapped.XXXXXX", getenv("TMPDIR"));
    int file = mkstemp(path);
    EXPECT(file >= 0 && ftruncate(file, bytes) == 0 && unlink(path) == 0);
    int *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

int main(int argc, char **argv) {
    static int in_data[2 * ROOM];
    int on_stack[2 * ROOM];
    MPI_Init(&argc, &argv);
    int *memories[MEMORIES] = {malloc(sizeof on_stack), in_data, on_stack, mapped_file(sizeof on_stack)};

    types[PLAIN] = MPI_INT;
    MPI_Type_contiguous(2, MPI_INT, &types[PAIRS]);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &types[SPACED]);
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &types[SWAPPED]);
    for (enum layout layout = PAIRS; layout < LAYOUTS; layout++) MPI_Type_commit(&types[layout]);

    // The second communicator deals the ranks out, so that those of one node are not next to each other.
    int world_rank = rank_in(MPI_COMM_WORLD);
    MPI_Comm comms[2] = {MPI_COMM_WORLD};
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank - 100 * (world_rank % 2), &comms[1]);
    size = size_of(MPI_COMM_WORLD);
    EXPECT(size <= MAX_RANKS);

    for (int word = 1; word < argc; word++) {
        int count = atoi(argv[word]);
        // Rounds 0 and 1 have every rank alike, in the heap and outside it. In the others they differ.
        for (int round = 0; round < 6; round++) {
            int turn = round < 2 ? round : round + world_rank;
            comm = comms[(round + word) % 2], me = rank_in(comm);
            out = memories[turn % MEMORIES], in = memories[(round < 4 ? turn : turn + 1) % MEMORIES] + ROOM;
            out_layout = round < 3 ? PLAIN : turn % LAYOUTS, in_layout = round < 3 ? PLAIN : (turn + round) % LAYOUTS;
            snprintf(context, sizeof context, "rank %d, %d ints, round %d", world_rank, count, round);
            everything(count, round % size);
        }
    }
    for (enum layout layout = PAIRS; layout < LAYOUTS; layout++) MPI_Type_free(&types[layout]);
    printf("%d\n", calls);
    return MPI_Finalize();
}
