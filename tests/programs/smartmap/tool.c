// A profiling tool, which counts the calls of MPI_Allreduce.
#include <mpi.h>
#include <stdio.h>

static int calls;

int MPI_Allreduce(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    calls++;
    return PMPI_Allreduce(send, receive, count, type, op, comm);
}

int MPI_Finalize(void) {
    printf("the tool saw %d\n", calls);
    return PMPI_Finalize();
}
