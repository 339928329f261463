/* Short forms for the cases on sockets. All addresses are on the loopback interface. */
#pragma once
#include "harness.h"
#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t length;
};

struct pair { int near, far; };

#define EACH_FAMILY(family) \
    for (int family = AF_INET; family; family = family == AF_INET ? AF_INET6 : 0)

static inline struct address ip(const char *text, int port) {
    struct address v4 = {.v4 = {AF_INET, htons(port), {0}, {0}}, .length = sizeof v4.v4};
    struct address v6 = {.v6 = {.sin6_family = AF_INET6, htons(port)}, .length = sizeof v6.v6};
    if (inet_pton(AF_INET, text, &v4.v4.sin_addr)) return v4;
    CHECK(inet_pton(AF_INET6, text, &v6.v6.sin6_addr));
    return v6;
}

static inline const char *loopback(int family) { return family == AF_INET ? "127.0.0.1" : "::1"; }

/* A name that starts with @ is abstract. */
static inline struct address unix_name(const char *name) {
    struct address address = {.local = {AF_UNIX, ""}, .length = sizeof(sa_family_t) + strlen(name)};
    strcpy(address.local.sun_path, name);
    if (*name == '@') address.local.sun_path[0] = 0;
    return address;
}

static inline int port_of(struct address address) { return ntohs(address.v4.sin_port); }

static inline const char *host_of(struct address address) {
    void *bytes = &address.v4.sin_addr;
    if (address.any.sa_family == AF_INET6) bytes = &address.v6.sin6_addr;
    return inet_ntop(address.any.sa_family, bytes, malloc(INET6_ADDRSTRLEN), INET6_ADDRSTRLEN);
}

#define SAME_ADDRESS(actual, expected) ({ \
    struct address one_ = (actual), other_ = (expected); \
    EQUAL(one_.length, other_.length); \
    CHECK(!memcmp(&one_, &other_, one_.length)); \
})

static inline struct address name_of(int fd) {
    struct address address = {.length = sizeof address.local};
    OK(getsockname(fd, &address.any, &address.length));
    return address;
}

static inline struct address peer_of(int fd) {
    struct address address = {.length = sizeof address.local};
    OK(getpeername(fd, &address.any, &address.length));
    return address;
}

static inline int bind_to(int fd, struct address to) { return bind(fd, &to.any, to.length); }
static inline int connect_to(int fd, struct address to) { return connect(fd, &to.any, to.length); }

static inline long send_to(int fd, const char *text, struct address to) {
    return sendto(fd, text, strlen(text), 0, &to.any, to.length);
}

static inline int bound(int type, struct address address) {
    int fd = OK(socket(address.any.sa_family, type, 0));
    OK(bind_to(fd, address));
    return fd;
}

static inline int listening(int type, struct address address) {
    int fd = bound(type, address);
    OK(listen(fd, 128));
    return fd;
}

static inline int connected(int type, struct address address) {
    int fd = OK(socket(address.any.sa_family, type, 0));
    OK(connect_to(fd, address));
    return fd;
}

static inline struct pair tcp_pair(int family) {
    int listener = listening(SOCK_STREAM, ip(loopback(family), 0));
    struct pair pair = {.near = connected(SOCK_STREAM, name_of(listener))};
    pair.far = OK(accept(listener, NULL, NULL));
    close(listener);
    return pair;
}

static inline struct pair unix_pair(int type) {
    int ends[2];
    OK(socketpair(AF_UNIX, type, 0, ends));
    return (struct pair){ends[0], ends[1]};
}

static inline void set_option(int fd, int level, int name, int value) {
    OK(setsockopt(fd, level, name, &value, sizeof value));
}

static inline int option(int fd, int level, int name) {
    int value = -1;
    socklen_t length = sizeof value;
    OK(getsockopt(fd, level, name, &value, &length));
    EQUAL(length, sizeof value);
    return value;
}

static inline void set_timeout(int fd, int name, int milliseconds) {
    struct timeval time = {milliseconds / 1000, milliseconds % 1000 * 1000};
    OK(setsockopt(fd, SOL_SOCKET, name, &time, sizeof time));
}

static inline int asked(int fd, int request) {
    int value = -1;
    OK(ioctl(fd, request, &value));
    return value;
}

/* What one call gives. */
static inline char *received(int fd, int flags) {
    char *text = calloc(1, PAGE + 1);
    OK(recv(fd, text, PAGE, flags));
    return text;
}

#define NOTHING_WAITS(fd) FAILS(recv(fd, (char[1]){0}, 1, MSG_DONTWAIT), EAGAIN)

static inline int events_of(int fd) {
    struct pollfd entry = {fd, POLLIN | POLLOUT | POLLRDHUP, 0};
    OK(poll(&entry, 1, 0));
    return entry.revents;
}

/* Returns after one of the events, an error or a hang-up. */
static inline void await(int fd, int events) {
    EQUAL(poll(&(struct pollfd){fd, events, 0}, 1, -1), 1);
}

/* Sends until that would block, and returns how much went. */
static inline long fill(int fd) {
    static char bytes[32 << 10];
    long total = 0, sent;
    while ((sent = send(fd, bytes, sizeof bytes, MSG_DONTWAIT)) > 0) total += sent;
    EQUAL(errno, EAGAIN);
    return total;
}

static inline void drain(int fd, long count) {
    EQUAL(recv(fd, malloc(count), count, MSG_WAITALL), count);
}

/* No two words are alike. */
static inline char *pattern(long size) {
    long *words = malloc(size + sizeof *words);
    for (long i = 0; i <= size / (long)sizeof *words; i++) words[i] = i * 0x9e3779b97f4a7c15;
    return (char *)words;
}

static inline void expect_bytes(int fd, const char *expected, long size) {
    char *actual = malloc(size);
    EQUAL(recv(fd, actual, size, MSG_WAITALL), size);
    CHECK(!memcmp(actual, expected, size));
}

static inline int watch(int epoll, int command, int fd, uint32_t events) {
    return epoll_ctl(epoll, command, fd, &(struct epoll_event){events, {.fd = fd}});
}

static inline int epoll_on(int fd, uint32_t events) {
    int epoll = OK(epoll_create1(0));
    OK(watch(epoll, EPOLL_CTL_ADD, fd, events));
    return epoll;
}

/* The events of an epoll with one entry, or zero. */
static inline int next_events(int epoll, int timeout) {
    struct epoll_event events[2] = {0};
    CHECK(OK(epoll_wait(epoll, events, 2, timeout)) < 2);
    return events[0].events;
}
