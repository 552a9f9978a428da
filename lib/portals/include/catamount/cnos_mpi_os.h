/* The original Catamount's view of a job. These need no initialisation, and return -1 outside yod. Link with -lportals. */
#ifndef CATAMOUNT_CNOS_MPI_OS_H
#define CATAMOUNT_CNOS_MPI_OS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A rank's physical Portals address. */
typedef struct {
    uint32_t nid;
    uint32_t pid;
} cnos_nidpid_map_t;

int cnos_get_rank(void);
int cnos_get_size(void);
/* Waits for every rank, and returns 0. */
int cnos_barrier(void);
/* Points *map at a new array with an entry for each rank, which may be passed to free(). Returns its length. */
int cnos_get_nidpid_map(cnos_nidpid_map_t **map);

#ifdef __cplusplus
}
#endif

#endif
