/* C11's generic forms of OpenSHMEM's routines, for shmem.h. */

/* Each list has the distinct types for which a routine exists. A typedef such as int32_t is one of them. */
#define SHMEM_WORDS_(F, p, name)                                                                                      \
    F(int, p##_int##name) F(long, p##_long##name) F(long long, p##_longlong##name) F(unsigned, p##_uint##name)        \
    F(unsigned long, p##_ulong##name) F(unsigned long long, p##_ulonglong##name)
#define SHMEM_FLOATS_(F, p, name) F(float, p##_float##name) F(double, p##_double##name)
#define SHMEM_EXTENDED_(F, p, name) SHMEM_WORDS_(F, p, name) SHMEM_FLOATS_(F, p, name)
#define SHMEM_WAITABLE_(F, p, name)                                                                                   \
    SHMEM_WORDS_(F, p, name) F(short, p##_short##name) F(unsigned short, p##_ushort##name)
#define SHMEM_INTEGERS_(F, p, name)                                                                                   \
    SHMEM_WAITABLE_(F, p, name) F(char, p##_char##name) F(signed char, p##_schar##name)                               \
    F(unsigned char, p##_uchar##name)
#define SHMEM_ORDERED_(F, p, name)                                                                                    \
    SHMEM_INTEGERS_(F, p, name) SHMEM_FLOATS_(F, p, name) F(long double, p##_longdouble##name)
#ifdef __STDC_NO_COMPLEX__
#define SHMEM_NUMBERS_ SHMEM_ORDERED_
#else
#define SHMEM_NUMBERS_(F, p, name)                                                                                    \
    SHMEM_ORDERED_(F, p, name) F(float _Complex, p##_complexf##name) F(double _Complex, p##_complexd##name)
#endif

/* A type that has no routine selects this, which takes no arguments, so the compiler names it. */
void shmem_has_no_routine_for_this_type(void);

#define SHMEM_CASE_(T, routine) T *: routine, const T *: routine, volatile T *: routine,
#define SHMEM_SELECT_(pointer, TYPES, p, name)                                                                        \
    _Generic((pointer), TYPES(SHMEM_CASE_, p, name) default: shmem_has_no_routine_for_this_type)
#define SHMEM_FIRST_(first, ...) first
#define SHMEM_SECOND_(first, second, ...) second

/* Selects by the first argument; by the second; or by the first that is not a context. */
#define SHMEM_BY_FIRST_(TYPES, name, ...)                                                                             \
    SHMEM_SELECT_(SHMEM_FIRST_(__VA_ARGS__, 0), TYPES, shmem, name)(__VA_ARGS__)
#define SHMEM_BY_SECOND_(TYPES, name, ...)                                                                            \
    SHMEM_SELECT_(SHMEM_SECOND_(__VA_ARGS__, 0), TYPES, shmem, name)(__VA_ARGS__)
#define SHMEM_BY_EITHER_(TYPES, name, ...)                                                                            \
    _Generic((SHMEM_FIRST_(__VA_ARGS__, 0)), TYPES(SHMEM_CASE_, shmem, name) shmem_ctx_t:                             \
             SHMEM_SELECT_(SHMEM_SECOND_(__VA_ARGS__, 0), TYPES, shmem_ctx, name))(__VA_ARGS__)

#define shmem_put(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _put, __VA_ARGS__)
#define shmem_put_nbi(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _put_nbi, __VA_ARGS__)
#define shmem_put_signal(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _put_signal_nbi, __VA_ARGS__)
#define shmem_iput(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _iput, __VA_ARGS__)
#define shmem_p(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _p, __VA_ARGS__)
#define shmem_get(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _get, __VA_ARGS__)
#define shmem_get_nbi(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _get_nbi, __VA_ARGS__)
#define shmem_iget(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _iget, __VA_ARGS__)
#define shmem_g(...) SHMEM_BY_EITHER_(SHMEM_ORDERED_, _g, __VA_ARGS__)

#define shmem_atomic_fetch(...) SHMEM_BY_EITHER_(SHMEM_EXTENDED_, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) SHMEM_BY_EITHER_(SHMEM_EXTENDED_, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) SHMEM_BY_EITHER_(SHMEM_EXTENDED_, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) SHMEM_BY_EITHER_(SHMEM_EXTENDED_, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) SHMEM_BY_EITHER_(SHMEM_EXTENDED_, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_add(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) SHMEM_BY_EITHER_(SHMEM_WORDS_, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _test, __VA_ARGS__)
#define shmem_test_all(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _test_all, __VA_ARGS__)
#define shmem_test_any(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _test_any, __VA_ARGS__)
#define shmem_test_some(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) SHMEM_BY_FIRST_(SHMEM_WAITABLE_, _test_some_vector, __VA_ARGS__)

#define shmem_broadcast(...) SHMEM_BY_SECOND_(SHMEM_ORDERED_, _broadcast, __VA_ARGS__)
#define shmem_collect(...) SHMEM_BY_SECOND_(SHMEM_ORDERED_, _collect, __VA_ARGS__)
#define shmem_fcollect(...) SHMEM_BY_SECOND_(SHMEM_ORDERED_, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) SHMEM_BY_SECOND_(SHMEM_ORDERED_, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) SHMEM_BY_SECOND_(SHMEM_ORDERED_, _alltoalls, __VA_ARGS__)
#define shmem_max_reduce(...) SHMEM_BY_SECOND_(SHMEM_ORDERED_, _max_reduce, __VA_ARGS__)
#define shmem_min_reduce(...) SHMEM_BY_SECOND_(SHMEM_ORDERED_, _min_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) SHMEM_BY_SECOND_(SHMEM_NUMBERS_, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) SHMEM_BY_SECOND_(SHMEM_NUMBERS_, _prod_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) SHMEM_BY_SECOND_(SHMEM_INTEGERS_, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) SHMEM_BY_SECOND_(SHMEM_INTEGERS_, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) SHMEM_BY_SECOND_(SHMEM_INTEGERS_, _xor_reduce, __VA_ARGS__)
#define shmem_sync(...)                                                                                               \
    _Generic((SHMEM_FIRST_(__VA_ARGS__, 0)), shmem_team_t: shmem_team_sync, default: shmem_sync)(__VA_ARGS__)

/* Older names */
#define shmem_fetch(...) SHMEM_BY_FIRST_(SHMEM_EXTENDED_, _atomic_fetch, __VA_ARGS__)
#define shmem_set(...) SHMEM_BY_FIRST_(SHMEM_EXTENDED_, _atomic_set, __VA_ARGS__)
#define shmem_swap(...) SHMEM_BY_FIRST_(SHMEM_EXTENDED_, _atomic_swap, __VA_ARGS__)
#define shmem_cswap(...) SHMEM_BY_FIRST_(SHMEM_WORDS_, _atomic_compare_swap, __VA_ARGS__)
#define shmem_finc(...) SHMEM_BY_FIRST_(SHMEM_WORDS_, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_inc(...) SHMEM_BY_FIRST_(SHMEM_WORDS_, _atomic_inc, __VA_ARGS__)
#define shmem_fadd(...) SHMEM_BY_FIRST_(SHMEM_WORDS_, _atomic_fetch_add, __VA_ARGS__)
#define shmem_add(...) SHMEM_BY_FIRST_(SHMEM_WORDS_, _atomic_add, __VA_ARGS__)
