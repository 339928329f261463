/* A port of the switch. Packets go to a neighbour, to the tenant itself, and to the host's resolver. */
#include "../port.h"
#include "fuzz.h"
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>

enum { OWN, NEIGHBOUR, SERVICE, PARTIES, ECHO = 7, DNS = 53, ENOUGH = 128, STEPS = 1000 };

/* By whether it is IPv6. */
static unsigned char addresses[PARTIES][2][16];
/* The neighbour's last word on each of a few connections, so that the next segment is nearly right. */
static struct tcphdr heard[2][4];
static unsigned char packet[LARGEST + ENOUGH];

static int add_segment(struct tcphdr *segment, int port, struct tcphdr last) {
    bool opens = !last.th_flags || last.rst || one_in(16);
    int flags = opens ? TH_SYN : TH_ACK | some_of(TH_PUSH | some_of(TH_FIN | TH_URG | TH_RST)), options = opens ? 8 : 0;
    *segment = (struct tcphdr){.th_sport = htons(1024 + port), .th_dport = htons(ECHO), .th_off = 5 + options / 4, .th_flags = flags};
    segment->th_seq = htonl(opens ? edge() : ntohl(last.th_ack) + (one_in(4) ? ONE_OF(1, -1, 1000, edge()) : 0));
    segment->th_ack = htonl(ntohl(last.th_seq) + (last.syn || last.fin) + (one_in(4) ? below(100) : 0));
    segment->th_win = ONE_OF(0, -1, -1, any_word()), segment->th_urp = htons(below(8));
    memcpy(segment + 1, (char[]){2, 4, below(3), below(3), 1, 3, 3, below(20)}, options);
    return sizeof *segment + options;
}

static int make_packet(void) {
    bool six = one_in(2);
    int to = ONE_OF(NEIGHBOUR, NEIGHBOUR, NEIGHBOUR, OWN, SERVICE), port = below(4), start = six ? 40 : 20;
    int protocol = ONE_OF(IPPROTO_TCP, IPPROTO_TCP, IPPROTO_UDP, six ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
    int size = one_in(30) ? below(LARGEST - 60) : ONE_OF(0, 19, 19, below(200));
    unsigned char *inner = packet + start;
    memset(packet, 0, ENOUGH);
    if (protocol == IPPROTO_TCP) {
        size += add_segment((void *)inner, port, heard[six][port]);
    } else if (protocol == IPPROTO_UDP) {
        size += 8;
        memcpy(inner, (uint16_t[]){htons(1024 + port), htons(to == SERVICE ? DNS : ECHO + one_in(4)), htons(size)}, 6);
        memcpy(inner + 8, "\0\1\1\0\0\1\0\0\0\0\0\0\1a\0\0\1\0\1", 19);
    } else {
        size += 8, inner[0] = ONE_OF(six ? 128 : 8, six ? 1 : 3, any_word()), inner[1] = below(6);
        memcpy(inner + 8, record_at(in, 0)->bytes, 64);
    }
    if (six) memcpy(packet, (char[]){0x60, 0, 0, 0, size >> 8, size, protocol, 64}, 8);
    else memcpy(packet, (char[]){0x45, 0, (size + 20) >> 8, size + 20, 0, 0, 0, 0, 64, protocol}, 10);
    int width = six ? 16 : 4;
    memcpy(inner - 2 * width, addresses[OWN][six], width), memcpy(inner - width, addresses[to][six], width);
    while (one_in(4)) spoil(packet, start + (size < 40 ? size : 40));
    return start + size;
}

/* Returns whether anything came. */
static bool listen_to_answers(void) {
    int count = 0;
    for (; count < 64 && in->producer.position != in->consumer.position; count++) {
        struct record *record = record_at(in, in->consumer.position);
        bool six = record->bytes[0] >> 4 == 6;
        struct tcphdr *segment = (void *)record->bytes + (six ? 40 : 20);
        if (!record->refused && record->bytes[six ? 6 : 9] == IPPROTO_TCP) heard[six][ntohs(segment->th_dport) % 4] = *segment;
        advance(&in->consumer, record->length, &in->producer);
    }
    return count;
}

static bool step(void) {
    /* A corrupt ring may silence the port, so that is left for the end. */
    static int steps;
    bool is_reckless = ++steps > STEPS * 3 / 4;
    unsigned length = make_packet();
    if (out->producer.position - out->consumer.position <= RING - footprint(length)) {
        struct record *record = record_at(out, out->producer.position);
        *record = (struct record){length, one_in(8) ? edge() : 0, one_in(30)};
        memcpy(record->bytes, packet, length);
        if (is_reckless && one_in(30)) spoil(record, sizeof *record);
        advance(&out->producer, length, &out->consumer);
        if (one_in(20)) spoil(record->bytes, 64);
    } else if (one_in(8)) {
        out->producer.position = out->consumer.position;
    }
    if (is_reckless && one_in(30)) spoil((struct side *)out + below(4), 8);
    KERNEL(SignalRaise, doorbell);
    if (one_in(4)) usleep(50);
    return listen_to_answers();
}

static void find_own_addresses(void) {
    struct ifaddrs *each;
    for (OK(getifaddrs(&each)); each; each = each->ifa_next) {
        struct sockaddr_in *v4 = (void *)each->ifa_addr;
        struct sockaddr_in6 *v6 = (void *)each->ifa_addr;
        if (!v4 || !strcmp(each->ifa_name, "lo")) continue;
        if (v4->sin_family == AF_INET) memcpy(addresses[OWN][false], &v4->sin_addr, 4);
        if (v4->sin_family == AF_INET6 && !v6->sin6_scope_id) memcpy(addresses[OWN][true], &v6->sin6_addr, 16);
    }
}

/* port SEED NEIGHBOUR_V4 NEIGHBOUR_V6 */
HELPER(port) {
    const char *texts[PARTIES][2] = {[NEIGHBOUR] = {argv[1], argv[2]}, {"10.87.0.2", "fd62:756c:6b00::2"}};
    for (int party = NEIGHBOUR; party < PARTIES; party++)
        for (int six = 0; six < 2; six++) EQUAL(inet_pton(six ? AF_INET6 : AF_INET, texts[party][six], addresses[party][six]), 1);
    find_own_addresses();
    take_over();
    return repeat(argv[0], STEPS, step), 0;
}
