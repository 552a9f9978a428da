/* Open MPI's MPI_Wtime takes zero seconds on the monotonic clock to mean that it has not been started. */
#include "check.h"

int main(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0 && now.tv_sec > 0);
}
