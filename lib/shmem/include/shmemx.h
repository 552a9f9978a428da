/* OpenSHMEM's header for extensions. Catamount has none. */
#include "shmem.h"
