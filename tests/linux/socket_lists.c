/* The lists that netstat, lsof and ss read. See proc_net(5) and sock_diag(7). */
#include "sockets.h"
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stddef.h>

/* The line for a socket without its first word, or NULL. The inode is the word at `column`. */
static char *line_of(const char *table, int column, long inode) {
    char *text = read_file(format("/proc/net/%s", table));
    for (char *line; (line = strsep(&text, "\n"));) {
        char *words = strdup(line), *word = strtok(words, " ");
        for (int i = 0; word && i < column; i++) word = strtok(NULL, " ");
        if (word && atol(word) == inode) return strchr(line, ':') + 2;
    }
    return NULL;
}

static char *inet_line(const char *table, int fd) { return line_of(table, 9, fstat_of(fd).st_ino); }

#define STARTS_WITH(line, ...) ({ \
    char *line_ = (line), *start_ = format(__VA_ARGS__); \
    SAME_TEXT(line_ ? strndup(line_, strlen(start_)) : NULL, start_); \
})

/* Returns the answer that has the socket's inode number at `offset`, or NULL. */
static struct nlmsghdr *diagnosis(void *request, size_t size, size_t offset, int socket_fd) {
    int fd = OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG));
    struct nlmsghdr header = {NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 1, 0};
    OK(writev(fd, (struct iovec[]){{&header, sizeof header}, {request, size}}, 2));
    for (;;) {
        struct nlmsghdr *answer = malloc(2 * PAGE);
        for (int left = OK(read(fd, answer, 2 * PAGE)); left; answer = NLMSG_NEXT(answer, left)) {
            CHECK(NLMSG_OK(answer, left));
            if (answer->nlmsg_type == NLMSG_DONE) return NULL;
            EQUAL(answer->nlmsg_type, SOCK_DIAG_BY_FAMILY);
            uint32_t inode = *(uint32_t *)(NLMSG_DATA(answer) + offset);
            if (inode == fstat_of(socket_fd).st_ino) return answer;
        }
    }
}

TEST(proc_lists_tcp_listeners_and_connections) {
    int listener = listening(SOCK_STREAM, ip("0.0.0.0", 0)), port = port_of(name_of(listener));
    int client = connected(SOCK_STREAM, ip("127.0.0.1", port)), own = port_of(name_of(client));
    await(listener, POLLIN);
    STARTS_WITH(inet_line("tcp", listener), "00000000:%04X 00000000:0000 0A 00000000:00000001", port);
    int server = OK(accept(listener, NULL, NULL));
    put(client, "abc");
    await(server, POLLIN);
    STARTS_WITH(inet_line("tcp", server), "0100007F:%04X 0100007F:%04X 01 00000000:00000003", port, own);
    OK(shutdown(server, SHUT_WR));
    await(client, POLLRDHUP);
    STARTS_WITH(inet_line("tcp", client), "0100007F:%04X 0100007F:%04X 08", own, port);
    CHECK(!inet_line("tcp6", listener) && !inet_line("udp", listener));
    CHECK(!inet_line("tcp", OK(socket(AF_INET, SOCK_STREAM, 0))));
}

TEST(proc_counts_the_sockets_in_use) {
    int before, after;
    EQUAL(sscanf(strstr(read_file("/proc/net/sockstat"), "UDP:"), "UDP: inuse %d", &before), 1);
    bound(SOCK_DGRAM, ip("127.0.0.1", 0));
    EQUAL(sscanf(strstr(read_file("/proc/net/sockstat"), "UDP:"), "UDP: inuse %d", &after), 1);
    EQUAL(after, before + 1);
}

TEST(proc_lists_udp_sockets_once_they_have_a_port) {
    int fd = OK(socket(AF_INET6, SOCK_DGRAM, 0));
    CHECK(!inet_line("udp6", fd));
    OK(bind_to(fd, ip("::1", 0)));
    int port = port_of(name_of(fd));
    STARTS_WITH(inet_line("udp6", fd), "%024d01000000:%04X %032d:0000 07", 0, port, 0);
    long inode = fstat_of(fd).st_ino;
    close(fd);
    CHECK(!line_of("udp6", 9, inode));
}

TEST(proc_lists_unix_sockets_with_their_names) {
    enter_scratch_folder("/tmp");
    long listener = fstat_of(listening(SOCK_STREAM, unix_name("path"))).st_ino;
    long hidden = fstat_of(bound(SOCK_DGRAM, unix_name("@hidden"))).st_ino;
    struct pair pair = unix_pair(SOCK_SEQPACKET);
    long near = fstat_of(pair.near).st_ino;
    SAME_TEXT(line_of("unix", 6, listener) + 18, format("00010000 0001 01 %5ld path", listener));
    SAME_TEXT(line_of("unix", 6, hidden) + 18, format("00000000 0002 01 %5ld @hidden", hidden));
    SAME_TEXT(line_of("unix", 6, near) + 18, format("00000000 0005 03 %5ld", near));
    close(pair.near);
    CHECK(!line_of("unix", 6, near));
}

TEST(netlink_lists_the_tcp_sockets_in_the_states_asked_for) {
    int listener = -1;
    for (int i = 0; i < 200; i++) listener = listening(SOCK_STREAM, ip("127.0.0.1", 0));
    struct inet_diag_req_v2 request = {AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN};
    size_t offset = offsetof(struct inet_diag_msg, idiag_inode);
    struct nlmsghdr *answer = diagnosis(&request, sizeof request, offset, listener);
    CHECK(answer);
    struct inet_diag_msg *found = NLMSG_DATA(answer);
    EQUAL(ntohs(found->id.idiag_sport), port_of(name_of(listener)));
    EQUAL(ntohl(found->id.idiag_src[0]), INADDR_LOOPBACK);
    CHECK(found->idiag_state == TCP_LISTEN && found->idiag_wqueue == 128);
    request.idiag_states = 1 << TCP_ESTABLISHED;
    CHECK(!diagnosis(&request, sizeof request, offset, listener));
}

TEST(netlink_names_a_unix_sockets_peer) {
    struct pair pair = unix_pair(SOCK_STREAM);
    struct unix_diag_req request = {AF_UNIX, .udiag_states = ~0, .udiag_show = UDIAG_SHOW_PEER};
    size_t offset = offsetof(struct unix_diag_msg, udiag_ino);
    struct nlmsghdr *answer = diagnosis(&request, sizeof request, offset, pair.near);
    CHECK(answer);
    struct rtattr *first = NLMSG_DATA(answer) + sizeof(struct unix_diag_msg);
    EQUAL(first->rta_type, UNIX_DIAG_PEER);
    EQUAL(*(uint32_t *)RTA_DATA(first), fstat_of(pair.far).st_ino);
}
