// OpenSHMEM from C++, started and finalised by a global object.
#include <cstdio>
#include <cstdlib>
#include <mpp/shmemx.h>
#include <shmem.h>

static struct Job {
    long *cell;
    Job() {
        shmem_init();
        cell = static_cast<long *>(shmem_calloc(1, sizeof *cell));
    }
    ~Job() {
        shmem_free(cell);
        shmem_finalize();
    }
} job;

int main() {
    shmem_ctx_long_atomic_add(SHMEM_CTX_DEFAULT, job.cell, shmem_my_pe() + 1, 0);
    shmem_barrier_all();
    shmem_long_or_reduce(SHMEM_TEAM_WORLD, job.cell, job.cell, 1);
    std::puts(*job.cell == shmem_n_pes() * (shmem_n_pes() + 1) / 2 ? "ok" : "wrong");
}
