/* Times traffic to a server of its own, and prints the nanoseconds and the units of work done in them.
 *
 *     netbench serve PORT                            TCP on PORT, and UDP on it and the next seven
 *     netbench OPERATION ADDRESS PORT STREAMS COUNT  each stream does COUNT units
 *     netbench ping_redis ADDRESS PORT IDLE COUNT    round trips, beside that many idle connections
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MUST(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))
#define MOST_STREAMS 8
/* TCP's unit is a KiB, written and read in blocks. UDP's is a datagram that has arrived. */
#define BLOCK (128 * 1024)
#define DATAGRAM 1400
/* Two bursts of datagrams are on their way at a time, which no buffer is too small for. */
#define BURST 16

struct order {
    int64_t to_server, to_client;
};

static struct sockaddr_in server;
static long count;

static int64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}

static int open_socket(int type, long stream, int (*join)(int, const struct sockaddr *, socklen_t)) {
    struct sockaddr_in address = server;
    address.sin_port = htons(ntohs(server.sin_port) + stream);
    int fd = socket(AF_INET, type, 0);
    MUST(fd >= 0 && !join(fd, (struct sockaddr *)&address, sizeof address));
    return fd;
}

static int bind_to(int fd, const struct sockaddr *address, socklen_t size) { return bind(fd, address, size); }
static int connect_to(int fd, const struct sockaddr *address, socklen_t size) { return connect(fd, address, size); }

static void pour(int fd, int64_t to_write, int64_t to_read) {
    char *block = calloc(BLOCK, 1);
    for (ssize_t done; to_write > 0; to_write -= done)
        MUST((done = write(fd, block, to_write < BLOCK ? to_write : BLOCK)) > 0);
    for (ssize_t done; to_read > 0; to_read -= done) MUST((done = read(fd, block, BLOCK)) > 0);
    free(block);
}

static void *serve_tcp(void *connection) {
    int fd = (long)connection;
    struct order order;
    if (recv(fd, &order, sizeof order, MSG_WAITALL) == sizeof order) {
        pour(fd, 0, order.to_server);
        pour(fd, order.to_client, 0);
    }
    close(fd);
    return NULL;
}

/* A datagram that starts with a 1 is answered with how many have come in all. */
static void *serve_udp(void *stream) {
    int fd = open_socket(SOCK_DGRAM, (long)stream, bind_to);
    for (int64_t received = 1;; received++) {
        char datagram[DATAGRAM];
        struct sockaddr_in from;
        socklen_t size = sizeof from;
        MUST(recvfrom(fd, datagram, sizeof datagram, 0, (struct sockaddr *)&from, &size) > 0);
        if (datagram[0]) sendto(fd, &received, sizeof received, 0, (struct sockaddr *)&from, size);
    }
    return NULL;
}

static void serve(void) {
    pthread_t thread;
    for (long stream = 0; stream < MOST_STREAMS; stream++)
        MUST(!pthread_create(&thread, NULL, serve_udp, (void *)stream));
    int listener = open_socket(SOCK_STREAM, 0, bind_to);
    MUST(!listen(listener, 64));
    for (;;) {
        long fd = accept(listener, NULL, NULL);
        MUST(fd >= 0 && !pthread_create(&thread, NULL, serve_tcp, (void *)fd) && !pthread_detach(thread));
    }
}

static void *transfer(struct order order) {
    int fd = open_socket(SOCK_STREAM, 0, connect_to);
    MUST(write(fd, &order, sizeof order) == sizeof order);
    pour(fd, order.to_server, order.to_client);
    close(fd);
    return (void *)count;
}

static void *tcp_send(void *) { return transfer((struct order){count * 1024, 1}); }
static void *tcp_receive(void *) { return transfer((struct order){0, count * 1024}); }

static int open_udp(void *stream) {
    int fd = open_socket(SOCK_DGRAM, (long)stream, connect_to);
    struct timeval patience = {.tv_sec = 1};
    MUST(!setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience));
    return fd;
}

static int64_t ask_total(int fd) {
    int64_t total;
    for (int tries = 0; tries < 10; tries++)
        if (write(fd, "\1", 1) == 1 && read(fd, &total, sizeof total) == sizeof total) return total;
    MUST(!"the server does not answer");
    return 0;
}

static void *udp_round_trip(void *stream) {
    int fd = open_udp(stream);
    for (long done = 0; done < count; done++) ask_total(fd);
    return (void *)count;
}

/* A lost answer costs a second, and a lost datagram does not count. */
static void *udp_send(void *stream) {
    int fd = open_udp(stream);
    char datagram[DATAGRAM] = {0};
    int64_t before = ask_total(fd), total;
    for (long sent = 1; sent <= count; sent++) {
        datagram[0] = sent % BURST == 0;
        MUST(write(fd, datagram, sizeof datagram) == sizeof datagram);
        if (datagram[0] && sent > BURST) read(fd, &total, sizeof total);
    }
    read(fd, &total, sizeof total);
    return (void *)(ask_total(fd) - before - 1);
}

static void ping(int fd) {
    char answer[16];
    MUST(write(fd, "PING\r\n", 6) == 6 && read(fd, answer, sizeof answer) == 7);
}

/* The idle ones have each been answered once, so the server knows them. */
static void ping_redis(long idle) {
    while (idle--) ping(open_socket(SOCK_STREAM, 0, connect_to));
    int fd = open_socket(SOCK_STREAM, 0, connect_to);
    sleep(2);
    int64_t start = now();
    for (long done = 0; done < count; done++) ping(fd);
    printf("%ld %ld\n", now() - start, count);
}

static void run(void *(*operation)(void *), long streams) {
    pthread_t threads[MOST_STREAMS];
    int64_t start = now(), units = 0;
    MUST(streams <= MOST_STREAMS);
    for (long stream = 0; stream < streams; stream++)
        MUST(!pthread_create(&threads[stream], NULL, operation, (void *)stream));
    for (long stream = 0; stream < streams; stream++) {
        void *done;
        MUST(!pthread_join(threads[stream], &done));
        units += (long)done;
    }
    printf("%ld %ld\n", now() - start, units);
}

int main(int argc, char **argv) {
    server.sin_family = AF_INET;
    if (argc == 3 && !strcmp(argv[1], "serve")) {
        server.sin_port = htons(atoi(argv[2]));
        serve();
    }
    MUST(argc == 6 && inet_aton(argv[2], &server.sin_addr));
    server.sin_port = htons(atoi(argv[3]));
    count = atol(argv[5]);
    long number = atol(argv[4]);
    if (!strcmp(argv[1], "tcp_send")) run(tcp_send, number);
    else if (!strcmp(argv[1], "tcp_receive")) run(tcp_receive, number);
    else if (!strcmp(argv[1], "udp_round_trip")) run(udp_round_trip, number);
    else if (!strcmp(argv[1], "udp_send")) run(udp_send, number);
    else if (!strcmp(argv[1], "ping_redis")) ping_redis(number);
    else MUST(!"there is no such operation");
}
