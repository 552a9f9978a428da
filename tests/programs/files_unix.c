/* Unix sockets. */
#include "files_check.h"
#include <poll.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

static int events_of(int fd) {
    struct pollfd entry = {fd, POLLIN | POLLOUT | POLLRDHUP, 0};
    poll(&entry, 1, 0);
    return entry.revents;
}

static void streams(void) {
    static unsigned char sent[1 << 20], got[sizeof sent];
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && S_ISSOCK(status_of(pair[0]).st_mode));
    FAILS(recv(pair[0], got, 1, MSG_DONTWAIT), EAGAIN);
    FAILS(listen(open("/dev/null", 0), 1), ENOTSOCK);
    CHECK(writes(pair[0], "ab") && writes(pair[0], "c") && recv(pair[1], got, 2, MSG_PEEK) == 2 && reads(pair[1], "abc"));

    for (size_t i = 0; i < sizeof sent; i++) sent[i] = i % 251;
    pid_t sender = CHILD(CHECK(send(pair[1], sent, sizeof sent, 0) == sizeof sent));
    CHECK(recv(pair[0], got, sizeof got, MSG_WAITALL) == sizeof got && !memcmp(sent, got, sizeof got) && succeeded(sender));

    CHECK(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 2000}, sizeof(struct timeval)) == 0);
    FAILS(read(pair[0], got, 1), EAGAIN);
    CHECK(shutdown(pair[0], SHUT_WR) == 0 && events_of(pair[1]) == (POLLIN | POLLOUT | POLLRDHUP) && reads(pair[1], ""));
    FAILS(send(pair[0], "x", 1, MSG_NOSIGNAL), EPIPE);
    CHECK(writes(pair[1], "last") && close(pair[1]) == 0 && events_of(pair[0]) & POLLHUP);
    CHECK(reads(pair[0], "last") && reads(pair[0], ""));
}

static void passing_descriptors(void) {
    int pair[2], ends[2], passed;
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0 && pipe(ends) == 0);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)];
    struct iovec byte = {&(char){'x'}, 1};
    struct msghdr message = {.msg_iov = &byte, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof passed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &ends[1], sizeof passed);
    CHECK(sendmsg(pair[0], &message, 0) == 1 && sendmsg(pair[0], &message, 0) == 1 && close(ends[1]) == 0);
    header->cmsg_len = -1;
    FAILS(sendmsg(pair[0], &message, 0), EINVAL);
    CHECK(recvmsg(pair[1], &message, MSG_CMSG_CLOEXEC) == 1 && header->cmsg_len == CMSG_LEN(sizeof passed));
    memcpy(&passed, CMSG_DATA(header), sizeof passed);
    CHECK(fcntl(passed, F_GETFD) == FD_CLOEXEC && writes(passed, "through") && close(passed) == 0);
    CHECK(close(pair[1]) == 0 && reads(ends[0], "through") && reads(ends[0], ""));
}

static void listeners(void) {
    struct sockaddr_un name = {AF_UNIX, "listener"}, seen;
    socklen_t len = sizeof seen;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    FAILS(connect(client, &name, sizeof name), ENOENT);
    CHECK(bind(listener, &name, sizeof name) == 0);
    FAILS(bind(client, &name, sizeof name), EADDRINUSE);
    FAILS(connect(client, &name, sizeof name), ECONNREFUSED);
    FAILS(connect(socket(AF_UNIX, SOCK_DGRAM, 0), &name, sizeof name), EPROTOTYPE);
    CHECK(listen(listener, 0) == 0 && events_of(listener) == 0);
    pid_t child = CHILD({
        int fd = socket(AF_UNIX, SOCK_STREAM, 0);
        CHECK(connect(fd, &name, sizeof name) == 0 && writes(fd, "ping") && reads(fd, "pong"));
        CHECK(getpeername(fd, &seen, &len) == 0 && !strcmp(seen.sun_path, "listener"));
    });
    int accepted = accept(listener, &seen, &len);
    CHECK(len == sizeof(sa_family_t) && reads(accepted, "ping") && writes(accepted, "pong") && succeeded(child));
    struct ucred peer;
    CHECK(getsockopt(accepted, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.pid == child);

    CHECK(connect(client, &name, sizeof name) == 0);
    FAILS(connect(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), &name, sizeof name), EAGAIN);
    CHECK(close(listener) == 0 && events_of(client) & POLLHUP);
    FAILS(connect(socket(AF_UNIX, SOCK_STREAM, 0), &name, sizeof name), ECONNREFUSED);
}

/* As UCX uses them: bound to names that the kernel makes up. */
static void datagrams(void) {
    struct sockaddr_un names[2] = {{.sun_family = AF_UNIX}, {.sun_family = AF_UNIX}}, from;
    socklen_t len = sizeof from;
    int fds[2], count = 0;
    char bytes[8];
    for (int i = 0; i < 2; i++) {
        fds[i] = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
        CHECK(bind(fds[i], &names[i], sizeof(sa_family_t)) == 0 && getsockname(fds[i], &names[i], &len) == 0);
    }
    CHECK(len == offsetof(struct sockaddr_un, sun_path) + 6 && memcmp(&names[0], &names[1], len));
    FAILS(write(fds[0], "x", 1), ENOTCONN);
    CHECK(sendto(fds[0], "long", 4, 0, &names[1], len) == 4 && sendto(fds[0], "", 0, 0, &names[1], len) == 0);
    CHECK(recvfrom(fds[1], bytes, 2, MSG_TRUNC, &from, &len) == 4 && !memcmp(&from, &names[0], len));
    CHECK(recv(fds[1], bytes, sizeof bytes, 0) == 0 && connect(fds[0], &names[1], len) == 0);
    while (count < 10000 && writes(fds[0], "x")) count++;
    CHECK(errno == EAGAIN && count < 10000 && !(events_of(fds[0]) & POLLOUT));
    while (reads(fds[1], "x")) count--;
    CHECK(count == 0 && events_of(fds[0]) & POLLOUT && close(fds[1]) == 0);
    FAILS(write(fds[0], "x", 1), ECONNREFUSED);
    CHECK(bind(socket(AF_UNIX, SOCK_DGRAM, 0), &names[1], len) == 0);
}

int main(void) {
    enter_scratch();
    streams();
    passing_descriptors();
    listeners();
    datagrams();
    return finish();
}
