// The vDSO: clocks without a trap. QK's own clock does the same arithmetic, so the two always agree.
#include <stddef.h>
#include <stdint.h>

// The start of qk_abi::layout::NodePage.
struct clock {
    uint64_t tsc_origin, tsc_scale, unix_origin;
};
#define CLOCK ((const volatile struct clock *)NODE_PAGE)

// Both struct timespec and struct timeval.
struct time {
    int64_t seconds, fraction;
};

struct zone {
    int minutes_west, daylight_saving;
};

enum { REALTIME = 0, MONOTONIC = 1, MONOTONIC_RAW = 4, REALTIME_COARSE = 5, MONOTONIC_COARSE = 6, BOOTTIME = 7 };
enum { SYS_CLOCK_GETTIME = 228, SECOND = 1000000000, MICROSECOND = 1000 };

static uint64_t monotonic(void) {
    uint32_t low, high;
    __asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
    uint64_t ticks = ((uint64_t)high << 32 | low) - CLOCK->tsc_origin;
    return (unsigned __int128)ticks * CLOCK->tsc_scale >> 32;
}

static uint64_t realtime(void) { return CLOCK->unix_origin + monotonic(); }

int __vdso_clock_gettime(int clock, struct time *time) {
    uint64_t now;
    if (clock == REALTIME || clock == REALTIME_COARSE) {
        now = realtime();
    } else if (clock == MONOTONIC || clock == MONOTONIC_RAW || clock == MONOTONIC_COARSE || clock == BOOTTIME) {
        now = monotonic();
    } else {
        long result = SYS_CLOCK_GETTIME;
        __asm__ volatile("syscall" : "+a"(result) : "D"((long)clock), "S"(time) : "rcx", "r11", "memory");
        return result;
    }
    *time = (struct time){now / SECOND, now % SECOND};
    return 0;
}

int __vdso_gettimeofday(struct time *time, struct zone *zone) {
    uint64_t now = realtime();
    if (time != NULL) *time = (struct time){now / SECOND, now % SECOND / MICROSECOND};
    if (zone != NULL) *zone = (struct zone){0, 0};
    return 0;
}

int64_t __vdso_time(int64_t *copy) {
    int64_t seconds = realtime() / SECOND;
    if (copy != NULL) *copy = seconds;
    return seconds;
}
