/* OpenSHMEM's promises, for any number of PEs in any placement. The argument is how many PEs share memory on a full
 * node. SHMEM_TEST_ROUNDS lengthens the parts that look for races. */
#include "common.h"

enum { LARGE = 40000, THREADS = 2 };
static int rounds = 8;
static long in_data = 7, in_bss[LARGE];
static const long constants[] = {3, 5};

static long pattern(int pe, long index) { return pe * 1000003L + index; }

static void fill(long *array, long count) {
    for (long i = 0; i < count; i++) array[i] = pattern(me, i);
}

/* Lengths on both sides of each change of protocol, into the heap and into a global variable. */
static void puts_and_gets(long *target) {
    static const long counts[] = {1, 9, 2048, 2049, LARGE - 1};
    long *mine = malloc(sizeof in_bss);
    for (int c = 0; c < 5; c++) {
        long count = counts[c];
        target[count] = -1;
        fill(mine, count + 1);
        shmem_barrier_all();
        shmem_put(target, mine, count, right);
        memset(mine, 0, sizeof in_bss);
        shmem_barrier_all();
        shmem_get(mine, target, count, right);
        for (long i = 0; i < count; i++) CHECK(target[i] == pattern(left, i) && mine[i] == pattern(me, i));
        CHECK(target[count] == -1 && mine[count] == 0);
        shmem_barrier_all();
    }
    free(mine);
}

static void strides(long *heap) {
    long mine[9] = {0};
    fill(heap, 1000);
    shmem_barrier_all();
    static const int steps[] = {3, 100, -2};
    for (int s = 0; s < 3; s++) {
        shmem_iget(mine, heap + 500, 2, steps[s], 5, right);
        for (int i = 0; i < 9; i++) CHECK(mine[i] == (i % 2 ? 0 : pattern(right, 500 + i / 2 * steps[s])));
    }
    CHECK(shmem_g(&in_data, right) == 7 && shmem_g(&constants[1], right) == 5);
    shmem_barrier_all();
    fill(mine, 9);
    shmem_iput(heap, mine, 3, 2, 4, right);
    shmem_barrier_all();
    for (int i = 0; i < 12; i++) CHECK(heap[i] == (i % 3 ? pattern(me, i) : pattern(left, i / 3 * 2)));
    shmem_barrier_all();
}

/* Neither a signal nor a put after a fence overtakes the data before it, and a flag can be reset once it is seen. */
static void ordering(long *heap) {
    static uint64_t arrived;
    static long flag, taken;
    for (long round = 1; round <= rounds; round++) {
        long count = round % 4 ? 20 : LARGE;
        for (long i = 0; i < count; i++) in_bss[i] = round;
        if (round % 2) {
            shmem_put_signal_nbi(heap, in_bss, count, &arrived, 2, SHMEM_SIGNAL_ADD, right);
            CHECK(shmem_signal_wait_until(&arrived, SHMEM_CMP_GT, round) == (uint64_t)round + 1);
        } else {
            shmem_put_nbi(heap, in_bss, count, right);
            shmem_fence();
            shmem_p(&flag, 1L, right);
            shmem_wait_until(&flag, SHMEM_CMP_EQ, 1L);
            flag = 0;
        }
        for (long i = count; i-- > 0;) CHECK(heap[i] == round);
        shmem_quiet();
        shmem_atomic_set(&taken, round, left);
        shmem_wait_until(&taken, SHMEM_CMP_EQ, round);
    }
    shmem_barrier_all();
    CHECK(flag == 0);
}

/* PEs near and far add to one word, each with more under way than the library admits at once on the last PE. */
static void atomics_and_locks(void) {
    static long counter, flood, tickets, all_tickets, lock, guarded;
    for (int i = 0; i < rounds; i++) tickets += shmem_atomic_fetch_inc(&counter, 0);
    for (int i = 0; i < (me == size - 1 ? 600 : 20); i++) shmem_atomic_add(&flood, 1L, 0);
    for (int i = 0; i < rounds / 2; i++) {
        if (i % 2 || shmem_test_lock(&lock)) shmem_set_lock(&lock);
        shmem_p(&guarded, shmem_g(&guarded, size - 1) + 1, size - 1);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    shmem_sum_reduce(WORLD, &all_tickets, &tickets, 1);
    long total = (long)rounds * size;
    CHECK(all_tickets == total * (total - 1) / 2 && shmem_atomic_fetch(&flood, 0) == 580 + 20 * size);
    CHECK(shmem_g(&guarded, size - 1) == rounds / 2 * size && lock == 0);
}

static void *count_in_own_context(void *counter) {
    shmem_ctx_t context;
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context) == 0);
    for (int i = 0; i < rounds; i++) {
        shmem_atomic_inc(context, (long *)counter, right);
        shmem_atomic_fetch_add((long *)counter, 2L, left);
    }
    shmem_ctx_destroy(context);
    return NULL;
}

static void threads(void) {
    static long counter;
    pthread_t ids[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&ids[i], NULL, count_in_own_context, &counter) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(ids[i], NULL) == 0);
    shmem_barrier_all();
    CHECK(counter == 3L * THREADS * rounds);
}

/* Each collective, with data that fits the team's own exchange and data that does not. */
static void collectives(shmem_team_t team, long *from, long *to) {
    int rank = shmem_team_my_pe(team), members = shmem_team_n_pes(team), root = members / 2;
    long most = LARGE / members / 3;
#define PE(rank) shmem_team_translate_pe(team, rank, WORLD)
    for (long count = 2; count <= most; count += most - 2) {
        fill(from, LARGE);
        CHECK(shmem_broadcast(team, to, from, count, root) == 0);
        for (long i = 0; i < count; i++) CHECK(to[i] == pattern(PE(root), i));
        CHECK(shmem_fcollect(team, to, from, count) == 0);
        for (long i = 0; i < count * members; i++) CHECK(to[i] == pattern(PE(i / count), i % count));
        CHECK(shmem_collect(team, to, from, rank % 3 * count) == 0);
        for (long r = 0, at = 0; r < members; r++)
            for (long i = 0; i < r % 3 * count; i++) CHECK(to[at++] == pattern(PE(r), i));
        CHECK(shmem_alltoalls(team, to, from, 2, 3, count) == 0);
        for (long i = 0; i < count * members; i++)
            CHECK(to[2 * i] == pattern(PE(i / count), 3 * (rank * count + i % count)));
        long length = count == 2 ? count : LARGE, sum = 0;
        for (int r = 0; r < members; r++) sum += pattern(PE(r), 0);
        CHECK(shmem_sum_reduce(team, from, from, length) == 0);
        for (long i = 0; i < length; i++) CHECK(from[i] == sum + i * members);
    }
}

/* The even PEs, over one pSync that must end as it began. */
static void active_set(long *from, long *to) {
    static long sync[SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    int members = (size + 1) / 2, last = 2 * (members - 1);
    fill(from, 3 * size), to[0] = -1;
    if (me % 2 == 0) {
        shmem_broadcast64(to, from, 3, members - 1, 0, 1, members, sync);
        CHECK(to[0] == (me == last ? -1 : pattern(last, 0)));
        shmem_long_max_to_all(to, from, 3, 0, 1, members, work, sync);
        CHECK(to[2] == pattern(last, 2));
        shmem_collect64(to, from, 1 + (me == 0), 0, 1, members, sync);
        CHECK(to[1] == pattern(0, 1) && (members == 1 || to[members] == pattern(last, 0)));
        shmem_alltoall64(to, from, 1, 0, 1, members, sync);
        CHECK(to[members - 1] == pattern(last, me / 2));
        shmem_barrier(0, 1, members, sync);
        shmem_sync(0, 1, members, sync);
    }
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++) CHECK(sync[i] == SHMEM_SYNC_VALUE);
    shmem_barrier_all();
}

static void teams(int sharing, long *from, long *to) {
    int first = me / sharing * sharing, seen = size - first < sharing ? size - first : sharing;
    CHECK(shmem_team_n_pes(SHMEM_TEAM_SHARED) == seen && shmem_team_my_pe(SHMEM_TEAM_SHARED) == me - first);
    for (int pe = 0; pe < size; pe++) {
        long *theirs = shmem_ptr(&in_data, pe);
        CHECK(pe / sharing == me / sharing ? theirs && *theirs == 7 : !theirs);
    }
    collectives(SHMEM_TEAM_SHARED, from, to);

    shmem_team_t backwards, row, column, found;
    shmem_team_config_t config = {.num_contexts = 1}, read = {0};
    CHECK(shmem_team_split_strided(WORLD, 1, 1, size, NULL, 0, &row) != 0 && row == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_split_strided(WORLD, size - 1, -1, size, &config, SHMEM_TEAM_NUM_CONTEXTS, &backwards) == 0);
    CHECK(shmem_team_get_config(backwards, SHMEM_TEAM_NUM_CONTEXTS, &read) == 0 && read.num_contexts == 1);
    CHECK(shmem_team_split_2d(backwards, 2, NULL, 0, &row, NULL, 0, &column) == 0);
    CHECK(shmem_team_my_pe(row) == (size - 1 - me) % 2 && shmem_team_my_pe(column) == (size - 1 - me) / 2);
    collectives(column, from, to);

    static int mirror = -1;
    shmem_ctx_t context;
    CHECK(shmem_team_create_ctx(backwards, 0, &context) == 0);
    CHECK(shmem_ctx_get_team(context, &found) == 0 && found == backwards);
    shmem_p(context, &mirror, me, me);
    shmem_ctx_quiet(context);
    shmem_sync(backwards);
    CHECK(mirror == size - 1 - me);
    shmem_team_destroy(column), shmem_team_destroy(row), shmem_team_destroy(backwards);

    /* It gets a slot that has been used. */
    CHECK(shmem_team_split_strided(WORLD, size - 1, 1, 1, NULL, 0, &row) == 0);
    CHECK((row != SHMEM_TEAM_INVALID) == (me == size - 1));
    CHECK(shmem_team_split_strided(WORLD, 0, 1, size, NULL, 0, &column) == 0);
    fill(from, 1);
    CHECK(shmem_max_reduce(column, to, from, 1) == 0 && to[0] == pattern(size - 1, 0));
}

static void heap(void) {
    CHECK(!shmem_malloc(0) && !shmem_malloc((size_t)1 << 50) && !shmem_calloc(SIZE_MAX / 2, 4));
    long *block = shmem_align(4 * MIB, 80);
    CHECK(block && (uintptr_t)block % (4 * MIB) == 0);
    fill(block, 10);
    CHECK((block = shmem_realloc(block, 5 * MIB)) && block[9] == pattern(me, 9));
    shmem_p(&block[5 * MIB / 8 - 1], 1L + me, right);
    shmem_barrier_all();
    CHECK(block[5 * MIB / 8 - 1] == 1 + left && shmem_addr_accessible(block, right));
    CHECK(!shmem_addr_accessible(&block, right) && !shmem_pe_accessible(size) && !shmem_ptr(&block, me));
    /* Copies of a length that goes in pieces, with and without overlap. */
    long count = 100003;
    fill(block, count + 1);
    shmem_put(block + 1, block, count, me);
    shmem_get(block + 2 * count, block + 1, count, me);
    for (long i = 0; i < count; i++) CHECK(block[2 * count + i] == pattern(me, i));
    shmem_free(block);
    CHECK((block = shmem_calloc(5, MIB)) && shmem_g(&block[9], left) == 0 && block[5 * MIB / 8 - 1] == 0);
    shmem_free(block);
}

int main(int argc, char **argv) {
    int provided;
    CHECK(argc == 2 && shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0 && provided == SHMEM_THREAD_MULTIPLE);
    find_neighbours();
    if (getenv("SHMEM_TEST_ROUNDS")) rounds = atoi(getenv("SHMEM_TEST_ROUNDS"));
    long *block = shmem_malloc(sizeof in_bss);
    puts_and_gets(block), puts_and_gets(in_bss);
    strides(block);
    ordering(block);
    atomics_and_locks();
    threads();
    collectives(WORLD, in_bss, block);
    active_set(block, in_bss);
    teams(atoi(argv[1]), block, in_bss);
    heap();
    shmem_finalize();
    puts("ok");
}
