/* Options that change when bytes move, or what comes with them. See socket(7), tcp(7) and udp(7). */
#include "sockets.h"
#include <netinet/tcp.h>
#include <netinet/udp.h>

static struct pair udp_pair(int family) {
    int far = bound(SOCK_DGRAM, ip(loopback(family), 0));
    return (struct pair){connected(SOCK_DGRAM, name_of(far)), far};
}

static void *next_control(int fd, int level, int type) {
    struct msghdr header = {.msg_control = malloc(PAGE), .msg_controllen = PAGE};
    OK(recvmsg(fd, &header, 0));
    struct cmsghdr *control = CMSG_FIRSTHDR(&header);
    CHECK(control && control->cmsg_level == level && control->cmsg_type == type);
    return CMSG_DATA(control);
}

TEST(a_read_and_poll_wait_for_the_low_water_mark) {
    struct pair pair = tcp_pair(AF_INET);
    set_option(pair.far, SOL_SOCKET, SO_RCVLOWAT, 4);
    EQUAL(option(pair.far, SOL_SOCKET, SO_RCVLOWAT), 4);
    put(pair.near, "ab");
    WAIT_UNTIL(asked(pair.far, FIONREAD) == 2);
    EQUAL(events_of(pair.far), POLLOUT);
    SAME_TEXT(received(pair.far, MSG_DONTWAIT | MSG_PEEK), "ab");
    pid_t child = CHILD(nap(); put(pair.near, "cdef"));
    SAME_TEXT(received(pair.far, 0), "abcdef");
    SUCCEEDS(child);
    put(pair.near, "ghij");
    await(pair.far, POLLIN);
}

TEST(a_deferred_connection_is_accepted_once_it_has_spoken) {
    int listener = listening(SOCK_STREAM | SOCK_NONBLOCK, ip("127.0.0.1", 0));
    set_option(listener, SOL_TCP, TCP_DEFER_ACCEPT, 63);
    EQUAL(option(listener, SOL_TCP, TCP_DEFER_ACCEPT), 63);
    int client = connected(SOCK_STREAM, name_of(listener));
    FAILS(accept(listener, NULL, NULL), EAGAIN);
    put(client, "hello");
    await(listener, POLLIN);
    SAME_TEXT(received(OK(accept(listener, NULL, NULL)), MSG_DONTWAIT), "hello");
}

TEST(a_silent_connection_is_deferred_only_so_long) {
    int listener = listening(SOCK_STREAM, ip("127.0.0.1", 0));
    set_option(listener, SOL_TCP, TCP_DEFER_ACCEPT, 1);
    int client = connected(SOCK_STREAM, name_of(listener));
    SAME_ADDRESS(peer_of(OK(accept(listener, NULL, NULL))), name_of(client));
}

TEST(binding_can_leave_the_port_to_connect) {
    int listener = listening(SOCK_STREAM, ip("127.0.0.1", 0));
    int client = OK(socket(AF_INET, SOCK_STREAM, 0));
    set_option(client, SOL_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    OK(bind_to(client, ip("127.0.0.2", 0)));
    SAME_ADDRESS(name_of(client), ip("127.0.0.2", 0));
    OK(connect_to(client, name_of(listener)));
    SAME_TEXT(host_of(name_of(client)), "127.0.0.2");
    CHECK(port_of(name_of(client)) != 0);
}

TEST(several_calls_can_make_one_datagram) {
    EACH_FAMILY(family) {
        struct pair pair = udp_pair(family);
        EQUAL(send(pair.near, "ab", 2, MSG_MORE), 2);
        NOTHING_WAITS(pair.far);
        put(pair.near, "cd");
        SAME_TEXT(received(pair.far, 0), "abcd");

        set_option(pair.near, SOL_UDP, UDP_CORK, 1);
        EQUAL(option(pair.near, SOL_UDP, UDP_CORK), 1);
        put(pair.near, "e");
        put(pair.near, "f");
        NOTHING_WAITS(pair.far);
        set_option(pair.near, SOL_UDP, UDP_CORK, 0);
        SAME_TEXT(received(pair.far, 0), "ef");
    }
}

TEST(a_datagram_that_grows_too_long_is_lost) {
    struct pair pair = udp_pair(AF_INET);
    OK(send(pair.near, pattern(40000), 40000, MSG_MORE));
    FAILS(send(pair.near, pattern(40000), 40000, MSG_MORE), EMSGSIZE);
    put(pair.near, "next");
    SAME_TEXT(received(pair.far, 0), "next");
}

TEST(a_datagram_that_must_not_be_cut_must_fit_the_link) {
    struct pair pair = udp_pair(AF_INET6);
    set_option(pair.near, SOL_IPV6, IPV6_DONTFRAG, 1);
    int longest = option(pair.near, SOL_IPV6, IPV6_MTU) - 48;
    FAILS(send(pair.near, pattern(longest + 1), longest + 1, 0), EMSGSIZE);
    EQUAL(send(pair.near, pattern(longest), longest, 0), longest);
}

TEST(a_stamp_tells_when_the_message_came) {
    struct pair pair = unix_pair(SOCK_DGRAM);
    set_option(pair.far, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    long before = nanoseconds(CLOCK_REALTIME);
    put(pair.near, "x");
    long after = nanoseconds(CLOCK_REALTIME);
    nap();
    struct timespec *time = next_control(pair.far, SOL_SOCKET, SCM_TIMESTAMPNS);
    long stamp = time->tv_sec * SECOND + time->tv_nsec;
    CHECK(before <= stamp && stamp <= after);
}

TEST(a_datagram_can_tell_the_name_that_it_was_sent_to) {
    struct pair v4 = udp_pair(AF_INET), v6 = udp_pair(AF_INET6);
    set_option(v4.far, SOL_IP, IP_RECVORIGDSTADDR, 1);
    set_option(v6.far, SOL_IPV6, IPV6_RECVORIGDSTADDR, 1);
    put(v4.near, "x");
    put(v6.near, "x");
    struct address four = name_of(v4.far), six = name_of(v6.far);
    CHECK(!memcmp(next_control(v4.far, SOL_IP, IP_ORIGDSTADDR), &four, four.length));
    CHECK(!memcmp(next_control(v6.far, SOL_IPV6, IPV6_ORIGDSTADDR), &six, six.length));
}

TEST(a_listener_tells_the_length_of_its_backlog) {
    int listener = listening(SOCK_STREAM, ip("127.0.0.1", 0));
    connected(SOCK_STREAM, name_of(listener));
    await(listener, POLLIN);
    struct tcp_info info;
    OK(getsockopt(listener, SOL_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    CHECK(info.tcpi_state == TCP_LISTEN && info.tcpi_unacked == 1 && info.tcpi_sacked == 128);
}

static void linger_for(int fd, int seconds) {
    OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, seconds}, sizeof(struct linger)));
}

static atomic_bool is_reading;

static void *read_late(void *fd) {
    nap();
    is_reading = true;
    while (OK(read((long)fd, (char[PAGE]){0}, PAGE))) {}
    return NULL;
}

TEST(a_lingering_close_waits_until_the_peer_has_everything) {
    struct pair pair = tcp_pair(AF_INET);
    linger_for(pair.near, 1000);
    fill(pair.near);
    OK(close(OK(dup(pair.near))));
    pthread_t reader = start_thread(read_late, (void *)(long)pair.far);
    OK(close(pair.near));
    CHECK(is_reading);
    join_thread(reader);
}

TEST(a_signal_ends_the_lingering_and_loses_nothing) {
    struct pair pair = tcp_pair(AF_INET);
    linger_for(pair.near, 1000);
    long count = fill(pair.near);
    keep_interrupting(SA_RESTART);
    OK(close(pair.near));
    block(SIGALRM);
    drain(pair.far, count);
    SAME_TEXT(received(pair.far, 0), "");
}
