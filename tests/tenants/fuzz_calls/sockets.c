/* Recipes for sockets. The compartment has no network, so only its own loopback can be reached. */
#include "fuzz.h"
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/un.h>

static long any_socket(void) { return from(one_in(6) ? LISTENER : SOCKET); }
static long room(void) { return INTS(ONE_OF(128, 128, below(32))); }
static long kind(void) { return ONE_OF(SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET) | MAYBE(SOCK_NONBLOCK); }

static long flags(void) {
    return MAYBE(MSG_DONTWAIT) | MAYBE(some_of(MSG_OOB | MSG_PEEK | MSG_TRUNC | MSG_WAITALL | MSG_MORE | MSG_EOR | some_of(MSG_ERRQUEUE)));
}

static long address_for(long socket) {
    int family = AF_UNSPEC, port = htons(ONE_OF(0, 2000, 2000, 2001));
    if (!one_in(12)) getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    switch (family) {
    case AF_INET: return STRUCT(struct sockaddr_in, AF_INET, port, {MAYBE(htonl(INADDR_LOOPBACK))}, {0});
    case AF_INET6:
        return one_in(4) ? INTS(AF_INET6 | port << 16, 0, 0, 0, htonl(0xffff), htonl(INADDR_LOOPBACK), 0)
                         : STRUCT(struct sockaddr_in6, AF_INET6, port, 0, one_in(3) ? in6addr_any : in6addr_loopback, 0);
    case AF_UNIX: return STRUCT(struct sockaddr_un, AF_UNIX, {ONE_OF(0, 's'), 'a' + below(2)});
    default: return STRUCT(struct sockaddr_nl, family, 0, 0, some_of(1));
    }
}

static long control(void) {
    switch (below(4)) {
    case 0: return LONGS(28, PAIR(SOL_SOCKET, SCM_CREDENTIALS), PAIR(getpid(), user()), user());
    case 1: return LONGS(ONE_OF(20, 28, 36), PAIR(ONE_OF(SOL_IP, SOL_IPV6), ONE_OF(1, 2, 8, 50, 52, 67)), below(2), 0, 0);
    default: return LONGS(24, PAIR(SOL_SOCKET, SCM_RIGHTS), PAIR(descriptor(), any_socket()));
    }
}

static struct msghdr message(long name, long (*extra)(void)) {
    struct msghdr made = {.msg_name = (void *)name, .msg_namelen = name ? last_size : 0};
    made.msg_iov = (void *)vectors(), made.msg_iovlen = last_count;
    if (one_in(2)) made.msg_control = (void *)extra(), made.msg_controllen = last_size;
    return made;
}

static struct msghdr outgoing(long socket) { return message(one_in(2) ? address_for(socket) : 0, control); }
static struct msghdr incoming(void) { return message(MAYBE(output()), buffer); }

/* A level and a name, which are likely to be ones that this socket has. */
static long option(long socket) {
    for (;;) {
        int level = ONE_OF(SOL_SOCKET, SOL_IP, SOL_IPV6, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMPV6, SOL_NETLINK), name = below(80);
        if (one_in(16) || !getsockopt(socket, level, name, &(long){0}, &(socklen_t){8})) return PAIR(level, name);
    }
}

#define ON_SOCKET(name, ...) RECIPE { long socket = any_socket(); TRY(name, socket, __VA_ARGS__); }
#define ON_OPTION(name, ...) \
    RECIPE { long socket = any_socket(), it = option(socket); TRY(name, socket, (int)it, it >> 32, __VA_ARGS__); }

MAKES(SOCKET, socket, ONE_OF(AF_UNIX, AF_INET, AF_INET6), kind())
MAKES(SOCKET, socket, ONE_OF(AF_INET, AF_INET6), ONE_OF(SOCK_RAW, SOCK_DGRAM), ONE_OF(IPPROTO_ICMP, IPPROTO_ICMPV6))
RECIPE {
    int *ends = (int *)output();
    if (!TRY(socketpair, AF_UNIX, kind(), 0, (long)ends)) keep(SOCKET, ends[0]), keep(SOCKET, ends[1]);
}
ON_SOCKET(bind, address_for(socket), last_size)
ON_SOCKET(connect, address_for(socket), last_size)
RECIPE {
    long name = output(), length = INTS(128);
    if (!TRY(getsockname, from(ONE_OF(LISTENER, SOCKET)), name, length)) TRY(connect, any_socket(), name, *(int *)length);
}
RECIPE { long socket = any_socket(); if (!TRY(listen, socket, below(4))) keep(LISTENER, socket); }
MAKES(SOCKET, accept, from(LISTENER), MAYBE(output()), room())
MAKES(SOCKET, accept4, from(LISTENER), MAYBE(output()), room(), some_of(SOCK_NONBLOCK | SOCK_CLOEXEC))
CALL(getpeername, any_socket(), output(), room())
CALL(sendto, any_socket(), buffer(), last_size, flags())
ON_SOCKET(sendto, buffer(), last_size, flags(), address_for(socket), last_size)
ON_SOCKET(sendto, LONGS(ONE_OF(8, 128), 0), last_size, flags(), address_for(socket), last_size)
ON_SOCKET(sendmsg, ARRAY(struct msghdr, outgoing(socket)), flags())
ON_SOCKET(sendmmsg, SEVERAL(struct mmsghdr, outgoing(socket), 0), last_count, flags())
CALL(recvfrom, any_socket(), buffer(), last_size, flags(), MAYBE(output()), room())
CALL(recvmsg, any_socket(), ARRAY(struct msghdr, incoming()), flags())
CALL(recvmmsg, any_socket(), SEVERAL(struct mmsghdr, incoming(), 0), last_count, flags() | some_of(MSG_WAITFORONE), MAYBE(duration()))
ON_OPTION(setsockopt, INTS(ONE_OF(0, 1, 1, size(), edge())), 4)
ON_OPTION(setsockopt, LONGS(offset(), below(999), 0, 0), ONE_OF(8, 16, below(33)))
ON_OPTION(getsockopt, output(), room())
CALL(ioctl, any_socket(), ONE_OF(FIONREAD, TIOCOUTQ, 0x8901 + below(0x50)), STRUCT(struct ifreq, .ifr_name = "lo"))
CALL(ioctl, any_socket(), SIOCGIFCONF, LONGS(size(), MAYBE(output())))
CALL(shutdown, any_socket(), below(3))
CALL(close, any_socket())
RECIPE {
    long socket = keep(SOCKET, TRY(socket, AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, ONE_OF(NETLINK_ROUTE, NETLINK_SOCK_DIAG)));
    long type = ONE_OF(RTM_GETLINK, RTM_GETADDR, RTM_GETROUTE, 20, below(100)), length = ONE_OF(20, 32, 40, 72);
    long header = type | (NLM_F_REQUEST | MAYBE(NLM_F_DUMP) | some_of(NLM_F_ACK)) << 16;
    long subject = ONE_OF(0, AF_UNIX, AF_INET, AF_INET6) | ONE_OF(0, IPPROTO_TCP, IPPROTO_UDP) << 8;
    TRY(sendto, socket, ARRAY(int, length, header, 1, 0, subject, ONE_OF(0, 1, -1), 0, below(64), 8 | below(5) << 16, [17] = 0), length);
    TRY(recvfrom, socket, buffer(), last_size, flags());
}
