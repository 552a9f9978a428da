// Starts MPI, shows that every rank is there, and ends. It is timed from outside.
#include "bench.h"

int main(int argc, char **argv) {
    start(argc, argv);
    double last = greatest(rank);
    CHECK(last == ranks - 1, "the last of %d ranks is %g", ranks, last);
    return finish();
}
