/* Where Cray's programs look for extensions. Catamount has none. */
#include "shmem.h"
