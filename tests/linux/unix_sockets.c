/* unix(7), and through it what all sockets have in common. */
#include "sockets.h"

TEST(a_socket_is_a_file_of_its_own_kind) {
    int fd = OK(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    CHECK(S_ISSOCK(fstat_of(fd).st_mode));
    SAME_TEXT(link_target(format("/proc/self/fd/%d", fd)),
              format("socket:[%lu]", fstat_of(fd).st_ino));
    EQUAL(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
    EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
    EQUAL(option(fd, SOL_SOCKET, SO_DOMAIN), AF_UNIX);
    EQUAL(option(fd, SOL_SOCKET, SO_TYPE), SOCK_SEQPACKET);
    EQUAL(events_of(fd), POLLOUT | POLLHUP);
    FAILS(lseek(fd, 0, SEEK_SET), ESPIPE);
    FAILS(write(fd, "x", 1), ENOTCONN);
    FAILS(listen(fd, 1), EINVAL);
    FAILS(listen(new_pipe(0).reader, 1), ENOTSOCK);
    FAILS(shutdown(fd, 3), EINVAL);
    FAILS(socket(AF_UNIX, SOCK_STREAM | 0x100, 0), EINVAL);
    FAILS(socket(AF_UNIX, SOCK_STREAM, 7), EPROTONOSUPPORT);
    FAILS(socket(200, SOCK_STREAM, 0), EAFNOSUPPORT);
}

TEST(options_are_kept_and_checked) {
    int fd = unix_pair(SOCK_STREAM).near;
    struct linger linger = {1, 7};
    struct timeval time = {0, 1000000};
    set_option(fd, SOL_SOCKET, SO_SNDBUF, 10000);
    EQUAL(option(fd, SOL_SOCKET, SO_SNDBUF), 20000);
    OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger));
    linger = (struct linger){0};
    OK(getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger}));
    CHECK(linger.l_onoff == 1 && linger.l_linger == 7);
    FAILS(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time), EDOM);
    set_timeout(fd, SO_RCVTIMEO, 2500);
    OK(getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, &(socklen_t){sizeof time}));
    CHECK(time.tv_sec == 2 && time.tv_usec == 500000);
    FAILS(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, "", 1), EINVAL);
    FAILS(setsockopt(fd, SOL_SOCKET, 999, &linger, sizeof linger), ENOPROTOOPT);
    FAILS(setsockopt(fd, IPPROTO_TCP, 1, &linger, sizeof linger), EOPNOTSUPP);
}

FILE_TEST(a_path_leads_to_its_listener_while_that_is_open) {
    int listener = listening(SOCK_STREAM, unix_name("door"));
    int other = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    EQUAL(stat_of("door").st_mode, S_IFSOCK | 0777);
    EQUAL(option(listener, SOL_SOCKET, SO_ACCEPTCONN), 1);
    FAILS(open("door", O_RDWR), ENXIO);
    FAILS(bind_to(other, unix_name("door")), EADDRINUSE);
    FAILS(connect_to(other, unix_name("missing")), ENOENT);
    FAILS(connect_to(other, unix_name(".")), ECONNREFUSED);
    FAILS(connect_to(OK(socket(AF_UNIX, SOCK_DGRAM, 0)), unix_name("door")), EPROTOTYPE);

    OK(rename("door", "gate"));
    int client = connected(SOCK_STREAM, unix_name("gate"));
    put(client, "early");
    struct address from = {.length = sizeof from.local};
    int server = OK(accept(listener, &from.any, &from.length));
    SAME_ADDRESS(from, unix_name(""));
    SAME_TEXT(received(server, 0), "early");
    SAME_TEXT(peer_of(client).local.sun_path, "door");
    EQUAL(name_of(server).length, sizeof(sa_family_t) + sizeof "door");
    FAILS(connect_to(client, unix_name("gate")), EISCONN);

    OK(chmod("gate", 0755));
    SUCCEEDS(CHILD(become_nobody(); FAILS(connect_to(other, unix_name("gate")), EACCES)));
    close(server);
    connected(SOCK_STREAM, unix_name("gate"));
    close(listener);
    FAILS(connect_to(other, unix_name("gate")), ECONNREFUSED);
}

FILE_TEST(a_path_gets_the_permissions_that_its_socket_was_given) {
    int fd = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    OK(fchmod(fd, 0660));
    umask(0020);
    OK(bind_to(fd, unix_name("door")));
    EQUAL(stat_of("door").st_mode, S_IFSOCK | 0640);
}

/* Go's io.Copy between sockets gives up on any other error. */
TEST(a_socket_is_spliced_or_else_keeps_its_bytes_and_gives_einval) {
    struct pair pair = unix_pair(SOCK_STREAM);
    struct pipe pipe = new_pipe(0);
    put(pair.near, "x");
    FAILS(splice(pair.far, NULL, 99, NULL, 1, 0), EBADF);
    long moved = splice(pair.far, NULL, pipe.writer, NULL, 1, SPLICE_F_NONBLOCK);
    CHECK(moved == 1 || errno == EINVAL);
    EQUAL(asked(moved == 1 ? pipe.reader : pair.far, FIONREAD), 1);
}

TEST(an_abstract_name_goes_with_its_socket_and_can_be_made_up) {
    int first = bound(SOCK_DGRAM, unix_name("@name")), second = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    SAME_ADDRESS(name_of(first), unix_name("@name"));
    FAILS(bind_to(second, unix_name("@name")), EADDRINUSE);
    FAILS(bind_to(first, unix_name("@other")), EINVAL);
    close(first);
    FAILS(send_to(second, "x", unix_name("@name")), ECONNREFUSED);
    OK(bind_to(second, unix_name("@name")));
    struct address made_up = name_of(bound(SOCK_DGRAM, unix_name("")));
    CHECK(made_up.length == 8 && !made_up.local.sun_path[0]);
    EQUAL(send_to(second, "x", made_up), 1);
}

TEST(a_full_backlog_holds_callers_back_and_closing_resets_them) {
    struct address address = unix_name("@busy");
    int listener = bound(SOCK_STREAM, address);
    OK(listen(listener, 1));
    connected(SOCK_STREAM, address);
    int second = connected(SOCK_STREAM, address);
    FAILS(connect_to(OK(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)), address), EAGAIN);
    pid_t third = CHILD(connected(SOCK_STREAM, address));
    nap();
    EQUAL(fcntl(OK(accept4(listener, NULL, NULL, SOCK_NONBLOCK)), F_GETFL), O_RDWR | O_NONBLOCK);
    SUCCEEDS(third);
    close(listener);
    FAILS(read(second, (char[1]){0}, 1), ECONNRESET);
}

TEST(accept_without_a_free_descriptor_leaves_the_connection_waiting) {
    int listener = listening(SOCK_STREAM, unix_name("@full"));
    int client = connected(SOCK_STREAM, unix_name("@full"));
    put(client, "kept");
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){client + 1, client + 1}));
    FAILS(accept(listener, NULL, NULL), EMFILE);
    close(client);
    SAME_TEXT(read_to_end(OK(accept(listener, NULL, NULL))), "kept");
}

TEST(a_stream_joins_writes_and_can_be_peeked_at) {
    struct pair pair = unix_pair(SOCK_STREAM);
    char text[7] = "";
    put(pair.near, "ab");
    EQUAL(writev(pair.near, (struct iovec[]){{"c", 1}, {"d", 1}}, 2), 2);
    EQUAL(asked(pair.far, FIONREAD), 4);
    SAME_TEXT(received(pair.far, MSG_PEEK), "abcd");
    CHILD(nap(); put(pair.near, "efg"));
    EQUAL(recv(pair.far, text, 6, MSG_WAITALL), 6);
    SAME_TEXT(text, "abcdef");
    SAME_TEXT(received(pair.far, 0), "g");
    EQUAL(asked(pair.near, TIOCOUTQ), 0);
    NOTHING_WAITS(pair.far);
}

TEST(a_blocking_write_goes_whole_and_in_order) {
    struct pair pair = unix_pair(SOCK_STREAM);
    long size = 2 << 20;
    char *bytes = pattern(size);
    pid_t writer = CHILD(EQUAL(write(pair.near, bytes, size), size));
    expect_bytes(pair.far, bytes, size);
    SUCCEEDS(writer);
    long sent = fill(pair.near);
    EQUAL(events_of(pair.near), 0);
    drain(pair.far, sent);
    EQUAL(events_of(pair.near), POLLOUT);
}

TEST(shutdown_and_close_end_a_stream_for_both_sides) {
    struct pair pair = unix_pair(SOCK_STREAM);
    put(pair.near, "last");
    OK(shutdown(pair.near, SHUT_WR));
    EQUAL(events_of(pair.far), POLLIN | POLLOUT | POLLRDHUP);
    SAME_TEXT(read_to_end(pair.far), "last");
    FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);
    DIES_OF(CHILD(send(pair.near, "x", 1, 0)), SIGPIPE);
    DIES_OF(CHILD(put(pair.near, "x")), SIGPIPE);
    put(pair.far, "unread");
    close(pair.near);
    EQUAL(events_of(pair.far), POLLIN | POLLOUT | POLLRDHUP | POLLHUP | POLLERR);
    EQUAL(option(pair.far, SOL_SOCKET, SO_ERROR), ECONNRESET);
    SAME_TEXT(read_to_end(pair.far), "");
}

TEST(a_signal_restarts_a_call_only_if_it_has_no_timeout) {
    struct pair pair = unix_pair(SOCK_STREAM);
    set_timeout(pair.far, SO_RCVTIMEO, 20);
    set_timeout(pair.far, SO_SNDTIMEO, 20);
    long start = nanoseconds(CLOCK_MONOTONIC);
    FAILS(read(pair.far, (char[1]){0}, 1), EAGAIN);
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 10 * MILLISECOND);
    long sent = OK(write(pair.far, private_pages(4096), 4096 * PAGE));
    CHECK(sent < 4096 * PAGE);
    FAILS(write(pair.far, "x", 1), EAGAIN);

    set_timeout(pair.far, SO_RCVTIMEO, 100000);
    keep_interrupting(SA_RESTART);
    FAILS(read(pair.far, (char[1]){0}, 1), EINTR);
    set_timeout(pair.far, SO_RCVTIMEO, 0);
    CHILD(nap(); put(pair.near, "x"));
    SAME_TEXT(received(pair.far, 0), "x");
}

TEST(datagrams_and_packets_keep_their_bounds) {
    for (int *type = (int[]){SOCK_DGRAM, SOCK_SEQPACKET, 0}; *type; type++) {
        struct pair pair = unix_pair(*type);
        char text[3] = "";
        struct msghdr message = {.msg_iov = &(struct iovec){text, 2}, .msg_iovlen = 1};
        put(pair.near, "first"), put(pair.near, ""), put(pair.near, "third");
        EQUAL(recv(pair.far, NULL, 0, MSG_PEEK | MSG_TRUNC), 5);
        EQUAL(recvmsg(pair.far, &message, 0), 2);
        CHECK(!strcmp(text, "fi") && message.msg_flags == MSG_TRUNC);
        SAME_TEXT(received(pair.far, 0), "");
        SAME_TEXT(received(pair.far, 0), "third");
        FAILS(write(pair.near, private_pages(4096), 4096 * PAGE), EMSGSIZE);
        char *edge = private_pages(2) + PAGE;
        OK(munmap(edge, PAGE));
        FAILS(write(pair.near, edge - 1, 2), EFAULT);
        NOTHING_WAITS(pair.far);
        close(pair.far);
        FAILS(send(pair.near, "x", 1, MSG_NOSIGNAL), *type == SOCK_DGRAM ? ECONNREFUSED : EPIPE);
    }
}

TEST(a_datagram_names_its_sender_and_a_connected_socket_hears_only_its_peer) {
    int server = bound(SOCK_DGRAM, unix_name("@server"));
    int client = bound(SOCK_DGRAM, unix_name("@client"));
    struct address from = {.length = sizeof from.local};
    FAILS(write(client, "x", 1), ENOTCONN);
    EQUAL(send_to(client, "hello", unix_name("@server")), 5);
    EQUAL(recvfrom(server, (char[8]){0}, 8, 0, &from.any, &from.length), 5);
    SAME_ADDRESS(from, unix_name("@client"));
    OK(connect_to(server, from));
    FAILS(send_to(OK(socket(AF_UNIX, SOCK_DGRAM, 0)), "x", unix_name("@server")), EPERM);
    OK(connect(server, &(struct sockaddr){AF_UNSPEC, ""}, sizeof(struct sockaddr)));
    FAILS(getpeername(server, &from.any, &from.length), ENOTCONN);
}

TEST(a_datagram_waits_for_room_at_its_receiver) {
    int server = bound(SOCK_DGRAM, unix_name("@slow")), count = 0;
    int client = connected(SOCK_DGRAM, unix_name("@slow"));
    while (send(client, "x", 1, MSG_DONTWAIT) == 1) count++;
    CHECK(errno == EAGAIN && events_of(client) == 0);
    pid_t sender = CHILD(put(client, "last"));
    nap();
    while (count--) SAME_TEXT(received(server, 0), "x");
    SAME_TEXT(received(server, 0), "last");
    SUCCEEDS(sender);
}

TEST(messages_go_and_come_in_batches) {
    struct pair pair = unix_pair(SOCK_DGRAM);
    char texts[3][4] = {"a", "bc"};
    struct iovec vectors[] = {{texts[0], 1}, {texts[1], 2}, {texts[2], 3}};
    struct mmsghdr batch[3] = {0};
    for (int i = 0; i < 3; i++)
        batch[i].msg_hdr = (struct msghdr){.msg_iov = &vectors[i], .msg_iovlen = 1};
    EQUAL(sendmmsg(pair.near, batch, 2, 0), 2);
    EQUAL(batch[1].msg_len, 2);
    EQUAL(recvmmsg(pair.far, batch + 1, 2, 0, NULL), 2);
    CHECK(batch[1].msg_len == 1 && batch[2].msg_len == 2 && !strcmp(texts[2], "bc"));
    put(pair.near, "x");
    EQUAL(recvmmsg(pair.far, batch, 3, MSG_WAITFORONE, NULL), 1);
    FAILS(recvmmsg(pair.far, batch, 3, MSG_DONTWAIT, NULL), EAGAIN);
}
