// STREAM's four loops, and random updates of a table, on every rank at once. The memory comes from malloc.
#include "bench.h"

enum loop { COPY, SCALE, ADD, TRIAD, LOOPS };
static const char *const NAMES[LOOPS] = {"copy", "scale", "add", "triad"};
static const int ARRAYS_MOVED[LOOPS] = {2, 2, 3, 3};

// A pass multiplies the values by 1.0164, so that a lost pass shows and MOST_PASSES do not overflow.
static const double SCALAR = 0.42;
enum { MOST_PASSES = 10000, UPDATES_A_STEP = 1 << 14 };

// Doubles between the arrays, which would otherwise share their cache sets.
enum { PADDING = 1096 };

static uint64_t *table, state;
static int table_bits;

__attribute__((noinline)) static void run(enum loop loop, double *restrict a, double *restrict b, double *restrict c,
                                          size_t count) {
    if (loop == COPY) for (size_t i = 0; i < count; i++) c[i] = a[i];
    if (loop == SCALE) for (size_t i = 0; i < count; i++) b[i] = SCALAR * c[i];
    if (loop == ADD) for (size_t i = 0; i < count; i++) c[i] = a[i] + b[i];
    if (loop == TRIAD) for (size_t i = 0; i < count; i++) a[i] = b[i] + SCALAR * c[i];
}

// The arrays start with a pattern of this period, so a short run of the same loops gives every right value.
enum { PERIOD = 61 };

static void stream(double *a, size_t count, double seconds) {
    double *b = a + count + PADDING, *c = b + count + PADDING, model[3][PERIOD], best[LOOPS];
    for (size_t i = 0; i < PERIOD; i++) model[0][i] = 1 + i;
    for (size_t i = 0; i < count; i++) a[i] = model[0][i % PERIOD], b[i] = c[i] = 0;
    double begun = now();
    int passes = 0;
    do {
        for (enum loop loop = 0; loop < LOOPS; loop++) {
            barrier();
            double start = now();
            run(loop, a, b, c, count);
            barrier();
            double spent = greatest(now() - start);
            if (passes == 0 || spent < best[loop]) best[loop] = spent;
            run(loop, model[0], model[1], model[2], PERIOD);
        }
    } while (++passes < MOST_PASSES && greatest(now() - begun) < seconds);

    double growth = 1;
    while (passes--) growth *= SCALAR * (2 + SCALAR);
    CHECK(model[0][0] > 0.999999 * growth && model[0][0] < 1.000001 * growth, "STREAM's loops gave %g, not %g",
          model[0][0], growth);
    for (size_t i = 0; i < count; i += PERIOD) {
        size_t bytes = (count - i < PERIOD ? count - i : PERIOD) * sizeof *a;
        CHECK(!memcmp(a + i, model[0], bytes) && !memcmp(b + i, model[1], bytes) && !memcmp(c + i, model[2], bytes),
              "STREAM's arrays are wrong near element %zu", i);
    }
    for (enum loop loop = 0; loop < LOOPS; loop++)
        figure(NAMES[loop], 0, (double)ARRAYS_MOVED[loop] * count * sizeof *a * ranks / best[loop] / 1e9);
}

static void update(long first, long end) {
    uint64_t random = state, *words = table;
    int shift = 64 - table_bits;
    for (long count = (end - first) * UPDATES_A_STEP; count > 0; count--) {
        random = next_random(random);
        words[random >> shift] ^= random;
    }
    state = random;
}

// The same updates a second time must undo the first.
static void random_access(double seconds) {
    size_t count = (size_t)1 << table_bits;
    for (size_t i = 0; i < count; i++) table[i] = i;
    double spent;
    state = rank;
    long steps = paced(update, seconds / 2, 1L << 40, &spent);
    state = rank;
    update(0, steps);
    for (size_t i = 0; i < count; i++) CHECK(table[i] == i, "word %zu of the table is wrong after random updates", i);
    figure("random_access", 0, (double)steps * UPDATES_A_STEP * ranks / spent / 1e6);
}

int main(int argc, char **argv) {
    start(argc, argv);
    size_t count = room / sizeof(double);
    void *block = allocate(3 * (count + PADDING) * sizeof(double));
    stream(block, count, budget / 2);
    table = block, table_bits = 63 - __builtin_clzl(2 * count);
    random_access(budget / 2);
    return finish();
}
