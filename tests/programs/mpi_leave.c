/* Rank 1 leaves an MPI job in the way that the argument names, while the others wait for it. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    int leaves = atoi(getenv("PMI_RANK")) == 1;

    if (leaves && strcmp(how, "before") == 0)
        return EXIT_SUCCESS;
    if (strcmp(how, "abort") == 0)
        puts("the buffer is in use");
    MPI_Init(&argc, &argv);
    while (strcmp(how, "never") == 0) {
        printf("ready %d\n", getpid());
        fflush(stdout);
        pause();
    }
    if (strcmp(how, "abort") == 0) {
        puts(leaves ? "leaving" : "a line of rank 0");
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (leaves && strcmp(how, "abort") == 0) {
        fputs("last words", stderr);
        printf("still in the buffer");
        MPI_Abort(MPI_COMM_WORLD, 42);
    }
    if (leaves)
        return EXIT_SUCCESS;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
