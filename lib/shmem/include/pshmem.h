/* OpenSHMEM's profiling interface: every routine again, with a "p" before its name. */
#ifndef CATAMOUNT_PSHMEM_H
#define CATAMOUNT_PSHMEM_H

#include "shmem.h"

#define SHMEM_NAME_(name) p##name
#include "shmem/routines.h"
#undef SHMEM_NAME_

#endif
