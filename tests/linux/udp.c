/* udp(7) and raw ICMP, over the loopback interface. */
#include "sockets.h"
#include <netinet/ip_icmp.h>

static int new_udp(int family) { return OK(socket(family, SOCK_DGRAM, 0)); }
static int receiver(int family) { return bound(SOCK_DGRAM, ip(loopback(family), 0)); }

static struct address sender_of_next(int fd) {
    struct address from = {.length = sizeof from.local};
    OK(recvfrom(fd, (char[1]){0}, 1, 0, &from.any, &from.length));
    return from;
}

/* The one control message that comes with the next datagram. */
static void *control_of_next(int fd, int level, int type) {
    struct msghdr message = {.msg_control = malloc(256), .msg_controllen = 256};
    OK(recvmsg(fd, &message, 0));
    struct cmsghdr *control = CMSG_FIRSTHDR(&message);
    CHECK(control && control->cmsg_level == level && control->cmsg_type == type);
    return CMSG_DATA(control);
}

TEST(a_datagram_names_its_sender_who_can_be_answered) {
    EACH_FAMILY(family) {
        int server = receiver(family), client = new_udp(family);
        EQUAL(events_of(server), POLLOUT);
        FAILS(write(client, "x", 1), EDESTADDRREQ);
        EQUAL(send_to(client, "ping", name_of(server)), 4);
        SAME_TEXT(host_of(name_of(client)), family == AF_INET ? "0.0.0.0" : "::");
        struct address from = sender_of_next(server);
        SAME_ADDRESS(from, ip(loopback(family), port_of(name_of(client))));
        CHILD(nap(); OK(send_to(server, "pong", from)));
        SAME_TEXT(received(client, 0), "pong");
        FAILS(listen(server, 1), EOPNOTSUPP);
        FAILS(send_to(client, "x", ip(loopback(family), 0)), EINVAL);
    }
}

TEST(datagrams_keep_their_bounds_and_may_be_cut) {
    int server = receiver(AF_INET), client = connected(SOCK_DGRAM, name_of(server));
    char text[3] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){text, 2}, .msg_iovlen = 1};
    EQUAL(writev(client, (struct iovec[]){{"fir", 3}, {"st", 2}}, 2), 5);
    put(client, ""), put(client, "third");
    EQUAL(recv(server, NULL, 0, MSG_PEEK | MSG_TRUNC), 5);
    EQUAL(asked(server, FIONREAD), 5);
    EQUAL(recvmsg(server, &message, 0), 2);
    CHECK(!strcmp(text, "fi") && message.msg_flags == MSG_TRUNC);
    SAME_TEXT(received(server, 0), "");
    SAME_TEXT(received(server, MSG_WAITALL), "third");
    char *edge = private_pages(2) + PAGE;
    OK(munmap(edge, PAGE));
    FAILS(write(client, edge - 1, 2), EFAULT);
    NOTHING_WAITS(server);
}

TEST(the_largest_datagram_arrives_whole) {
    EACH_FAMILY(family) {
        int server = receiver(family), client = connected(SOCK_DGRAM, name_of(server));
        long largest = family == AF_INET ? 65507 : 65527;
        char *bytes = pattern(largest + 1);
        FAILS(write(client, bytes, largest + 1), EMSGSIZE);
        EQUAL(write(client, bytes, largest), largest);
        expect_bytes(server, bytes, largest);
    }
}

TEST(a_connected_socket_hears_only_its_peer_until_it_is_disconnected) {
    int peer = receiver(AF_INET), stranger = receiver(AF_INET);
    int fd = bound(SOCK_DGRAM, ip("0.0.0.0", 7000));
    OK(connect_to(fd, name_of(peer)));
    SAME_ADDRESS(name_of(fd), ip("127.0.0.1", 7000));
    SAME_ADDRESS(peer_of(fd), name_of(peer));
    OK(send_to(stranger, "lost", name_of(fd))), OK(send_to(peer, "heard", name_of(fd)));
    SAME_TEXT(received(fd, 0), "heard");
    OK(connect(fd, &(struct sockaddr){AF_UNSPEC, ""}, sizeof(struct sockaddr)));
    SAME_ADDRESS(name_of(fd), ip("0.0.0.0", 7000));
    OK(send_to(stranger, "found", ip("127.0.0.1", 7000)));
    SAME_TEXT(received(fd, 0), "found");
}

TEST(only_a_connected_socket_is_told_of_a_closed_port) {
    EACH_FAMILY(family) {
        struct address closed = ip(loopback(family), 7000);
        int loose = new_udp(family), fd = connected(SOCK_DGRAM, closed);
        OK(send_to(loose, "x", closed));
        put(fd, "x");
        FAILS(read(fd, (char[1]){0}, 1), ECONNREFUSED);
        put(fd, "x");
        await(fd, 0);
        EQUAL(events_of(fd), POLLOUT | POLLERR);
        FAILS(write(fd, "x", 1), ECONNREFUSED);
        NOTHING_WAITS(fd);
        NOTHING_WAITS(loose);
    }
}

TEST(shutdown_ends_reading_and_writing_without_a_signal) {
    int fd = connected(SOCK_DGRAM, name_of(receiver(AF_INET)));
    pid_t reader = CHILD(SAME_TEXT(received(fd, 0), ""));
    nap();
    OK(shutdown(fd, SHUT_RDWR));
    SUCCEEDS(reader);
    FAILS(write(fd, "x", 1), EPIPE);
    FAILS(shutdown(new_udp(AF_INET), SHUT_RD), ENOTCONN);
}

TEST(a_full_buffer_drops_the_newest_datagrams) {
    int server = receiver(AF_INET), client = connected(SOCK_DGRAM, name_of(server)), count = 0;
    set_option(server, SOL_SOCKET, SO_RCVBUF, 8192);
    for (int i = 0; i < 200; i++) put(client, format("%-1000d", i));
    await(server, POLLIN);
    for (; events_of(server) & POLLIN; count++) EQUAL(atoi(received(server, 0)), count);
    CHECK(count < 100);
    put(client, "again");
    SAME_TEXT(received(server, 0), "again");
}

TEST(a_port_is_shared_only_by_those_who_all_ask) {
    for (int *name = (int[]){SO_REUSEADDR, SO_REUSEPORT, 0}; *name; name++) {
        int first = new_udp(AF_INET), second = new_udp(AF_INET);
        set_option(first, SOL_SOCKET, *name, 1);
        OK(bind_to(first, ip("0.0.0.0", 0)));
        struct address address = ip("127.0.0.1", port_of(name_of(first)));
        FAILS(bind_to(second, address), EADDRINUSE);
        set_option(second, SOL_SOCKET, *name, 1);
        OK(bind_to(second, address));
        OK(send_to(first, "nearest", address));
        SAME_TEXT(received(second, 0), "nearest");
        close(second);
        OK(send_to(first, "left", address));
        SAME_TEXT(received(first, 0), "left");
    }
}

TEST(an_ipv6_socket_speaks_ipv4_unless_told_not_to) {
    int both = bound(SOCK_DGRAM, ip("::", 0)), v4 = receiver(AF_INET), only = new_udp(AF_INET6);
    OK(send_to(v4, "x", ip("127.0.0.1", port_of(name_of(both)))));
    struct address mapped = sender_of_next(both);
    SAME_ADDRESS(mapped, ip("::ffff:127.0.0.1", port_of(name_of(v4))));
    OK(send_to(both, "back", mapped));
    SAME_TEXT(received(v4, 0), "back");
    set_option(only, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    FAILS(send_to(only, "x", mapped), ENETUNREACH);
}

TEST(packet_info_tells_the_destination_and_chooses_the_source) {
    int server = bound(SOCK_DGRAM, ip("0.0.0.0", 0)), client = receiver(AF_INET);
    set_option(server, IPPROTO_IP, IP_PKTINFO, 1);
    OK(send_to(client, "x", ip("127.0.0.5", port_of(name_of(server)))));
    struct in_pktinfo *info = control_of_next(server, IPPROTO_IP, IP_PKTINFO);
    SAME_TEXT(inet_ntoa(info->ipi_addr), "127.0.0.5");
    EQUAL(info->ipi_ifindex, 1);
    struct address to = name_of(client);
    struct msghdr answer = {&to, to.length, NULL, 0, (char *)info - CMSG_LEN(0),
                            CMSG_SPACE(sizeof *info), 0};
    OK(sendmsg(server, &answer, 0));
    SAME_TEXT(host_of(sender_of_next(client)), "127.0.0.5");

    server = receiver(AF_INET6);
    set_option(server, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    OK(send_to(server, "x", name_of(server)));
    struct in6_pktinfo *info6 = control_of_next(server, IPPROTO_IPV6, IPV6_PKTINFO);
    CHECK(IN6_IS_ADDR_LOOPBACK(&info6->ipi6_addr) && info6->ipi6_ifindex == 1);
}

TEST(a_datagram_can_bring_its_time) {
    int fd = receiver(AF_INET);
    long before = nanoseconds(CLOCK_REALTIME);
    set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    OK(send_to(fd, "x", name_of(fd)));
    struct timespec *time = control_of_next(fd, SOL_SOCKET, SCM_TIMESTAMPNS);
    CHECK(time->tv_sec * SECOND + time->tv_nsec >= before - SECOND);
}

TEST(the_options_for_sending_to_a_group_are_kept) {
    int fd = new_udp(AF_INET6);
    CHECK(option(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS) == 1 && option(fd, IPPROTO_IP, IP_MULTICAST_LOOP));
    set_option(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, 7);
    set_option(fd, IPPROTO_IP, IP_MULTICAST_LOOP, 0);
    CHECK(option(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS) == 7 && !option(fd, IPPROTO_IP, IP_MULTICAST_LOOP));
}

TEST(each_datagram_is_an_edge) {
    int fd = receiver(AF_INET), epoll = epoll_on(fd, EPOLLIN | EPOLLET);
    for (int i = 0; i < 2; i++) {
        OK(send_to(fd, "x", name_of(fd)));
        EQUAL(next_events(epoll, -1), EPOLLIN);
        EQUAL(next_events(epoll, 0), 0);
    }
}

TEST(the_loopback_answers_a_ping_from_a_raw_socket) {
    int fd = OK(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP));
    struct icmphdr request = {ICMP_ECHO, 0, ~(ICMP_ECHO + 7 + 1), {.echo = {7, 1}}};
    struct { struct iphdr ip; struct icmphdr icmp; } answer;
    struct address to = ip("127.0.0.1", 0);
    OK(sendto(fd, &request, sizeof request, 0, &to.any, to.length));
    do EQUAL(read(fd, &answer, sizeof answer), sizeof answer);
    while (answer.icmp.type == ICMP_ECHO);
    CHECK(answer.icmp.type == ICMP_ECHOREPLY && answer.icmp.un.echo.id == 7);
    EQUAL(answer.ip.saddr, to.v4.sin_addr.s_addr);
    become_nobody();
    FAILS(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP), EPERM);
}
