/*
 * Computes pi as the integral of 4 / (1 + x^2) from 0 to 1, each rank taking a share of the interval.
 *
 *     mpicc -O2 -o pi pi.c
 *     yod -sz 4 -VN2 pi
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { STRIPS = 100000 };

static const double PI = 3.14159265358979323846;

/* The midpoint rule is off by 1 / (12 STRIPS^2) here. One lost strip would be off by 2 / STRIPS or more. */
static const double TOLERANCE = 1e-10;

/* The area of every size-th strip, starting at this rank's. */
static double integrate(int rank, int size)
{
    double sum = 0;
    for (int strip = rank; strip < STRIPS; strip += size) {
        double x = (strip + 0.5) / STRIPS;
        sum += 4 / (1 + x * x);
    }
    return sum / STRIPS;
}

int main(int argc, char **argv)
{
    int rank, size, length;
    char node[MPI_MAX_PROCESSOR_NAME];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(node, &length);

    double share = integrate(rank, size), total;
    printf("rank %d of %d on %s: my share is %.10f\n", rank, size, node, share);
    fflush(stdout);

    MPI_Allreduce(&share, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    int correct = total > PI - TOLERANCE && total < PI + TOLERANCE;
    if (rank == 0)
        printf("pi is %.10f: %s\n", total, correct ? "correct" : "WRONG");

    MPI_Finalize();
    return correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
