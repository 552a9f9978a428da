/* What applications use of MPI beyond plain messages: matched probes, every kind of window and epoch, threads, and MPI-IO. The arguments name
 * the parts to run. It leaves the files "own.RANK", "striped" and "log". */
#include "mpi_check.h"
#include <pthread.h>
#include <string.h>

enum { LONG = 70000, THREADS = 2, ROUNDS = 5, BLOCK = 1000, BLOCKS = 20 };

static char **arguments;
static int next, previous, threaded_windows;

/* Synchronous messages that are probed for, and received into every second byte of more room than they need. */
static void probes(void)
{
    MPI_Datatype sparse;
    MPI_Type_vector(LONG, 1, 2, MPI_BYTE, &sparse);
    MPI_Type_commit(&sparse);
    for (int round = 0; round < 4; round++) {
        int length = round % 2 ? LONG - 1 : 10;
        uint8_t *out = filled(length, rank), *in = filled(2 * LONG, -1);
        MPI_Request sending, receiving;
        MPI_Message message;
        MPI_Status status;
        MPI_Issend(out, length, MPI_BYTE, next, round, WORLD, &sending);
        MPI_Mprobe(MPI_ANY_SOURCE, round, WORLD, &message, &status);
        if (round < 2)
            MPI_Mrecv(in, 1, sparse, &message, &status);
        else
            MPI_Imrecv(in, 1, sparse, &message, &receiving), MPI_Wait(&receiving, &status);
        MPI_Wait(&sending, MPI_STATUS_IGNORE);
        CHECK(describes(&status, previous, round, length));
        for (int i = 0; i < 2 * LONG; i++)
            CHECK(in[i] == (i % 2 == 0 && i / 2 < length ? pattern(previous, i / 2) : pattern(-1, i)));
        free(in), free(out);
    }
    MPI_Type_free(&sparse);
}

/* A datatype that has no gaps but starts at an offset, in a persistent send and in what MPI builds from those. */
static void offsets(void)
{
    enum { OFFSET = 100 };
    MPI_Datatype face;
    MPI_Request request;
    MPI_Win window;
    MPI_Type_create_subarray(1, (int[]){OFFSET + LONG}, (int[]){LONG}, (int[]){OFFSET}, MPI_ORDER_C, MPI_BYTE, &face);
    MPI_Type_commit(&face);
    uint8_t *out = calloc(OFFSET + LONG, 1), *in = calloc(LONG, 1);
    MPI_Send_init(out, 1, face, next, 0, WORLD, &request);
    for (int round = 0; round < 2; round++) {
        fill(out + OFFSET, LONG, rank + round);
        MPI_Start(&request);
        MPI_Recv(in, LONG, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(holds(in, LONG, previous + round));
    }
    MPI_Request_free(&request);

    MPI_Win_create(out, OFFSET + LONG, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Get(in, LONG, MPI_BYTE, next, 0, 1, face, window);
    MPI_Win_fence(0, window);
    CHECK(holds(in, LONG, next + 1));
    MPI_Win_free(&window);
    MPI_Type_free(&face);
    free(in), free(out);
}

/* Each rank's memory has `LONG` bytes at `base`, and the next rank's is at `there` in the window. */
static void epochs(MPI_Win window, uint8_t *base, MPI_Aint there)
{
    uint8_t *bytes = filled(LONG, rank);
    MPI_Win_fence(0, window);
    MPI_Put(bytes, LONG, MPI_BYTE, next, there, LONG, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(holds(base, LONG, previous));

    MPI_Group world, origin, target;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &previous, &origin);
    MPI_Group_incl(world, 1, &next, &target);
    memset(bytes, 0, LONG);
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Get(bytes, LONG, MPI_BYTE, next, there, LONG, MPI_BYTE, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    CHECK(holds(bytes, LONG, rank));
    MPI_Barrier(WORLD);

    int seven = 7, ten = 10, zero = 0, seen[3];
    MPI_Win_lock_all(0, window);
    MPI_Accumulate(&seven, 1, MPI_INT, next, there, 1, MPI_INT, MPI_REPLACE, window);
    MPI_Fetch_and_op(&ten, &seen[0], MPI_INT, next, there, MPI_SUM, window);
    MPI_Win_flush(next, window);
    MPI_Get_accumulate(&ten, 1, MPI_INT, &seen[1], 1, MPI_INT, next, there, 1, MPI_INT, MPI_MIN, window);
    MPI_Win_flush(next, window);
    MPI_Fetch_and_op(&zero, &seen[2], MPI_INT, next, there, MPI_NO_OP, window);
    MPI_Win_unlock_all(window);
    CHECK(seen[0] == 7 && seen[1] == 17 && seen[2] == 10);
    MPI_Barrier(WORLD);
    MPI_Group_free(&origin), MPI_Group_free(&target), MPI_Group_free(&world);
    free(bytes);
}

static void windows(void)
{
    MPI_Win window;
    uint8_t *own = malloc(LONG), *base;
    MPI_Win_create(own, LONG, 1, MPI_INFO_NULL, WORLD, &window);
    epochs(window, own, 0);
    MPI_Win_free(&window);

    MPI_Win_allocate(LONG, 1, MPI_INFO_NULL, WORLD, &base, &window);
    epochs(window, base, 0);
    MPI_Win_free(&window);

    MPI_Aint here, there;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, own, LONG);
    MPI_Get_address(own, &here);
    MPI_Sendrecv(&here, 1, MPI_AINT, previous, 0, &there, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    epochs(window, own, there);
    MPI_Win_detach(window, own);
    MPI_Win_free(&window);

    MPI_Comm node;
    int local, neighbours, unit;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local), MPI_Comm_size(node, &neighbours);
    CHECK(neighbours == atoi(getenv("MPI_LOCALNRANKS")));
    MPI_Win_allocate_shared(LONG, 1, MPI_INFO_NULL, node, &base, &window);
    fill(base, LONG, local);
    MPI_Win_fence(0, window);
    MPI_Win_shared_query(window, neighbours - 1, &here, &unit, &base);
    CHECK(holds(base, LONG, neighbours - 1));
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
}

struct thread {
    pthread_t id;
    MPI_Comm comm;
    MPI_Win window;
    long *counter;
};

static void *converse(void *argument)
{
    struct thread *self = argument;
    uint8_t *out = malloc(LONG), *in = malloc(LONG);
    for (long round = 0, one = 1, sum, seen; round < ROUNDS; round++) {
        int length = round % 2 ? LONG : 10;
        fill(out, length, rank + round);
        MPI_Sendrecv(out, length, MPI_BYTE, next, 0, in, LONG, MPI_BYTE, previous, 0, self->comm, MPI_STATUS_IGNORE);
        MPI_Allreduce(&round, &sum, 1, MPI_LONG, MPI_SUM, self->comm);
        CHECK(holds(in, length, previous + round) && sum == round * size);
        if (threaded_windows) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, self->window);
            MPI_Fetch_and_op(&one, &seen, MPI_LONG, next, 0, MPI_SUM, self->window);
            MPI_Win_unlock(next, self->window);
            CHECK(seen == round);
        }
    }
    return NULL;
}

static void threads(void)
{
    struct thread all[THREADS];
    for (struct thread *it = all; it < all + THREADS; it++) {
        MPI_Comm_dup(WORLD, &it->comm);
        if (threaded_windows) {
            MPI_Win_allocate(sizeof(long), 1, MPI_INFO_NULL, WORLD, &it->counter, &it->window);
            *it->counter = 0;
        }
    }
    MPI_Barrier(WORLD);
    for (struct thread *it = all; it < all + THREADS; it++)
        CHECK(pthread_create(&it->id, NULL, converse, it) == 0);
    for (struct thread *it = all; it < all + THREADS; it++)
        CHECK(pthread_join(it->id, NULL) == 0);
    for (struct thread *it = all; it < all + THREADS; it++) {
        if (threaded_windows)
            MPI_Win_free(&it->window);
        MPI_Comm_free(&it->comm);
    }
}

static MPI_File create(MPI_Comm comm, const char *name)
{
    MPI_File file;
    MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    return file;
}

static void settle(MPI_File file)
{
    MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
}

static void files(void)
{
    enum { ALL = BLOCK * BLOCKS };
    uint8_t *out = filled(ALL, rank), *in = calloc(ALL, 1);
    char name[32];
    MPI_Request request;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    snprintf(name, sizeof name, "own.%d", rank);
    MPI_File file = create(MPI_COMM_SELF, name);
    MPI_File_iwrite_at(file, 0, out, ALL, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);

    /* The ranks' blocks take turns. Written independently, each gap is read and written back under a record lock. */
    MPI_Datatype stripe;
    MPI_Type_vector(BLOCKS, BLOCK, BLOCK * size, MPI_BYTE, &stripe);
    MPI_Type_commit(&stripe);
    file = create(WORLD, "striped");
    MPI_File_set_view(file, rank * BLOCK, MPI_BYTE, stripe, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, out, ALL / 2, MPI_BYTE, MPI_STATUS_IGNORE);
    settle(file);
    MPI_File_write(file, out + ALL / 2, ALL / 2, MPI_BYTE, MPI_STATUS_IGNORE);
    settle(file);
    MPI_File_set_view(file, next * BLOCK, MPI_BYTE, stripe, "native", MPI_INFO_NULL);
    MPI_File_read_all(file, in, ALL, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK(holds(in, ALL, next));
    MPI_File_close(&file);
    MPI_Type_free(&stripe);

    /* The shared file pointer is a file too, which each rank locks in its turn. */
    char letter = 'a' + rank;
    file = create(WORLD, "log");
    for (int round = 0; round < ROUNDS; round++)
        MPI_File_write_shared(file, &letter, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_File_write_ordered(file, &letter, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static int is_asked(const char *part)
{
    for (char **word = arguments + 1; *word; word++)
        if (!strcmp(*word, part))
            return 1;
    return 0;
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    start(is_asked("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    next = (rank + 1) % size, previous = (rank + size - 1) % size, threaded_windows = is_asked("windows");
    if (is_asked("probes"))
        probes();
    if (is_asked("windows"))
        offsets(), windows();
    if (is_asked("threads"))
        threads();
    if (is_asked("files"))
        files();
    if (is_asked("mistake"))
        MPI_Send(NULL, 0, MPI_BYTE, size, 0, WORLD);
    if (is_asked("spawn"))
        MPI_Comm_spawn(*argv, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &(MPI_Comm){0}, MPI_ERRCODES_IGNORE);
    return finish();
}
