/* mpi_places [abort | leave]: each rank prints where MPI thinks it is. Or the last rank aborts with code 42, or leaves
 * without finalising, while the others wait for it. */
#include "mpi_check.h"
#include <string.h>

int main(int argc, char **argv)
{
    start(MPI_THREAD_SINGLE);
    if (argc > 1) {
        MPI_Barrier(WORLD);
        if (rank < size - 1)
            MPI_Recv(NULL, 0, MPI_BYTE, size - 1, 0, WORLD, MPI_STATUS_IGNORE);
        else if (strcmp(argv[1], "abort") == 0)
            MPI_Abort(WORLD, 42);
        return 0;
    }
    MPI_Comm node;
    int local_rank, local_size, sum, known, *program;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_size(node, &local_size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &program, &known);
    CHECK(known && sum == size * (size - 1) / 2);
    printf("%d of %d, local %d of %d, program %d\n", rank, size, local_rank, local_size, *program);
    MPI_Comm_free(&node);
    return MPI_Finalize();
}
