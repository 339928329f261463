/* tcp(7), over the loopback interface. */
#include "sockets.h"
#include <netinet/tcp.h>
#include <sys/sendfile.h>

#define ENDED (POLLIN | POLLOUT | POLLRDHUP | POLLHUP)

static int new_tcp(int family) { return OK(socket(family, SOCK_STREAM, 0)); }

static int sharing(int name, struct address address) {
    int fd = new_tcp(address.any.sa_family);
    set_option(fd, SOL_SOCKET, name, 1);
    return bind_to(fd, address) ?: fd;
}

static void reset(int fd) {
    OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    close(fd);
}

TEST(both_ends_of_a_connection_agree_on_its_names) {
    EACH_FAMILY(family) {
        int listener = listening(SOCK_STREAM, ip(family == AF_INET ? "0.0.0.0" : "::", 0));
        struct address to = ip(loopback(family), port_of(name_of(listener))), from = {.length = 99};
        int client = connected(SOCK_STREAM, to);
        int server = OK(accept(listener, &from.any, &from.length));
        SAME_ADDRESS(from, name_of(client));
        SAME_ADDRESS(peer_of(server), from);
        SAME_ADDRESS(name_of(server), to);
        SAME_ADDRESS(peer_of(client), to);
        SAME_TEXT(host_of(from), loopback(family));
        put(client, "ping"), put(server, "pong");
        SAME_TEXT(received(server, 0), "ping");
        EQUAL(recvfrom(client, (char[8]){0}, 8, 0, &from.any, &from.length), 4);
        EQUAL(from.length, 0);
        FAILS(connect_to(client, to), EISCONN);
        FAILS(listen(client, 1), EINVAL);
    }
}

TEST(an_unconnected_socket_refuses_what_needs_a_connection) {
    int fd = new_tcp(AF_INET);
    struct address address = {.length = 99};
    SAME_ADDRESS(name_of(fd), ip("0.0.0.0", 0));
    EQUAL(events_of(fd), POLLOUT | POLLHUP);
    EQUAL(option(fd, SOL_SOCKET, SO_PROTOCOL), IPPROTO_TCP);
    FAILS(read(fd, (char[1]){0}, 1), ENOTCONN);
    FAILS(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
    FAILS(getpeername(fd, &address.any, &address.length), ENOTCONN);
    FAILS(accept(fd, NULL, NULL), EINVAL);
    FAILS(shutdown(new_tcp(AF_INET), SHUT_RDWR), ENOTCONN);
    OK(listen(fd, 1));
    CHECK(port_of(name_of(fd)) && option(fd, SOL_SOCKET, SO_ACCEPTCONN) && !events_of(fd));
    FAILS(read(fd, (char[1]){0}, 1), ENOTCONN);
    FAILS(connect_to(fd, ip("127.0.0.1", 1)), EISCONN);
}

TEST(bad_addresses_and_protocols_are_refused) {
    int fd = new_tcp(AF_INET);
    struct address address = ip("127.0.0.1", 0);
    FAILS(bind(fd, &address.any, 8), EINVAL);
    FAILS(bind_to(fd, ip("::1", 0)), EAFNOSUPPORT);
    FAILS(connect_to(fd, ip("::1", 1)), EAFNOSUPPORT);
    FAILS(bind_to(fd, ip("192.0.2.1", 0)), EADDRNOTAVAIL);
    OK(bind_to(fd, ip("127.0.0.2", 0)));
    FAILS(bind_to(fd, address), EINVAL);
    FAILS(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
    FAILS(socketpair(AF_INET, SOCK_STREAM, 0, (int[2]){0}), EOPNOTSUPP);
}

TEST(a_port_without_a_listener_refuses) {
    EACH_FAMILY(family) {
        int holder = bound(SOCK_STREAM, ip(loopback(family), 0)), fd = new_tcp(family);
        FAILS(connect_to(fd, name_of(holder)), ECONNREFUSED);
        int eager = OK(socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0));
        FAILS(connect_to(eager, name_of(holder)), EINPROGRESS);
        await(eager, POLLOUT);
        EQUAL(events_of(eager), ENDED | POLLERR);
        EQUAL(option(eager, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
        EQUAL(option(eager, SOL_SOCKET, SO_ERROR), 0);
        OK(listen(holder, 1));
        OK(connect_to(fd, name_of(holder)));
    }
}

TEST(a_connect_that_does_not_block_ends_in_writability) {
    int listener = listening(SOCK_STREAM | SOCK_NONBLOCK, ip("127.0.0.1", 0));
    int client = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    FAILS(accept(listener, NULL, NULL), EAGAIN);
    FAILS(connect_to(client, name_of(listener)), EINPROGRESS);
    await(client, POLLOUT), await(listener, POLLIN);
    EQUAL(option(client, SOL_SOCKET, SO_ERROR), 0);
    OK(connect_to(client, name_of(listener)));
    FAILS(connect_to(client, name_of(listener)), EISCONN);
    EQUAL(fcntl(OK(accept(listener, NULL, NULL)), F_GETFL), O_RDWR);
}

TEST(a_backlog_keeps_its_order_and_admits_more_as_it_empties) {
    int listener = bound(SOCK_STREAM, ip("127.0.0.1", 0));
    OK(listen(listener, 2));
    for (int i = 0; i < 3; i++) put(connected(SOCK_STREAM, name_of(listener)), format("%d", i));
    int late = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    FAILS(connect_to(late, name_of(listener)), EINPROGRESS);
    FAILS(connect_to(late, name_of(listener)), EALREADY);
    FAILS(write(late, "x", 1), EAGAIN);
    EQUAL(events_of(late), 0);
    for (int i = 0; i < 3; i++)
        SAME_TEXT(received(OK(accept(listener, NULL, NULL)), 0), format("%d", i));
    await(late, POLLOUT), await(listener, POLLIN);
    close(listener);
    FAILS(read((await(late, POLLIN), late), (char[1]){0}, 1), ECONNRESET);
}

TEST(shutting_a_listener_down_ends_a_waiting_accept) {
    int listener = listening(SOCK_STREAM, ip("127.0.0.1", 0));
    struct address address = name_of(listener);
    pid_t waiter = CHILD(FAILS(accept(listener, NULL, NULL), EINVAL));
    nap();
    OK(shutdown(listener, SHUT_RDWR));
    SUCCEEDS(waiter);
    FAILS(connect_to(new_tcp(AF_INET), address), ECONNREFUSED);
}

TEST(a_half_closed_connection_still_carries_the_answer) {
    EACH_FAMILY(family) {
        struct pair pair = tcp_pair(family);
        put(pair.near, "question");
        OK(shutdown(pair.near, SHUT_WR));
        SAME_TEXT(read_to_end(pair.far), "question");
        EQUAL(events_of(pair.far), POLLIN | POLLOUT | POLLRDHUP);
        DIES_OF(CHILD(put(pair.near, "x")), SIGPIPE);
        put(pair.far, "answer");
        close(pair.far);
        SAME_TEXT(read_to_end(pair.near), "answer");
        EQUAL(events_of(pair.near), ENDED);
    }
}

TEST(shutting_down_reading_wakes_a_reader) {
    struct pair pair = tcp_pair(AF_INET);
    pid_t reader = CHILD(SAME_TEXT(read_to_end(pair.near), ""));
    nap();
    OK(shutdown(pair.near, SHUT_RD));
    SUCCEEDS(reader);
    put(pair.near, "still");
    SAME_TEXT(received(pair.far, 0), "still");
}

TEST(writing_to_a_closed_peer_works_once) {
    struct pair pair = tcp_pair(AF_INET);
    close(pair.far);
    SAME_TEXT(read_to_end(pair.near), "");
    put(pair.near, "x");
    await(pair.near, 0);
    SAME_TEXT(read_to_end(pair.near), "");
    FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);
    FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);
}

TEST(closing_with_unread_bytes_or_no_linger_resets) {
    struct pair pair = tcp_pair(AF_INET);
    put(pair.near, "unread");
    await(pair.far, POLLIN);
    close(pair.far);
    FAILS(read(pair.near, (char[1]){0}, 1), ECONNRESET);
    SAME_TEXT(read_to_end(pair.near), "");
    FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);

    pair = tcp_pair(AF_INET6);
    put(pair.far, "before");
    await(pair.near, POLLIN);
    reset(pair.far);
    await(pair.near, 0);
    EQUAL(events_of(pair.near), ENDED | POLLERR);
    SAME_TEXT(received(pair.near, 0), "before");
    FAILS(write(pair.near, "x", 1), ECONNRESET);
    FAILS(getpeername(pair.near, &(struct sockaddr){0}, &(socklen_t){16}), ENOTCONN);
    FAILS(shutdown(pair.near, SHUT_WR), ENOTCONN);
}

TEST(a_reset_wakes_a_blocked_writer) {
    struct pair pair = tcp_pair(AF_INET);
    pid_t writer = CHILD({
        close(pair.far);
        while (send(pair.near, private_pages(256), 256 * PAGE, MSG_NOSIGNAL) > 0) {}
        CHECK(errno == ECONNRESET || errno == EPIPE);
    });
    await(pair.far, POLLIN), nap();
    close(pair.far);
    SUCCEEDS(writer);
}

TEST(what_was_written_arrives_after_its_writer_has_gone) {
    struct pair pair = tcp_pair(AF_INET);
    long sent = fill(pair.near);
    CHECK(asked(pair.near, TIOCOUTQ) > 0 && asked(pair.far, FIONREAD) > 0);
    close(pair.near);
    drain(pair.far, sent);
    SAME_TEXT(read_to_end(pair.far), "");
}

TEST(a_port_is_shared_only_as_the_options_allow) {
    int first = OK(sharing(SO_REUSEADDR, ip("127.0.0.1", 0))), port = port_of(name_of(first));
    FAILS(bind_to(new_tcp(AF_INET), ip("127.0.0.1", port)), EADDRINUSE);
    FAILS(bind_to(new_tcp(AF_INET), ip("0.0.0.0", port)), EADDRINUSE);
    close(bound(SOCK_STREAM, ip("127.0.0.2", port)));
    close(bound(SOCK_DGRAM, ip("127.0.0.1", port)));
    int second = OK(sharing(SO_REUSEADDR, ip("127.0.0.1", port)));
    OK(listen(first, 1));
    FAILS(listen(second, 1), EADDRINUSE);
    FAILS(sharing(SO_REUSEADDR, ip("127.0.0.1", port)), EADDRINUSE);

    int client = connected(SOCK_STREAM, name_of(first)), server = OK(accept(first, NULL, NULL));
    close(first), close(second);
    OK(listen(OK(sharing(SO_REUSEADDR, ip("127.0.0.1", port))), 1));
    put(client, "alive");
    SAME_TEXT(received(server, 0), "alive");
}

TEST(listeners_that_share_a_port_share_its_connections) {
    int first = OK(sharing(SO_REUSEPORT, ip("127.0.0.1", 0)));
    int second = OK(sharing(SO_REUSEPORT, name_of(first)));
    OK(listen(first, 64)), OK(listen(second, 64));
    for (int i = 0; i < 48; i++) connected(SOCK_STREAM, name_of(first));
    await(first, POLLIN), await(second, POLLIN);
    SUCCEEDS(CHILD(become_nobody(); FAILS(sharing(SO_REUSEPORT, name_of(first)), EADDRINUSE)));
}

TEST(an_ipv6_listener_takes_ipv4_unless_told_not_to) {
    int both = listening(SOCK_STREAM, ip("::", 0)), port = port_of(name_of(both));
    EQUAL(option(both, IPPROTO_IPV6, IPV6_V6ONLY), 0);
    FAILS(bind_to(new_tcp(AF_INET), ip("0.0.0.0", port)), EADDRINUSE);
    int client = connected(SOCK_STREAM, ip("127.0.0.1", port));
    SAME_ADDRESS(peer_of(OK(accept(both, NULL, NULL))),
                 ip("::ffff:127.0.0.1", port_of(name_of(client))));

    int only = new_tcp(AF_INET6);
    set_option(only, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    OK(bind_to(only, ip("::", 7000))), OK(listen(only, 1));
    FAILS(connect_to(new_tcp(AF_INET), ip("127.0.0.1", 7000)), ECONNREFUSED);
    int v4 = listening(SOCK_STREAM, ip("0.0.0.0", 7000));
    connected(SOCK_STREAM, ip("::ffff:127.0.0.1", 7000));
    SAME_TEXT(host_of(peer_of(OK(accept(v4, NULL, NULL)))), "127.0.0.1");
}

TEST(options_pass_from_a_listener_to_its_connections) {
    const int options[][3] = {{SOL_SOCKET, SO_KEEPALIVE, 1}, {IPPROTO_TCP, TCP_NODELAY, 1},
                              {IPPROTO_TCP, TCP_KEEPIDLE, 60}, {IPPROTO_TCP, TCP_KEEPINTVL, 5},
                              {IPPROTO_TCP, TCP_KEEPCNT, 3}, {IPPROTO_TCP, TCP_USER_TIMEOUT, 9000},
                              {IPPROTO_IP, IP_TTL, 9}};
    int listener = listening(SOCK_STREAM, ip("127.0.0.1", 0));
    for (int i = 0; i < COUNT(options); i++)
        set_option(listener, options[i][0], options[i][1], options[i][2]);
    set_timeout(listener, SO_RCVTIMEO, 10);
    FAILS(accept(listener, NULL, NULL), EAGAIN);
    int client = connected(SOCK_STREAM, name_of(listener));
    int server = (await(listener, POLLIN), OK(accept(listener, NULL, NULL)));
    for (int i = 0; i < COUNT(options); i++)
        EQUAL(option(server, options[i][0], options[i][1]), options[i][2]);
    FAILS(read(server, (char[1]){0}, 1), EAGAIN);
    EQUAL(option(client, IPPROTO_TCP, TCP_NODELAY), 0);
    struct tcp_info info = {.tcpi_total_retrans = 99};
    OK(getsockopt(client, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    CHECK(info.tcpi_state == TCP_ESTABLISHED && info.tcpi_total_retrans == 0);
    EQUAL(info.tcpi_snd_mss, option(client, IPPROTO_TCP, TCP_MAXSEG));
    FAILS(setsockopt(client, IPPROTO_TCP, TCP_KEEPIDLE, &(int){0}, sizeof(int)), EINVAL);
    FAILS(setsockopt(client, IPPROTO_TCP, 999, &(int){0}, sizeof(int)), ENOPROTOOPT);
}

TEST(held_back_bytes_go_in_the_end) {
    struct pair pair = tcp_pair(AF_INET);
    set_option(pair.near, IPPROTO_TCP, TCP_CORK, 1);
    put(pair.near, "a");
    set_option(pair.near, IPPROTO_TCP, TCP_CORK, 0);
    OK(send(pair.near, "b", 1, MSG_MORE));
    expect_bytes(pair.far, "ab", 2);
}

TEST(bytes_can_be_peeked_at_awaited_and_discarded) {
    struct pair pair = tcp_pair(AF_INET);
    char text[7] = "";
    put(pair.near, "abc");
    CHILD(nap(); put(pair.near, "def"));
    EQUAL(recv(pair.far, text, 6, MSG_PEEK | MSG_WAITALL), 6);
    SAME_TEXT(text, "abcdef");
    EQUAL(asked(pair.far, FIONREAD), 6);
    EQUAL(recv(pair.far, NULL, 2, MSG_TRUNC), 2);
    FAILS(syscall(SYS_read, pair.far, PAGE, 2), EFAULT);
    FAILS(syscall(SYS_write, pair.near, PAGE, 2), EFAULT);
    EQUAL(write(pair.near, "", 0), 0);
    OK(shutdown(pair.near, SHUT_WR));
    SAME_TEXT(received(pair.far, MSG_WAITALL), "cdef");
}

TEST(each_arrival_and_each_freed_buffer_is_an_edge) {
    struct pair pair = tcp_pair(AF_INET);
    int reader = epoll_on(pair.far, EPOLLIN | EPOLLRDHUP | EPOLLET);
    int writer = epoll_on(pair.near, EPOLLOUT | EPOLLET);
    EQUAL(next_events(writer, 0), EPOLLOUT);
    for (int i = 0; i < 2; i++) {
        put(pair.near, "x");
        EQUAL(next_events(reader, -1), EPOLLIN);
        EQUAL(next_events(reader, 0) | next_events(writer, 0), 0);
    }
    drain(pair.far, fill(pair.near) + 2);
    EQUAL(next_events(writer, -1), EPOLLOUT);
    close(pair.near);
    await(pair.far, POLLRDHUP);
    EQUAL(next_events(reader, -1), EPOLLIN | EPOLLRDHUP);
}

TEST(large_transfers_cross_whole_with_any_buffers) {
    long size = 3 << 20;
    char *bytes = pattern(size);
    EACH_FAMILY(family) {
        struct pair pair = tcp_pair(family);
        if (family == AF_INET6) set_option(pair.near, SOL_SOCKET, SO_SNDBUF, 100000);
        pid_t forth = CHILD(EQUAL(write(pair.near, bytes, size), size));
        pid_t back = CHILD(for (long i = 0, step = 1; i < size; i += step, step = step * 3 % 9973)
                               OK(write(pair.far, bytes + i, size - i < step ? size - i : step)));
        expect_bytes(pair.far, bytes, size), expect_bytes(pair.near, bytes, size);
        SUCCEEDS(forth), SUCCEEDS(back);
    }
}

FILE_TEST(sendfile_sends_written_files_and_those_of_the_image) {
    struct pair pair = tcp_pair(AF_INET);
    long size = 1 << 20;
    char *bytes = pattern(size), *text = read_file("/etc/passwd");
    int file = OK(open("file", O_RDWR | O_CREAT, 0600)), image = OK(open("/etc/passwd", O_RDONLY));
    EQUAL(write(file, bytes, size), size);
    pid_t sender = CHILD({
        off_t offset = 5;
        while (OK(sendfile(pair.near, file, &offset, 2 * size))) {}
        EQUAL(offset, size);
        EQUAL(sendfile(pair.near, image, NULL, 4), 4);
        EQUAL(sendfile(pair.near, image, NULL, size), strlen(text) - 4);
    });
    expect_bytes(pair.far, bytes + 5, size - 5), expect_bytes(pair.far, text, strlen(text));
    SUCCEEDS(sender);
}

TEST(many_connections_come_and_go) {
    int listener = listening(SOCK_STREAM, ip("127.0.0.1", 0));
    pid_t server = CHILD(for (int i = 0; i < 300; i++) {
        int fd = OK(accept(listener, NULL, NULL));
        put(fd, received(fd, 0));
        close(fd);
    });
    for (int i = 0; i < 300; i++) {
        int fd = connected(SOCK_STREAM, name_of(listener));
        put(fd, format("%d", i));
        SAME_TEXT(read_to_end(fd), format("%d", i));
        close(fd);
    }
    SUCCEEDS(server);
}
