/* OpenSHMEM and MPI in one program, in either order. MPI's buffers are symmetric, and both have traffic in flight. */
#include "common.h"
#include <mpi.h>

enum { COUNT = 50000 };
static long sent[COUNT], flag;

int main(int argc, char **argv) {
    int mpi_first = argc > 1 && !strcmp(argv[1], "mpi-first"), rank;
    if (mpi_first) MPI_Init(NULL, NULL), shmem_init();
    else shmem_init(), MPI_Init(NULL, NULL);
    find_neighbours();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(rank == me);
    if (argc > 1 && !strcmp(argv[1], "leave") && me == 0) return 0;
    long *received = shmem_malloc(sizeof sent);
    for (int i = 0; i < COUNT; i++) sent[i] = me + i;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(received, COUNT, MPI_LONG, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(sent, COUNT, MPI_LONG, right, 0, MPI_COMM_WORLD, &requests[1]);
    shmem_atomic_fetch_inc(&flag, right);
    MPI_Waitall(2, requests, statuses);
    MPI_Allreduce(MPI_IN_PLACE, received, COUNT, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    shmem_sum_reduce(WORLD, sent, sent, COUNT);
    CHECK(flag == 1 && !memcmp(sent, received, sizeof sent) && sent[0] == size * (size - 1) / 2);
    if (mpi_first) MPI_Finalize(), shmem_barrier_all(), shmem_finalize();
    else shmem_finalize(), MPI_Finalize();
    puts("ok");
}
