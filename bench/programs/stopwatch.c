// Preloaded into an MPI program, it prints the seconds from the end of MPI_Init to the start of MPI_Finalize.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

// The call that this one hides, which may be another preloaded library's.
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static double start;

static double now(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

int MPI_Init(int *count, char ***arguments) {
    int status = NEXT(MPI_Init)(count, arguments);
    start = now();
    return status;
}

int MPI_Finalize(void) {
    double seconds = now() - start;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) printf("seconds=%.6f\n", seconds);
    return NEXT(MPI_Finalize)();
}
