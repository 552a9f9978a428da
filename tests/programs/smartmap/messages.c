// Long messages from the heap and from static data, and a reduction. With "outlive", rank 0 checks its result only
// after rank 1 has exited.
#include "expect.h"
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 1 << 18 };

int main(int argc, char **argv) {
    static int in_data[COUNT];
    MPI_Init(&argc, &argv);
    int me = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), previous = (me + size - 1) % size;
    int *sources[] = {malloc(sizeof in_data), in_data}, *in = malloc(sizeof in_data);
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < COUNT; i++) sources[turn][i] = value(me, turn, i);
        MPI_Sendrecv(sources[turn], COUNT, MPI_INT, (me + 1) % size, 0, in, COUNT, MPI_INT, previous, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i++) EXPECT(in[i] == value(previous, turn, i));
    }
    MPI_Allreduce(sources[0], in, COUNT, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Finalize();

    if (argc > 1 && !strcmp(argv[1], "outlive") && me == 0)
        while (kill(pid, 0) == 0) usleep(1000);
    for (int i = 0; i < COUNT; i++) EXPECT(in[i] == value(size - 1, 0, i));
    free(in), free(sources[0]);
}
