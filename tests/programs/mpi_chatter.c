/* mpi_chatter [abort]: checks that no message of an earlier job has come. Then the ranks send messages until they are
 * killed, some of which nobody receives; or the last rank aborts with code 42. */
#include "mpi_check.h"

enum { LONG = 1 << 20, UNREAD = 1, READ };

int main(int argc, char **argv)
{
    (void)argv;
    start(MPI_THREAD_SINGLE);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, has_come;
    uint8_t *out = filled(LONG, argc), *in = malloc(LONG);
    MPI_Sendrecv(out, LONG, MPI_BYTE, next, READ, in, LONG, MPI_BYTE, previous, READ, WORLD, MPI_STATUS_IGNORE);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &has_come, MPI_STATUS_IGNORE);
    CHECK(holds(in, LONG, argc) && !has_come);
    MPI_Barrier(WORLD);
    for (int round = 0;; round++) {
        MPI_Send(out, 1, MPI_BYTE, next, UNREAD, WORLD);
        MPI_Sendrecv(out, LONG, MPI_BYTE, next, READ, in, LONG, MPI_BYTE, previous, READ, WORLD, MPI_STATUS_IGNORE);
        if (round == 0 && argc > 1 && rank == size - 1)
            MPI_Abort(WORLD, 42);
        if (round == 0 && puts("ready") >= 0)
            fflush(stdout);
    }
}
