// Each PE puts its number into its right-hand neighbour's memory, and checks what it got from the left.
#include <shmem.h>
#include <stdio.h>

static int from_the_left = -1;

int main(void) {
    shmem_init();
    int me = shmem_my_pe(), count = shmem_n_pes();

    shmem_int_p(&from_the_left, me, (me + 1) % count);
    shmem_barrier_all();

    int is_right = from_the_left == (me + count - 1) % count;
    printf("PE %d of %d got %d: %s\n", me, count, from_the_left, is_right ? "correct" : "WRONG");
    shmem_finalize();
    return !is_right;
}
