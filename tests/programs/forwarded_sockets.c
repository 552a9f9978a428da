/* Internet sockets, all between this program's own on the loopback interface. */
#include "forwarded.h"
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { BULK = 8 * MIB + 77 };

static int bound(int type, struct sockaddr_in *address) {
    socklen_t len = sizeof *address;
    int fd = socket(AF_INET, type, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CHECK(bind(fd, (void *)address, len) == 0 && getsockname(fd, (void *)address, &len) == 0 && address->sin_port);
    return fd;
}

static int option(int fd, int level, int name) {
    int value;
    CHECK(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) == 0);
    return value;
}

static void pair(int *client, int *server) {
    struct sockaddr_in address, peer, own;
    int listener = bound(SOCK_STREAM, &address);
    *client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(listen(listener, 1) == 0 && connect(*client, (void *)&address, sizeof address) == 0);
    CHECK((*server = accept(listener, (void *)&peer, &(socklen_t){sizeof peer})) >= 0 && close(listener) == 0);
    CHECK(getsockname(*client, (void *)&own, &(socklen_t){sizeof own}) == 0 && own.sin_port == peer.sin_port);
}

static void connecting(void) {
    struct sockaddr_in address;
    int listener = bound(SOCK_STREAM | SOCK_NONBLOCK, &address), fd = socket(AF_INET, SOCK_STREAM, 0);
    FAILS(bind(fd, (void *)&address, sizeof address), EADDRINUSE);
    FAILS(read(fd, &address, 1), ENOTCONN);
    FAILS(accept(listener, NULL, NULL), EINVAL);
    FAILS(connect(fd, (void *)&address, sizeof address), ECONNREFUSED);

    fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    FAILS(connect(fd, (void *)&address, sizeof address), EINPROGRESS);
    CHECK(await(fd, POLLOUT) & POLLERR && option(fd, SOL_SOCKET, SO_ERROR) == ECONNREFUSED);

    CHECK(listen(listener, 1) == 0 && poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 0) == 0);
    FAILS(accept(listener, NULL, NULL), EAGAIN);
    fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    FAILS(connect(fd, (void *)&address, sizeof address), EINPROGRESS);
    CHECK(await(fd, POLLOUT) == POLLOUT && option(fd, SOL_SOCKET, SO_ERROR) == 0);
    CHECK(await(listener, POLLIN) == POLLIN && accept(listener, NULL, NULL) >= 0);
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    CHECK(option(fd, IPPROTO_TCP, TCP_NODELAY));
}

static void conversation(void) {
    char text[16];
    int client, server, unread;
    pair(&client, &server);
    FAILS(recv(server, text, 1, MSG_DONTWAIT), EAGAIN);
    interrupt_calls(1, 0);
    FAILS(recv(server, text, 1, 0), EINTR);
    interrupt_calls(0, 0);
    CHECK(setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000}, sizeof(struct timeval)) == 0);
    FAILS(recv(client, text, 1, 0), EAGAIN);

    CHECK(write(client, "hello", 5) == 5 && await(server, POLLIN) == POLLIN);
    CHECK(ioctl(server, FIONREAD, &unread) == 0 && unread == 5);
    FAILS(read(server, mmap(NULL, 5, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 5), EFAULT);
    CHECK(recv(server, text, 2, MSG_PEEK) == 2 && read(server, text + 2, 3) == 3 && memcmp(text, "hehel", 5) == 0);
    CHECK(shutdown(client, SHUT_WR) == 0 && await(server, POLLRDHUP) == POLLRDHUP);
    CHECK(recv(server, text, sizeof text, MSG_WAITALL) == 2 && read(server, text, 1) == 0);
    FAILS(send(client, "x", 1, MSG_NOSIGNAL), EPIPE);

    pair(&client, &server);
    CHECK(setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) == 0);
    CHECK(close(client) == 0);
    FAILS(read(server, text, 1), ECONNRESET);
}

/* One thread on both ends, told only of edges: a lost wake-up stops it. */
static void edge_triggered(void) {
    int client, server, epoll = epoll_create1(0);
    unsigned char *out = patterned(BULK), *in = malloc(BULK);
    pair(&client, &server);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, client, &(struct epoll_event){EPOLLOUT | EPOLLET, {.fd = client}}) == 0);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, server, &(struct epoll_event){EPOLLIN | EPOLLET, {.fd = server}}) == 0);
    for (size_t sent = 0, received = 0; received < BULK;) {
        struct epoll_event event;
        ssize_t count;
        CHECK(epoll_wait(epoll, &event, 1, LIMIT_MS) == 1);
        if (event.data.fd == client)
            while (sent < BULK && (count = send(client, out + sent, BULK - sent, MSG_DONTWAIT)) > 0) sent += count;
        else
            while ((count = recv(server, in + received, BULK - received, MSG_DONTWAIT)) > 0) received += count;
    }
    CHECK(memcmp(in, out, BULK) == 0);
}

static void *send_bulk(void *fd) {
    sigset_t all;
    CHECK(sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
    unsigned char *out = patterned(BULK);
    for (size_t done = 0, step = 1; done < BULK; step = step * 5 % 300007) {
        ssize_t count = write(*(int *)fd, out + done, step < BULK - done ? step : BULK - done);
        CHECK(count > 0);
        done += count;
    }
    return NULL;
}

static void signals_lose_nothing(void) {
    static unsigned char in[70001];
    int client, server;
    pthread_t thread;
    pair(&client, &server);
    CHECK(pthread_create(&thread, NULL, send_bulk, &client) == 0);
    interrupt_calls(1, SA_RESTART);
    for (size_t done = 0, step = 1; done < BULK; step = step * 3 % sizeof in) {
        ssize_t count = read(server, in, step);
        CHECK(count > 0);
        for (ssize_t at = 0; at < count; at++) CHECK(in[at] == pattern(done++));
    }
    interrupt_calls(0, SA_RESTART);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void datagrams(void) {
    char text[16];
    struct sockaddr_in to, own, from;
    int receiver = bound(SOCK_DGRAM, &to), sender = bound(SOCK_DGRAM, &own);
    FAILS(write(sender, "x", 1), EDESTADDRREQ);
    FAILS(sendto(sender, patterned(70000), 70000, 0, (void *)&to, sizeof to), EMSGSIZE);
    const char *messages[] = {"first", "", "third"};
    for (int index = 0; index < 3; index++)
        CHECK(sendto(sender, messages[index], strlen(messages[index]), 0, (void *)&to, sizeof to) >= 0);
    CHECK(recv(receiver, text, 1, MSG_PEEK | MSG_TRUNC) == 5);
    CHECK(recvfrom(receiver, text, 2, 0, (void *)&from, &(socklen_t){sizeof from}) == 2);
    CHECK(from.sin_port == own.sin_port);
    CHECK(recv(receiver, text, sizeof text, 0) == 0);
    CHECK(recv(receiver, text, sizeof text, 0) == 5 && memcmp(text, "third", 5) == 0);
    FAILS(recv(receiver, text, sizeof text, MSG_DONTWAIT), EAGAIN);
}

static void interfaces(void) {
    struct ifreq list[256], request = {.ifr_name = "lo"};
    struct ifconf configuration = {.ifc_len = sizeof list, .ifc_req = list};
    int fd = socket(AF_INET, SOCK_DGRAM, 0), found = 0;
    CHECK(ioctl(fd, SIOCGIFCONF, &configuration) == 0);
    for (size_t index = 0; index < configuration.ifc_len / sizeof *list; index++)
        found |= !strcmp(list[index].ifr_name, "lo");
    CHECK(found && ioctl(fd, SIOCGIFFLAGS, &request) == 0 && request.ifr_flags & IFF_LOOPBACK);
    FAILS(ioctl(fd, SIOCGIFMTU, &(struct ifreq){.ifr_name = "no such"}), ENODEV);

    struct ifaddrs *all;
    CHECK(getifaddrs(&all) == 0 && strcmp(all->ifa_name, "lo") == 0);
    freeifaddrs(all);
}

int main(void) {
    connecting();
    conversation();
    edge_triggered();
    signals_lose_nothing();
    datagrams();
    interfaces();
    puts("ok");
}
