// Two ranks time messages through one of the transports beside this file. Each line is "name bytes figure".
#include "transport.h"
#include <string.h>
#include <time.h>

enum { ROUND_TRIPS = 15000, STREAMED_BYTES = 1 << 30, STREAMED_MESSAGES = 40000 };

static int leads;
static unsigned char *out, *in;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// The leader sends `count` messages of `size` bytes, and the other answers with one of `answer` bytes.
static void turn(size_t size, int count, size_t answer) {
    if (leads) {
        post_receive(in, answer);
        for (int index = 0; index < count; index++) start_send(out, size);
        finish_receives();
        finish_sends();
    } else {
        for (int index = 0; index < count; index++) post_receive(in, size);
        finish_receives();
        finish_sends();
        start_send(out, answer);
    }
}

// The seconds that a turn takes. Some more go first to warm up, and the last one's data is checked.
static double seconds_a_turn(size_t size, int count, size_t answer, long turns) {
    static unsigned char stamp;
    finish_sends();
    memset(out, ++stamp, size);
    for (long index = 0; index < turns / 3; index++) turn(size, count, answer);
    double start = now();
    for (long index = 0; index < turns; index++) turn(size, count, answer);
    double spent = now() - start;
    for (size_t index = 0; index < (leads ? answer : size); index++) CHECK(in[index] == stamp);
    // So that the leader's next data comes only when the other has finished looking.
    turn(1, 1, 1);
    return spent / turns;
}

int main(void) {
    CHECK((out = aligned_alloc(4096, LONGEST)) && (in = aligned_alloc(4096, LONGEST)));
    leads = open_transport(in) == 0;
    for (size_t size = 8; size <= 4096; size *= 512) {
        double seconds = seconds_a_turn(size, 1, size, ROUND_TRIPS);
        if (leads) printf("latency %zu %.3f\n", size, seconds / 2 * 1e6);
    }
    for (size_t size = 4096; size <= LONGEST; size *= 16) {
        long messages = STREAMED_BYTES / size < STREAMED_MESSAGES ? STREAMED_BYTES / size : STREAMED_MESSAGES;
        double seconds = seconds_a_turn(size, WINDOW, 1, messages / WINDOW);
        if (leads) printf("bandwidth %zu %.1f\n", size, size * WINDOW / seconds / 1e6);
    }
    finish_sends();
    close_transport();
}
