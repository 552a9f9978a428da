/* The last PE does the wrong thing that the argument names, while the others wait for it. */
#include "common.h"

static long global;
static const long constant = 1;

int main(int argc, char **argv) {
    long local = 0;
    CHECK(argc == 2);
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("before")) shmem_p(&global, 1L, 0);
    if (IS("old")) start_pes(0);
    else shmem_init();
    find_neighbours();
    if (IS("limit")) {
        void *all = shmem_malloc(8 * MIB);
        CHECK(all && !shmem_malloc(MIB));
        shmem_free(all);
        return 0;
    }
    if (IS("poll")) {
        dup2(STDOUT_FILENO, STDERR_FILENO);
        while (me == 0 && !shmem_test(&global, SHMEM_CMP_NE, 0L) && access("enough", F_OK) != 0) usleep(10000);
        return 0;
    }
    long *block = shmem_malloc(IS("sizes") ? 8 + me : 8);
    if (me == size - 1) {
        if (IS("stack")) shmem_p(&local, 1L, 0);
        if (IS("null")) shmem_p((long *)NULL, 1L, 0);
        if (IS("global")) shmem_p(block, 1L, 0), shmem_p(&global, 1L, 0);
        if (IS("malloc")) shmem_g((long *)malloc(8), 0);
        if (IS("library")) shmem_atomic_inc((long *)stdin, 0);
        if (IS("constant")) shmem_p((long *)&constant, 1L, 0);
        if (IS("overrun")) shmem_put(block, &local, MIB, 0);
        if (IS("misaligned")) shmem_atomic_inc((int *)((char *)block + 1), 0);
        if (IS("beyond")) shmem_p(block, 1L, size);
        if (IS("negative")) shmem_atomic_fetch(block, -1);
        if (IS("free")) shmem_free(block + 1);
        if (IS("team")) shmem_team_sync(SHMEM_TEAM_INVALID);
        if (IS("context")) shmem_p(SHMEM_CTX_INVALID, block, 1L, 0);
        if (IS("set")) shmem_barrier(0, 1, size, block);
        if (IS("status")) exit(3);
        if (IS("vanish")) _exit(0);
        if (IS("finalize")) shmem_finalize();
        printf("last words");
        if (IS("global0")) shmem_global_exit(0);
        if (IS("global7")) shmem_global_exit(7);
        return 0;
    }
    if (me == 0) shmem_wait_until(&global, SHMEM_CMP_NE, 0L);
    shmem_barrier_all();
}
