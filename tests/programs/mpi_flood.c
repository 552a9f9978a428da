/* mpi_flood COUNT: the other ranks send rank 0 COUNT messages in all, while it sleeps outside MPI. Then they sleep
 * outside MPI until it has received them all. Files in the current directory say when.
 *
 * MPI does not promise that this ends. Our provider does, as long as each sender's messages fit its backlog. */
#include "mpi_check.h"
#include <fcntl.h>
#include <unistd.h>

enum { LONGEST = 64, NAP_MICROSECONDS = 50000 };

static const char *file_of(int owner)
{
    static char name[32];
    snprintf(name, sizeof name, "done.%d", owner);
    return name;
}

static void announce(void)
{
    CHECK(close(creat(file_of(rank), 0600)) == 0);
}

static void sleep_until_done(int other)
{
    while (access(file_of(other), F_OK) != 0)
        usleep(NAP_MICROSECONDS);
}

int main(int argc, char **argv)
{
    uint8_t bytes[LONGEST];
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && size > 1);
    int each = (atoi(argv[1]) + size - 2) / (size - 1);
    if (rank == 0) {
        int *seen = calloc(size, sizeof *seen);
        for (int other = 1; other < size; other++)
            sleep_until_done(other);
        for (int i = 0; i < each * (size - 1); i++) {
            MPI_Status status;
            /* Waiting for the last rank's messages first makes the others pile up unexpected. */
            MPI_Recv(bytes, LONGEST, MPI_BYTE, i < each ? size - 1 : MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            int from = status.MPI_SOURCE, index = seen[from]++, length = index % LONGEST;
            CHECK(describes(&status, from, index % 1000, length) && holds(bytes, length, index * size + from));
        }
        announce();
    } else {
        for (int i = 0; i < each; i++)
            MPI_Send(fill(bytes, i % LONGEST, i * size + rank), i % LONGEST, MPI_BYTE, 0, i % 1000, WORLD);
        announce();
        sleep_until_done(0);
    }
    return finish();
}
