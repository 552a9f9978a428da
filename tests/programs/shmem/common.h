/* What the OpenSHMEM test programs share. */
#pragma once

#include "../check.h"
#include <shmem.h>

#define WORLD SHMEM_TEAM_WORLD

static int me, size, left, right;

static inline void find_neighbours(void) {
    me = shmem_my_pe(), size = shmem_n_pes();
    left = (me + size - 1) % size, right = (me + 1) % size;
}
