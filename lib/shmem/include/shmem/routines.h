/* The routines of OpenSHMEM, for shmem.h and pshmem.h, each of which defines SHMEM_NAME_.
 *
 * A list of types gives F each type and the part that it adds to a name. Those parts begin with "_", so that a
 * program's own macros, such as "uint" or "max", cannot change them. */

#define SHMEM_WORD_TYPES_(F)                                                                                          \
    F(int, _int) F(long, _long) F(long long, _longlong) F(unsigned, _uint) F(unsigned long, _ulong)                   \
    F(unsigned long long, _ulonglong) F(int32_t, _int32) F(int64_t, _int64) F(uint32_t, _uint32)                      \
    F(uint64_t, _uint64) F(size_t, _size) F(ptrdiff_t, _ptrdiff)
#define SHMEM_WAIT_TYPES_(F) SHMEM_WORD_TYPES_(F) F(short, _short) F(unsigned short, _ushort)
#define SHMEM_INTEGER_TYPES_(F)                                                                                       \
    SHMEM_WAIT_TYPES_(F) F(char, _char) F(signed char, _schar) F(unsigned char, _uchar) F(int8_t, _int8)              \
    F(int16_t, _int16) F(uint8_t, _uint8) F(uint16_t, _uint16)
#define SHMEM_FLOAT_TYPES_(F) F(float, _float) F(double, _double)
#define SHMEM_ALL_TYPES_(F) SHMEM_INTEGER_TYPES_(F) SHMEM_FLOAT_TYPES_(F) F(long double, _longdouble)

/* A routine, and one that also has a form with a context as its first argument. */
#define SHMEM_ONE_(result, name, ...) result SHMEM_NAME_(shmem##name)(__VA_ARGS__);
#define SHMEM_TWO_(result, name, ...)                                                                                 \
    SHMEM_ONE_(result, name, __VA_ARGS__) SHMEM_ONE_(result, _ctx##name, shmem_ctx_t ctx, __VA_ARGS__)

#ifdef __cplusplus
extern "C" {
#endif

/* Starting, stopping and queries */
SHMEM_ONE_(void, _init, void)
SHMEM_ONE_(int, _init_thread, int requested, int *provided)
SHMEM_ONE_(void, _query_thread, int *provided)
SHMEM_ONE_(void, _finalize, void)
SHMEM_ONE_(__attribute__((__noreturn__)) void, _global_exit, int status)
SHMEM_ONE_(int, _my_pe, void)
SHMEM_ONE_(int, _n_pes, void)
SHMEM_ONE_(int, _pe_accessible, int pe)
SHMEM_ONE_(int, _addr_accessible, const void *addr, int pe)
SHMEM_ONE_(void *, _ptr, const void *dest, int pe)
SHMEM_ONE_(void, _info_get_version, int *major, int *minor)
SHMEM_ONE_(void, _info_get_name, char *name)
SHMEM_ONE_(void, _pcontrol, int level, ...)

/* The symmetric heap */
SHMEM_ONE_(void *, _malloc, size_t size)
SHMEM_ONE_(void *, _malloc_with_hints, size_t size, long hints)
SHMEM_ONE_(void *, _calloc, size_t count, size_t size)
SHMEM_ONE_(void *, _align, size_t alignment, size_t size)
SHMEM_ONE_(void *, _realloc, void *ptr, size_t size)
SHMEM_ONE_(void, _free, void *ptr)

/* Teams and contexts. shmem_team_ptr is from OpenSHMEM 1.6. */
SHMEM_ONE_(int, _team_my_pe, shmem_team_t team)
SHMEM_ONE_(int, _team_n_pes, shmem_team_t team)
SHMEM_ONE_(int, _team_get_config, shmem_team_t team, long config_mask, shmem_team_config_t *config)
SHMEM_ONE_(int, _team_translate_pe, shmem_team_t src_team, int src_pe, shmem_team_t dest_team)
SHMEM_ONE_(int, _team_split_strided, shmem_team_t parent_team, int start, int stride, int size,
           const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
SHMEM_ONE_(int, _team_split_2d, shmem_team_t parent_team, int xrange, const shmem_team_config_t *xaxis_config,
           long xaxis_mask, shmem_team_t *xaxis_team, const shmem_team_config_t *yaxis_config, long yaxis_mask,
           shmem_team_t *yaxis_team)
SHMEM_ONE_(void, _team_destroy, shmem_team_t team)
SHMEM_ONE_(void *, _team_ptr, shmem_team_t team, const void *dest, int pe)
SHMEM_ONE_(int, _team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx)
SHMEM_ONE_(int, _ctx_create, long options, shmem_ctx_t *ctx)
SHMEM_ONE_(void, _ctx_destroy, shmem_ctx_t ctx)
SHMEM_ONE_(int, _ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team)

/* Puts and gets */
#define SHMEM_RUNS_(T, put, get)                                                                                      \
    SHMEM_TWO_(void, put, T *dest, const T *source, size_t nelems, int pe)                                            \
    SHMEM_TWO_(void, put##_nbi, T *dest, const T *source, size_t nelems, int pe)                                      \
    SHMEM_TWO_(void, put##_signal, T *dest, const T *source, size_t nelems, uint64_t *sig_addr, uint64_t sig_value,   \
               int sig_op, int pe)                                                                                    \
    SHMEM_TWO_(void, put##_signal_nbi, T *dest, const T *source, size_t nelems, uint64_t *sig_addr,                   \
               uint64_t sig_value, int sig_op, int pe)                                                                \
    SHMEM_TWO_(void, get, T *dest, const T *source, size_t nelems, int pe)                                            \
    SHMEM_TWO_(void, get##_nbi, T *dest, const T *source, size_t nelems, int pe)
#define SHMEM_STRIDED_(T, name)                                                                                       \
    SHMEM_TWO_(void, name, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)
#define SHMEM_SIZED_(bits)                                                                                            \
    SHMEM_RUNS_(void, _put##bits, _get##bits) SHMEM_STRIDED_(void, _iput##bits) SHMEM_STRIDED_(void, _iget##bits)
#define SHMEM_TYPED_(T, N)                                                                                            \
    SHMEM_RUNS_(T, N##_put, N##_get) SHMEM_STRIDED_(T, N##_iput) SHMEM_STRIDED_(T, N##_iget)                          \
    SHMEM_TWO_(void, N##_p, T *dest, T value, int pe)                                                                 \
    SHMEM_TWO_(T, N##_g, const T *source, int pe)
SHMEM_ALL_TYPES_(SHMEM_TYPED_)
SHMEM_SIZED_(8) SHMEM_SIZED_(16) SHMEM_SIZED_(32) SHMEM_SIZED_(64) SHMEM_SIZED_(128)
SHMEM_RUNS_(void, _putmem, _getmem)

/* Atomic operations */
#define SHMEM_EXTENDED_ATOMICS_(T, N)                                                                                 \
    SHMEM_TWO_(T, N##_atomic_fetch, const T *source, int pe)                                                          \
    SHMEM_TWO_(void, N##_atomic_fetch_nbi, T *fetch, const T *source, int pe)                                         \
    SHMEM_UPDATE_(T, N##_atomic_set, N##_atomic_swap)
#define SHMEM_UPDATE_(T, name, fetching)                                                                              \
    SHMEM_TWO_(void, name, T *dest, T value, int pe)                                                                  \
    SHMEM_TWO_(T, fetching, T *dest, T value, int pe)                                                                 \
    SHMEM_TWO_(void, fetching##_nbi, T *fetch, T *dest, T value, int pe)
#define SHMEM_ATOMICS_(T, N)                                                                                          \
    SHMEM_EXTENDED_ATOMICS_(T, N)                                                                                     \
    SHMEM_TWO_(T, N##_atomic_compare_swap, T *dest, T cond, T value, int pe)                                          \
    SHMEM_TWO_(void, N##_atomic_compare_swap_nbi, T *fetch, T *dest, T cond, T value, int pe)                         \
    SHMEM_TWO_(void, N##_atomic_inc, T *dest, int pe)                                                                 \
    SHMEM_TWO_(T, N##_atomic_fetch_inc, T *dest, int pe)                                                              \
    SHMEM_TWO_(void, N##_atomic_fetch_inc_nbi, T *fetch, T *dest, int pe)                                             \
    SHMEM_UPDATE_(T, N##_atomic_add, N##_atomic_fetch_add)                                                            \
    SHMEM_UPDATE_(T, N##_atomic_and, N##_atomic_fetch_and)                                                            \
    SHMEM_UPDATE_(T, N##_atomic_or, N##_atomic_fetch_or)                                                              \
    SHMEM_UPDATE_(T, N##_atomic_xor, N##_atomic_fetch_xor)
SHMEM_WORD_TYPES_(SHMEM_ATOMICS_)
SHMEM_FLOAT_TYPES_(SHMEM_EXTENDED_ATOMICS_)

/* Waits, tests and signals */
#define SHMEM_SET_(T, result, name, ...)                                                                              \
    SHMEM_ONE_(result, name, T *ivars, __VA_ARGS__, const int *status, int cmp, T cmp_value)                          \
    SHMEM_ONE_(result, name##_vector, T *ivars, __VA_ARGS__, const int *status, int cmp, T *cmp_values)
#define SHMEM_WAITS_(T, N)                                                                                            \
    SHMEM_ONE_(void, N##_wait, T *ivar, T cmp_value)                                                                  \
    SHMEM_ONE_(void, N##_wait_until, T *ivar, int cmp, T cmp_value)                                                   \
    SHMEM_SET_(T, void, N##_wait_until_all, size_t nelems)                                                            \
    SHMEM_SET_(T, size_t, N##_wait_until_any, size_t nelems)                                                          \
    SHMEM_SET_(T, size_t, N##_wait_until_some, size_t nelems, size_t *indices)                                        \
    SHMEM_ONE_(int, N##_test, T *ivar, int cmp, T cmp_value)                                                          \
    SHMEM_SET_(T, int, N##_test_all, size_t nelems)                                                                   \
    SHMEM_SET_(T, size_t, N##_test_any, size_t nelems)                                                                \
    SHMEM_SET_(T, size_t, N##_test_some, size_t nelems, size_t *indices)
SHMEM_WAIT_TYPES_(SHMEM_WAITS_)
SHMEM_ONE_(uint64_t, _signal_fetch, const uint64_t *sig_addr)
SHMEM_ONE_(uint64_t, _signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value)

/* Ordering and locks */
SHMEM_ONE_(void, _fence, void)
SHMEM_ONE_(void, _quiet, void)
SHMEM_ONE_(void, _ctx_fence, shmem_ctx_t ctx)
SHMEM_ONE_(void, _ctx_quiet, shmem_ctx_t ctx)
SHMEM_ONE_(void, _set_lock, long *lock)
SHMEM_ONE_(void, _clear_lock, long *lock)
SHMEM_ONE_(int, _test_lock, long *lock)

/* Collectives, over teams and over active sets */
#define SHMEM_OVER_TEAM_(T, name, ...) SHMEM_ONE_(int, name, shmem_team_t team, T *dest, const T *source, __VA_ARGS__)
#define SHMEM_OVER_SET_(T, name, ...)                                                                                 \
    SHMEM_ONE_(void, name, T *dest, const T *source, __VA_ARGS__, int PE_start, int logPE_stride, int PE_size,        \
               long *pSync)
#define SHMEM_MOVES_(OVER, T, before, after)                                                                          \
    OVER(T, before##_broadcast##after, size_t nelems, int PE_root)                                                    \
    OVER(T, before##_collect##after, size_t nelems)                                                                   \
    OVER(T, before##_fcollect##after, size_t nelems)                                                                  \
    OVER(T, before##_alltoall##after, size_t nelems)                                                                  \
    OVER(T, before##_alltoalls##after, ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define SHMEM_REDUCTION_(T, name)                                                                                     \
    SHMEM_OVER_TEAM_(T, name##_reduce, size_t nreduce)                                                                \
    SHMEM_ONE_(void, name##_to_all, T *dest, const T *source, int nreduce, int PE_start, int logPE_stride,            \
               int PE_size, T *pWrk, long *pSync)
#define SHMEM_ARITHMETIC_(T, N) SHMEM_REDUCTION_(T, N##_sum) SHMEM_REDUCTION_(T, N##_prod)
#define SHMEM_BITWISE_(T, N) SHMEM_REDUCTION_(T, N##_and) SHMEM_REDUCTION_(T, N##_or) SHMEM_REDUCTION_(T, N##_xor)
#define SHMEM_COLLECTIVES_(T, N)                                                                                      \
    SHMEM_MOVES_(SHMEM_OVER_TEAM_, T, N, ) SHMEM_ARITHMETIC_(T, N)                                                    \
    SHMEM_REDUCTION_(T, N##_max) SHMEM_REDUCTION_(T, N##_min)
SHMEM_ONE_(void, _barrier_all, void)
SHMEM_ONE_(void, _sync_all, void)
SHMEM_ONE_(int, _team_sync, shmem_team_t team)
SHMEM_ONE_(void, _barrier, int PE_start, int logPE_stride, int PE_size, long *pSync)
SHMEM_ONE_(void, _sync, int PE_start, int logPE_stride, int PE_size, long *pSync)
SHMEM_ALL_TYPES_(SHMEM_COLLECTIVES_)
SHMEM_INTEGER_TYPES_(SHMEM_BITWISE_)
SHMEM_MOVES_(SHMEM_OVER_TEAM_, void, , mem)
SHMEM_MOVES_(SHMEM_OVER_SET_, void, , 32)
SHMEM_MOVES_(SHMEM_OVER_SET_, void, , 64)
#ifndef __STDC_NO_COMPLEX__
__extension__ typedef float _Complex SHMEM_NAME_(shmem_complexf_);
__extension__ typedef double _Complex SHMEM_NAME_(shmem_complexd_);
SHMEM_ARITHMETIC_(shmem_complexf_, _complexf)
SHMEM_ARITHMETIC_(shmem_complexd_, _complexd)
#endif

/* Older names */
#define SHMEM_OLD_EXTENDED_ATOMICS_(T, N)                                                                             \
    SHMEM_ONE_(T, N##_fetch, const T *source, int pe)                                                                 \
    SHMEM_ONE_(void, N##_set, T *dest, T value, int pe)                                                               \
    SHMEM_ONE_(T, N##_swap, T *dest, T value, int pe)
#define SHMEM_OLD_ATOMICS_(T, N)                                                                                      \
    SHMEM_OLD_EXTENDED_ATOMICS_(T, N)                                                                                 \
    SHMEM_ONE_(T, N##_cswap, T *dest, T cond, T value, int pe)                                                        \
    SHMEM_ONE_(T, N##_finc, T *dest, int pe)                                                                          \
    SHMEM_ONE_(void, N##_inc, T *dest, int pe)                                                                        \
    SHMEM_ONE_(T, N##_fadd, T *dest, T value, int pe)                                                                 \
    SHMEM_ONE_(void, N##_add, T *dest, T value, int pe)
SHMEM_OLD_ATOMICS_(int, _int) SHMEM_OLD_ATOMICS_(long, _long) SHMEM_OLD_ATOMICS_(long long, _longlong)
SHMEM_FLOAT_TYPES_(SHMEM_OLD_EXTENDED_ATOMICS_)
SHMEM_ONE_(long, _swap, long *dest, long value, int pe)
SHMEM_ONE_(void, _wait, long *ivar, long cmp_value)
SHMEM_ONE_(void, _wait_until, long *ivar, int cmp, long cmp_value)
SHMEM_ONE_(void, _clear_cache_inv, void)
SHMEM_ONE_(void, _set_cache_inv, void)
SHMEM_ONE_(void, _clear_cache_line_inv, void *dest)
SHMEM_ONE_(void, _set_cache_line_inv, void *dest)
SHMEM_ONE_(void, _udcflush, void)
SHMEM_ONE_(void, _udcflush_line, void *dest)
void SHMEM_NAME_(start_pes)(int npes);
int SHMEM_NAME_(_my_pe)(void);
int SHMEM_NAME_(_num_pes)(void);
void *SHMEM_NAME_(shmalloc)(size_t size);
void *SHMEM_NAME_(shmemalign)(size_t alignment, size_t size);
void *SHMEM_NAME_(shrealloc)(void *ptr, size_t size);
void SHMEM_NAME_(shfree)(void *ptr);

#ifdef __cplusplus
}
#endif
