// What the measurements of TCP, Portals and files share, so that they move and time the same things.
#pragma once

#include "../../tests/programs/check.h"

#include <stdint.h>
#include <time.h>

// Each measurement is made twice, and the first only warms up.
enum { BLOCK = 1 << 20, BLOCKS = 128, ROUND_TRIPS = 2000, PASSES = 2 };

static uint64_t block[BLOCK / sizeof(uint64_t)] __attribute__((aligned(4096)));

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline uint64_t word(size_t index) { return (index + 1) * 0x9e3779b97f4a7c15; }

static inline void fill_block(void) {
    for (size_t index = 0; index < sizeof block / sizeof *block; index++) block[index] = word(index);
}

// Checks that the block has arrived, and clears it for the next.
static inline void check_block(void) {
    for (size_t index = 0; index < sizeof block / sizeof *block; index++) {
        CHECK(block[index] == word(index));
        block[index] = 0;
    }
}

// The seconds that the last pass of `work` takes.
static inline double timed(void (*work)(void)) {
    double start = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        start = now();
        work();
    }
    return now() - start;
}

// In microseconds.
static inline double round_trip(void (*work)(void)) { return timed(work) / ROUND_TRIPS * 1e6; }

// In megabytes a second.
static inline double rate(void (*work)(void)) { return (double)BLOCK * BLOCKS / timed(work) / 1e6; }
