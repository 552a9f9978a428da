/* Several threads of each rank exchange messages at once, each under its own tag. */
#include "mpi_check.h"
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 20, LARGE = 50000 };

static void *exchange(void *argument)
{
    int tag = (intptr_t)argument, next = (rank + 1) % size, previous = (rank + size - 1) % size;
    uint8_t *out = malloc(LARGE), *in = malloc(LARGE);
    for (int round = 0; round < ROUNDS; round++) {
        int length = round % 4 ? round : LARGE, seed = (round * THREADS + tag) * size;
        MPI_Status status;
        fill(out, length, seed + rank);
        MPI_Sendrecv(out, length, MPI_BYTE, next, tag, in, LARGE, MPI_BYTE, previous, tag, WORLD, &status);
        CHECK(describes(&status, previous, tag, length) && holds(in, length, seed + previous));
    }
    free(out);
    free(in);
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    start(MPI_THREAD_MULTIPLE);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, exchange, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    return finish();
}
