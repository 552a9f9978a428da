// The limit for shmem/timing.c: its ping-pong and barrier as inline loads and stores by the processes of mpi.h.
#include "mpi.h"

#define BARE
#define shmem_init() bare_start()
#define shmem_finalize() bare_finish()
#define shmem_my_pe() bare_rank
#define shmem_calloc(count, size) bare_allocate((count) * (size))
#define shmem_barrier_all() bare_barrier()
#define shmem_putmem(to, from, bytes, pe) ((void)(bytes), __atomic_store_n((long *)bare_peers(to), *(from), __ATOMIC_RELEASE))
#define shmem_long_wait_until(at, equal, value) \
    while (__atomic_load_n(at, __ATOMIC_ACQUIRE) != (value)) __builtin_ia32_pause()
