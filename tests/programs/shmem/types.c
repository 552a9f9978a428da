/* Every typed family, for each of its types, through the profiling names. The generic forms must choose the same. */
#include "common.h"
#include <complex.h>
#include <pshmem.h>

/* Whether a type has a sign shows in how -1 compares, and its width in the elements beyond. */
#define TRANSFERS(T, N)                                                                                               \
    {                                                                                                                 \
        static T far[8], all[64];                                                                                     \
        static uint64_t flag;                                                                                         \
        T near[8] = {(T)(me + 1), 2, 3};                                                                              \
        pshmem##N##_p(far, (T)-1, right);                                                                             \
        shmem_p(SHMEM_CTX_DEFAULT, far + 1, (T)5, right);                                                             \
        pshmem_ctx##N##_iput(SHMEM_CTX_DEFAULT, far + 2, near, 2, 1, 2, right);                                       \
        shmem_put_signal(far + 5, near + 1, 2, &flag, 9, SHMEM_SIGNAL_SET, right);                                    \
        shmem_barrier_all();                                                                                          \
        CHECK(shmem_signal_fetch(&flag) == 9 && pshmem##N##_g(far, left) == (T)-1);                                   \
        CHECK(shmem_g(SHMEM_CTX_DEFAULT, far + 1, left) == 5);                                                        \
        shmem_get_nbi(near, far + 2, 6, right);                                                                       \
        shmem_quiet();                                                                                                \
        CHECK(near[0] == (T)(me + 1) && near[1] == 0 && near[2] == 2 && near[4] == 3 && near[5] == 0);                \
        shmem_barrier_all();                                                                                          \
        far[0] = me ? 2 : (T)-1, far[1] = (T)(me + 1);                                                                \
        T high = (T)-1 > 2 ? (T)-1 : 2, low = (T)-1 > 2 ? 2 : (T)-1;                                                  \
        CHECK(shmem_fcollect(WORLD, all, far, 2) == 0 && all[2 * size - 1] == (T)size && all[2 * size] == 0);         \
        CHECK(pshmem##N##_max_reduce(WORLD, all, far, 2) == 0 && all[0] == high && all[1] == (T)size);                \
        CHECK(shmem_min_reduce(WORLD, all, far, 2) == 0 && all[0] == low && all[1] == 1);                             \
        CHECK(shmem_sum_reduce(WORLD, all, far, 2) == 0 && all[0] == (T)(2 * size - 3));                              \
        pshmem##N##_prod_to_all(all, far, 1, 0, 0, size, all + 8, pSync);                                             \
        CHECK(all[0] == (T)(-(1 << (size - 1))));                                                                     \
    }

#define BITWISE(T, N)                                                                                                 \
    {                                                                                                                 \
        static T mine, all;                                                                                           \
        mine = (T)(1 | 2 << me);                                                                                      \
        CHECK(shmem_and_reduce(WORLD, &all, &mine, 1) == 0 && all == 1);                                              \
        CHECK(pshmem##N##_or_reduce(WORLD, &all, &mine, 1) == 0 && all == (T)((2 << size) - 1));                      \
        CHECK(shmem_xor_reduce(WORLD, &all, &mine, 1) == 0 && all == (T)((2 << size) - 2 + size % 2));                \
    }

#define SWAPS(T, N)                                                                                                   \
    {                                                                                                                 \
        static T word[2];                                                                                             \
        T former[2] = {1, 1};                                                                                         \
        pshmem##N##_atomic_set(word, (T)-3, right);                                                                   \
        shmem_quiet();                                                                                                \
        CHECK(shmem_atomic_swap(word, (T)4, right) == (T)-3 && pshmem##N##_atomic_fetch(word, right) == 4);           \
        shmem_atomic_fetch_nbi(SHMEM_CTX_DEFAULT, former, word, right);                                               \
        shmem_quiet();                                                                                                \
        CHECK(former[0] == 4 && former[1] == 1 && shmem_atomic_fetch(word + 1, right) == 0);                          \
    }

#define ATOMICS(T, N)                                                                                                 \
    {                                                                                                                 \
        static T word[2];                                                                                             \
        T former;                                                                                                     \
        CHECK(pshmem##N##_atomic_fetch_add(word, (T)-1, right) == 0 && shmem_atomic_fetch_inc(word, right) == (T)-1); \
        CHECK(shmem_atomic_compare_swap(word, 1, 9, right) == 0 && shmem_atomic_compare_swap(word, 0, 6, right) == 0);\
        CHECK(shmem_atomic_fetch_and(word, 3, right) == 6 && shmem_atomic_fetch_or(word, 6, right) == 2);             \
        shmem_atomic_xor(SHMEM_CTX_DEFAULT, word, 3, right);                                                          \
        shmem_fence();                                                                                                \
        pshmem##N##_atomic_compare_swap_nbi(&former, word, 5, 8, right);                                              \
        shmem_barrier_all();                                                                                          \
        CHECK(former == 5 && word[0] == 8 && word[1] == 0);                                                           \
    }

#define WAITS(T, N)                                                                                                   \
    {                                                                                                                 \
        static T set[3] = {(T)-1, 1, 2};                                                                              \
        T wanted[3] = {(T)-1, 7, 2};                                                                                  \
        int first_out[3] = {1, 0, 0}, all_out[3] = {1, 1, 1}, seen = 0;                                               \
        size_t found[3];                                                                                              \
        CHECK(pshmem##N##_test(set, SHMEM_CMP_LT, 1) == ((T)-1 < 1));                                                 \
        for (int cmp = 0; cmp < 6; cmp++)                                                                             \
            for (int value = 0; value < 3; value++)                                                                   \
                CHECK(shmem_test(set + 1, comparisons[cmp], (T)value) == (truths[cmp][value] == 'y'));                \
        CHECK(shmem_test_some_vector(set, 3, found, NULL, SHMEM_CMP_EQ, wanted) == 2 && found[0] + found[1] == 2);    \
        CHECK(shmem_wait_until_any_vector(set, 3, first_out, SHMEM_CMP_EQ, wanted) == 2);                             \
        CHECK(shmem_wait_until_any(set, 3, all_out, SHMEM_CMP_EQ, 9) == SIZE_MAX);                                    \
        CHECK(!shmem_test_all(set, 3, first_out, SHMEM_CMP_EQ, 1) && shmem_test_all(set, 3, NULL, SHMEM_CMP_NE, 0));  \
        for (int i = 0; i < 64; i++) seen |= 1 << shmem_test_any(set, 3, NULL, SHMEM_CMP_NE, 0);                      \
        CHECK(seen == 7);                                                                                             \
        shmem_barrier_all();                                                                                          \
        shmem_p(set + 1, (T)7, right);                                                                                \
        pshmem##N##_wait_until_all_vector(set, 3, NULL, SHMEM_CMP_EQ, wanted);                                        \
        CHECK(set[1] == 7);                                                                                           \
    }

#define COMPLEX(T)                                                                                                    \
    {                                                                                                                 \
        static T mine = 1 + I, all;                                                                                   \
        T product = 1;                                                                                                \
        for (int i = 0; i < size; i++) product *= mine;                                                               \
        CHECK(shmem_sum_reduce(WORLD, &all, &mine, 1) == 0 && all == size * mine);                                    \
        CHECK(shmem_prod_reduce(WORLD, &all, &mine, 1) == 0 && all == product);                                       \
    }

static const int comparisons[] = {SHMEM_CMP_EQ, SHMEM_CMP_NE, SHMEM_CMP_GT, SHMEM_CMP_GE, SHMEM_CMP_LT, SHMEM_CMP_LE};
static const char *truths[] = {"nyn", "yny", "ynn", "yyn", "nny", "nyy"};
static long pSync[SHMEM_SYNC_SIZE];
static int syncs_seen;

/* A profiler replaces a routine, and sees none of the library's own uses. */
void shmem_sync_all(void) {
    syncs_seen++;
    pshmem_sync_all();
}

static void long_doubles(void) {
    static long double many[1000];
    for (int i = 0; i < 1000; i++) many[i] = me ? 0x1p-60L : i % 2;
    shmem_sum_reduce(WORLD, many, many, 1000);
    for (int i = 0; i < 1000; i++) CHECK(many[i] == i % 2 + (size - 1) * 0x1p-60L);
}

/* Running out of teams is an error that every PE gets, and finalising frees them all. */
static void exhaust_teams(void) {
    shmem_team_t team;
    int made = 0;
    while (shmem_team_split_strided(WORLD, 0, 1, 1, NULL, 0, &team) == 0) made++;
    CHECK(made == 125 && team == SHMEM_TEAM_INVALID);
}

int main(void) {
    shmem_init();
    find_neighbours();
    CHECK(size >= 2 && size <= 5);
    SHMEM_ALL_TYPES_(TRANSFERS)
    SHMEM_INTEGER_TYPES_(BITWISE)
    SHMEM_WORD_TYPES_(SWAPS)
    SHMEM_FLOAT_TYPES_(SWAPS)
    SHMEM_WORD_TYPES_(ATOMICS)
    SHMEM_WAIT_TYPES_(WAITS)
    COMPLEX(float complex)
    COMPLEX(double complex)
    long_doubles();

    char name[SHMEM_MAX_NAME_LEN];
    int major, minor;
    shmem_info_get_name(name), shmem_info_get_version(&major, &minor);
    CHECK(!strcmp(name, SHMEM_VENDOR_STRING) && major == SHMEM_MAJOR_VERSION && minor == SHMEM_MINOR_VERSION);
    exhaust_teams();
    shmem_finalize();
    shmem_init(), shmem_init();
    exhaust_teams();
    shmem_finalize();
    shmem_sync_all();
    shmem_finalize();
    CHECK(syncs_seen == 1);
    puts("ok");
}
