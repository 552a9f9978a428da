// Selfish detours and fixed time quanta, on every rank's core at once.
#include "bench.h"
#include <sched.h>
#include <x86intrin.h>

enum { MOST_DETOURS = 1 << 15, MOST_QUANTA = 1 << 11, STEPS_A_UNIT = 128 };

// A gap between two readings of the clock is a detour if it is this long, and this many times the shortest gap.
static const double LEAST_DETOUR = 1e-6, LEAST_RATIO = 9;
static const double QUANTUM = 1e-3;

// Times are in ticks of the time-stamp counter.
static struct {
    double tick;
    uint64_t length, threshold;
    int cpu, detours, quanta;
    uint32_t work[MOST_QUANTA];
    struct {
        uint64_t start, length;
    } detour[MOST_DETOURS];
} trace;

// Measures the counter against the clock, and returns the shortest gap between two readings.
static uint64_t calibrate(void) {
    uint64_t shortest = UINT64_MAX;
    do {
        // A detour between a reading of the clock and one of the counter would spoil the rate.
        uint64_t before = __rdtsc();
        double start = now(), end;
        uint64_t first = __rdtsc(), last;
        do {
            last = __rdtsc();
            for (int count = 0; count < 1000; count++) {
                uint64_t next = __rdtsc();
                if (next > last && next - last < shortest) shortest = next - last;
                last = next;
            }
        } while ((end = now()) - start < 0.01);
        uint64_t after = __rdtsc();
        if ((first - before + after - last) * 200 < last - first) trace.tick = (end - start) / (last - first);
    } while (trace.tick == 0);
    return shortest;
}

// It ends early if the trace fills.
static void selfish(double seconds, uint64_t shortest) {
    uint64_t length = seconds / trace.tick, threshold = LEAST_DETOUR / trace.tick;
    if (threshold < LEAST_RATIO * shortest) threshold = LEAST_RATIO * shortest;
    int count = 0;
    barrier();
    double start = now();
    uint64_t first = __rdtsc(), last = first;
    while (last - first < length && count < MOST_DETOURS) {
        uint64_t next = __rdtsc();
        if ((int64_t)(next - last) >= (int64_t)threshold) {
            trace.detour[count].start = last - first;
            trace.detour[count++].length = next - last - shortest;
        }
        last = next;
    }
    double by_clock = now() - start, by_counter = (last - first) * trace.tick;
    CHECK(by_counter < 1.02 * by_clock + 1e-4, "the counter shows %g s where the clock shows %g", by_counter, by_clock);
    trace.length = last - first, trace.threshold = threshold, trace.detours = count;
}

// The generator's state after `steps` steps from 0, by repeated squaring.
static uint64_t state_after(uint64_t steps) {
    uint64_t state = 0;
    for (uint64_t multiplier = MULTIPLIER, increment = INCREMENT; steps; steps >>= 1) {
        if (steps & 1) state = state * multiplier + increment;
        increment *= multiplier + 1, multiplier *= multiplier;
    }
    return state;
}

// The quanta lie on a fixed grid, so one that a detour covers has no work.
static void fixed_quanta(double seconds) {
    int quanta = seconds / QUANTUM;
    trace.quanta = quanta < 10 ? 10 : quanta > MOST_QUANTA ? MOST_QUANTA : quanta;
    uint64_t quantum = QUANTUM / trace.tick, state = 0, units = 0;
    barrier();
    uint64_t end = __rdtsc();
    for (int index = 0; index < trace.quanta; index++) {
        uint32_t work = 0;
        for (end += quantum; __rdtsc() < end; work++)
            for (int step = 0; step < STEPS_A_UNIT; step++) {
                state = next_random(state);
                // The compiler may not merge steps.
                __asm__ volatile("" : "+r"(state));
            }
        trace.work[index] = work, units += work;
    }
    CHECK(state == state_after(units * STEPS_A_UNIT), "the work that was counted is not the work that was done");
}

static void print_trace(void) {
    double nanoseconds = trace.tick * 1e9;
    printf(RECORD "core %d %.0f %.0f\n", trace.cpu, trace.length * nanoseconds, trace.threshold * nanoseconds);
    for (int index = 0; index < trace.detours; index++)
        printf(RECORD "detour %.0f %.0f\n", trace.detour[index].start * nanoseconds,
               trace.detour[index].length * nanoseconds);
    for (int index = 0; index < trace.quanta; index++) printf(RECORD "quantum %u\n", trace.work[index]);
}

int main(int argc, char **argv) {
    start(argc, argv);
    // No page of the trace may be touched first while it is being made.
    for (size_t at = 0; at < sizeof trace; at += PAGE) ((volatile char *)&trace)[at] = 0;
    selfish(0.75 * budget, calibrate());
    fixed_quanta(0.25 * budget);
    trace.cpu = sched_getcpu();
    barrier();
    if (rank == 0) print_trace();
#ifdef WITH_MPI
    if (rank != 0) MPI_Send(&trace, (char *)&trace.detour[trace.detours] - (char *)&trace, MPI_BYTE, 0, 0, WORLD);
    for (int other = 1; rank == 0 && other < ranks; other++) {
        MPI_Recv(&trace, sizeof trace, MPI_BYTE, other, 0, WORLD, MPI_STATUS_IGNORE);
        print_trace();
    }
#endif
    return finish();
}
