/* Where Cray's programs look for SHMEM. */
#include "../shmem.h"

/* Newer programs use these two names for variables, so only this header has them. */
#ifdef __cplusplus
extern "C" {
#endif
int my_pe(void);
int num_pes(void);
#ifdef __cplusplus
}
#endif
