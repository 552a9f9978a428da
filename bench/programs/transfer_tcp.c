// The round trip of 8 bytes over TCP, and the rate of writes of 1 MiB. With an address it connects and prints them;
// without, it listens and answers.
#include "transfer.h"
#include <arpa/inet.h>
#include <netinet/tcp.h>

static int peer, leads;

static void put(const void *bytes, ssize_t len) { CHECK(write(peer, bytes, len) == len); }

static void take(void *bytes, ssize_t len) { CHECK(recv(peer, bytes, len, MSG_WAITALL) == len); }

static void ping_pong(void) {
    for (uint64_t turn = 0, seen; turn < ROUND_TRIPS; turn++) {
        if (leads) put(&turn, sizeof turn);
        take(&seen, sizeof seen);
        CHECK(seen == turn);
        if (!leads) put(&turn, sizeof turn);
    }
}

static void stream(void) {
    char done = 0;
    for (int count = 0; count < BLOCKS; count++) leads ? put(block, BLOCK) : take(block, BLOCK);
    leads ? take(&done, 1) : put(&done, 1);
}

int main(int count, char **arguments) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(5001)};
    int on = 1;
    leads = count > 1;
    peer = socket(AF_INET, SOCK_STREAM, 0);
    if (leads) {
        CHECK(inet_aton(arguments[1], &address.sin_addr));
        CHECK(connect(peer, (struct sockaddr *)&address, sizeof address) == 0);
        fill_block();
    } else {
        CHECK(setsockopt(peer, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0);
        CHECK(bind(peer, (struct sockaddr *)&address, sizeof address) == 0 && listen(peer, 1) == 0);
        CHECK(puts("listening") >= 0 && fflush(stdout) == 0);
        peer = accept(peer, NULL, NULL);
    }
    CHECK(setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
    double microseconds = round_trip(ping_pong), megabytes = rate(stream);
    if (leads) printf("round_trip=%.1f rate=%.1f\n", microseconds, megabytes);
    check_block();
}
