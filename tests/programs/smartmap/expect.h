// What the MPI programs here share: a check that ends the job, and values that any rank can work out.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

// What the program is doing, for the message of a check that fails.
static char context[200];

#define EXPECT(condition)                                                                  \
    do {                                                                                   \
        if (!(condition)) {                                                                \
            fprintf(stderr, "%s:%d: not %s (%s)\n", __FILE__, __LINE__, #condition, context); \
            exit(1);                                                                       \
        }                                                                                  \
    } while (0)

// Element `index` of what rank `from` has for rank `to`.
static inline int value(int from, int to, long index) { return (int)(from * 1000003 + to * 10007 + index % 9973 + index / 9973); }

static inline int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}
