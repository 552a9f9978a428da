/* The original Catamount's timer. Link with -lportals. */
#ifndef CATAMOUNT_DCLOCK_H
#define CATAMOUNT_DCLOCK_H

#ifdef __cplusplus
extern "C" {
#endif

/* Seconds since the node booted. It never goes back, and takes no system call. */
double dclock(void);

#ifdef __cplusplus
}
#endif

#endif
