/* Where programs written for the Portals reference library look for PMI-1. */
#include "../pmi.h"
