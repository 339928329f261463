/* Listing interfaces and routes, where there is only `lo`. See rtnetlink(7) and netdevice(7). */
#include "sockets.h"
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>

#define RUNNING_LOOPBACK (IFF_UP | IFF_LOOPBACK | IFF_RUNNING)

static int route_socket(void) { return OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)); }

/* Returns the first answer. */
static struct nlmsghdr *ask(int fd, int type, int flags, const void *body, size_t size) {
    struct nlmsghdr header = {NLMSG_LENGTH(size), type, NLM_F_REQUEST | flags, 42, 0};
    OK(writev(fd, (struct iovec[]){{&header, sizeof header}, {(void *)body, size}}, 2));
    long length = OK(recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC));
    struct nlmsghdr *answer = malloc(length);
    EQUAL(read(fd, answer, length), length);
    EQUAL(answer->nlmsg_seq, 42);
    return answer;
}

static int error_in(struct nlmsghdr *answer) {
    EQUAL(answer->nlmsg_type, NLMSG_ERROR);
    return -((struct nlmsgerr *)NLMSG_DATA(answer))->error;
}

static void *attribute(struct nlmsghdr *answer, size_t header_size, int type) {
    int left = NLMSG_PAYLOAD(answer, header_size);
    struct rtattr *it = NLMSG_DATA(answer) + header_size;
    for (; RTA_OK(it, left); it = RTA_NEXT(it, left))
        if (it->rta_type == type) return RTA_DATA(it);
    FAIL("there is no attribute %d", type);
}

TEST(the_c_library_finds_the_loopback_and_its_addresses) {
    struct ifaddrs *list;
    char *found = "";
    OK(getifaddrs(&list));
    for (; list; list = list->ifa_next) {
        if (strcmp(list->ifa_name, "lo") || list->ifa_addr->sa_family == AF_PACKET) continue;
        struct address address, mask;
        memcpy(&address, list->ifa_addr, sizeof address.v6);
        memcpy(&mask, list->ifa_netmask, sizeof mask.v6);
        EQUAL(list->ifa_flags & 0xffff, RUNNING_LOOPBACK);
        found = format("%s%s/%.9s ", found, host_of(address), host_of(mask));
    }
    SAME_TEXT(found, "127.0.0.1/255.0.0.0 ::1/ffff:ffff ");
    SAME_TEXT(if_nameindex()->if_name, "lo");
    SAME_TEXT(if_indextoname(1, (char[IF_NAMESIZE]){0}), "lo");
    CHECK(if_nametoindex("lo") == 1 && if_nametoindex("eth0") == 0);
}

TEST(one_link_or_route_can_be_asked_for) {
    int fd = route_socket();
    struct ifinfomsg link = {.ifi_index = 1};
    struct nlmsghdr *answer = ask(fd, RTM_GETLINK, 0, &link, sizeof link);
    CHECK(answer->nlmsg_type == RTM_NEWLINK && (pid_t)answer->nlmsg_pid == getpid());
    SAME_TEXT(attribute(answer, sizeof link, IFLA_IFNAME), "lo");
    EQUAL(*(int *)attribute(answer, sizeof link, IFLA_MTU), 65536);
    link.ifi_index = 999;
    EQUAL(error_in(ask(fd, RTM_GETLINK, 0, &link, sizeof link)), ENODEV);

    struct {
        struct rtmsg header;
        struct rtattr attribute;
        uint8_t address[4];
    } route = {{.rtm_family = AF_INET, 32}, {RTA_LENGTH(4), RTA_DST}, {127, 0, 0, 9}};
    answer = ask(fd, RTM_GETROUTE, 0, &route, sizeof route);
    EQUAL(((struct rtmsg *)NLMSG_DATA(answer))->rtm_type, RTN_LOCAL);
    EQUAL(*(int *)attribute(answer, sizeof route.header, RTA_OIF), 1);
    route.address[0] = 10;
    EQUAL(error_in(ask(fd, RTM_GETROUTE, 0, &route, sizeof route)), ENETUNREACH);
}

TEST(each_route_socket_has_a_port_of_its_own) {
    struct sockaddr_nl name = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
    int first = route_socket(), second = route_socket();
    OK(bind(first, (void *)&name, sizeof name));
    OK(getsockname(first, (void *)&name, &(socklen_t){sizeof name}));
    CHECK((pid_t)name.nl_pid == getpid() && name.nl_groups == RTMGRP_LINK);
    FAILS(bind(second, (void *)&name, sizeof name), EADDRINUSE);
    CHECK(ask(second, RTM_GETADDR, NLM_F_DUMP, &(int){AF_INET}, 4)->nlmsg_pid != name.nl_pid);
    EQUAL(write(first, "\377\377\0\0 is far too long", 20), 20);
    NOTHING_WAITS(first);
}

TEST(changes_are_refused) {
    become_nobody();
    struct ifinfomsg link = {.ifi_index = 1, .ifi_change = IFF_UP};
    EQUAL(error_in(ask(route_socket(), RTM_NEWLINK, NLM_F_ACK, &link, sizeof link)), EPERM);
    FAILS(ioctl(route_socket(), SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo"}), EPERM);
}

TEST(ioctls_describe_the_loopback) {
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    struct ifreq query = {.ifr_name = "lo"}, all[4];
    OK(ioctl(fd, SIOCGIFFLAGS, &query));
    EQUAL(query.ifr_flags, RUNNING_LOOPBACK);
    OK(ioctl(fd, SIOCGIFMTU, &query));
    EQUAL(query.ifr_mtu, 65536);
    OK(ioctl(fd, SIOCGIFHWADDR, &query));
    EQUAL(query.ifr_hwaddr.sa_family, ARPHRD_LOOPBACK);
    OK(ioctl(fd, SIOCGIFNETMASK, &query));
    SAME_TEXT(host_of((struct address){.any = query.ifr_netmask}), "255.0.0.0");
    FAILS(ioctl(fd, SIOCGIFMTU, &(struct ifreq){.ifr_name = "missing"}), ENODEV);
    for (int pass = 0; pass < 2; pass++) {
        struct ifconf listing = {sizeof all, {.ifcu_req = pass ? all : NULL}};
        OK(ioctl(fd, SIOCGIFCONF, &listing));
        EQUAL(listing.ifc_len, sizeof *all);
    }
    SAME_TEXT(host_of((struct address){.any = all[0].ifr_addr}), "127.0.0.1");
}

TEST(the_loopback_has_no_speed) {
    struct ifreq request = {.ifr_name = "lo", .ifr_data = (void *)&(struct ethtool_cmd){.cmd = ETHTOOL_GSET}};
    FAILS(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCETHTOOL, &request), EOPNOTSUPP);
}

TEST(proc_lists_the_loopback_and_counts_its_packets) {
    long bytes, packets;
    int fd = bound(SOCK_DGRAM, ip("127.0.0.1", 0));
    OK(send_to(fd, "counted", name_of(fd)));
    await(fd, POLLIN);
    char *line = strstr(read_file("/proc/net/dev"), "\n    lo:");
    EQUAL(sscanf(line, " lo: %ld %ld", &bytes, &packets), 2);
    CHECK(packets == 1 && bytes >= 7);
    SAME_TEXT(read_file("/proc/net/if_inet6"),
              "00000000000000000000000000000001 01 80 10 80       lo\n");
    CHECK(!strncmp(read_file("/proc/net/route"), "Iface\tDestination\tGateway", 25));
    SAME_TEXT(read_file("/proc/sys/net/core/somaxconn"), "4096\n");
}
