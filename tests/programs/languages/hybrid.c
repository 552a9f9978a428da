/* MPI with OpenMP, and the C library's ways to run other programs once MPI has started. Each thread is to have a core. */
#define _GNU_SOURCE
#include "../mpi_check.h"
#include <omp.h>
#include <sched.h>
#include <sys/wait.h>

int main(void)
{
    start(MPI_THREAD_FUNNELED);
    long sum = 0, total;
    int threads = 0, answer = 0;
    cpu_set_t used;
    CPU_ZERO(&used);
#pragma omp parallel reduction(+ : threads)
    {
        threads++;
#pragma omp for schedule(dynamic, 1000) reduction(+ : sum)
        for (long i = rank; i < 1000000; i += size)
            sum += i;
#pragma omp critical
        CPU_SET(sched_getcpu(), &used);
    }
    MPI_Allreduce(&sum, &total, 1, MPI_LONG, MPI_SUM, WORLD);

    FILE *child = popen("echo $((6 * 7))", "r");
    CHECK(child && fscanf(child, "%d", &answer) == 1 && pclose(child) == 0);
    printf("%d threads on %d of %d cores, sum %ld, answer %d, status %d\n", threads, CPU_COUNT(&used),
           omp_get_num_procs(), total, answer, WEXITSTATUS(system("exit 5")));
    return finish();
}
