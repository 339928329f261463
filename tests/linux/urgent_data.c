/* MSG_OOB, on TCP and on Unix streams. See tcp(7) and sockatmark(3). */
#include "sockets.h"

#define EACH_STREAM(pair) \
    struct pair pair, pairs[] = {tcp_pair(AF_INET), tcp_pair(AF_INET6), unix_pair(SOCK_STREAM)}; \
    for (int i = 0; i < COUNT(pairs) && (pair = pairs[i], true); i++)

/* The last byte of `start` is urgent. Returns once all has come. */
static void send_all(struct pair pair, const char *start, const char *rest) {
    EQUAL(send(pair.near, start, strlen(start), MSG_OOB), strlen(start));
    put(pair.near, rest);
    OK(shutdown(pair.near, SHUT_WR));
    await(pair.far, POLLRDHUP);
}

static bool has_urgent_byte(int fd) { return OK(poll(&(struct pollfd){fd, POLLPRI, 0}, 1, 0)); }

TEST(the_urgent_byte_comes_ahead_of_its_turn_and_only_once) {
    EACH_STREAM(pair) {
        FAILS(recv(pair.far, (char[1]){0}, 1, MSG_OOB), EINVAL);
        send_all(pair, "ab!", "cd");
        CHECK(has_urgent_byte(pair.far));
        SAME_TEXT(received(pair.far, MSG_OOB | MSG_PEEK), "!");
        char byte;
        struct msghdr header = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1};
        EQUAL(recvmsg(pair.far, &header, MSG_OOB), 1);
        CHECK(byte == '!' && header.msg_flags == MSG_OOB && !has_urgent_byte(pair.far));
        FAILS(recv(pair.far, &byte, 1, MSG_OOB), EINVAL);
        EQUAL(sockatmark(pair.far), 0);
        SAME_TEXT(received(pair.far, 0), "ab");
        EQUAL(sockatmark(pair.far), 1);
        SAME_TEXT(received(pair.far, 0), "cd");
        EQUAL(sockatmark(pair.far), 0);
    }
}

TEST(reading_stops_at_the_mark_and_then_loses_the_byte) {
    EACH_STREAM(pair) {
        send_all(pair, "ab!", "cd");
        SAME_TEXT(received(pair.far, MSG_PEEK), "ab");
        SAME_TEXT(received(pair.far, MSG_WAITALL), "ab");
        SAME_TEXT(received(pair.far, MSG_PEEK), "cd");
        CHECK(has_urgent_byte(pair.far));
        SAME_TEXT(received(pair.far, 0), "cd");
        CHECK(!has_urgent_byte(pair.far));
        FAILS(recv(pair.far, (char[1]){0}, 1, MSG_OOB), EINVAL);
    }
}

TEST(an_inline_urgent_byte_stays_in_the_stream) {
    EACH_STREAM(pair) {
        set_option(pair.far, SOL_SOCKET, SO_OOBINLINE, 1);
        send_all(pair, "ab!", "cd");
        FAILS(recv(pair.far, (char[1]){0}, 1, MSG_OOB), EINVAL);
        EQUAL(asked(pair.far, FIONREAD), 5);
        SAME_TEXT(received(pair.far, 0), "ab");
        CHECK(sockatmark(pair.far) == 1 && has_urgent_byte(pair.far));
        expect_bytes(pair.far, "!cd", 3);
        CHECK(!has_urgent_byte(pair.far));
    }
}

TEST(a_later_urgent_byte_makes_the_earlier_ordinary) {
    EACH_STREAM(pair) {
        OK(send(pair.near, "a1", 2, MSG_OOB));
        await(pair.far, POLLPRI);
        send_all(pair, "b2", "");
        SAME_TEXT(received(pair.far, MSG_OOB), "2");
        SAME_TEXT(received(pair.far, 0), "a1b");
        SAME_TEXT(received(pair.far, 0), "");
    }
}

TEST(a_lone_urgent_byte_wakes_epoll_and_is_nothing_to_read) {
    struct pair pair = tcp_pair(AF_INET);
    int epoll = epoll_on(pair.far, EPOLLIN | EPOLLPRI);
    pid_t child = CHILD(nap(); OK(send(pair.near, "!", 1, MSG_OOB)));
    EQUAL(next_events(epoll, -1), EPOLLPRI);
    EQUAL(asked(pair.far, FIONREAD), 0);
    NOTHING_WAITS(pair.far);
    EQUAL(next_events(epoll, 0), 0);
    SUCCEEDS(child);
}

TEST(the_mark_keeps_its_place_behind_a_full_buffer) {
    struct pair pair = tcp_pair(AF_INET);
    long count = fill(pair.near);
    pid_t child = CHILD(OK(send(pair.near, "!", 1, MSG_OOB)));
    drain(pair.far, count);
    await(pair.far, POLLPRI);
    EQUAL(sockatmark(pair.far), 1);
    SAME_TEXT(received(pair.far, MSG_OOB), "!");
    SUCCEEDS(child);
}

TEST(the_owner_of_the_socket_gets_sigurg) {
    block(SIGURG);
    sigset_t urgent = only(SIGURG);
    EACH_STREAM(pair) {
        OK(ioctl(pair.far, SIOCSPGRP, &(int){getpid()}));
        CHECK(asked(pair.far, SIOCGPGRP) == getpid() && fcntl(pair.far, F_GETOWN) == getpid());
        OK(send(pair.near, "!", 1, MSG_OOB));
        EQUAL(sigwaitinfo(&urgent, NULL), SIGURG);
    }
}

TEST(messages_cannot_be_urgent) {
    struct pair pair = unix_pair(SOCK_DGRAM);
    FAILS(send(pair.near, "!", 1, MSG_OOB), EOPNOTSUPP);
    FAILS(recv(pair.far, (char[1]){0}, 1, MSG_OOB), EOPNOTSUPP);
    FAILS(send(connected(SOCK_DGRAM, ip("127.0.0.1", 9)), "!", 1, MSG_OOB), EOPNOTSUPP);
}
