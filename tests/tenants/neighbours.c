/* Tenants that compete for a node, and an honest one to put beside them. */
#include "../linux/harness.h"
#include <netinet/in.h>

/* honest [FILE]: keeps a file and its own memory in step until its input ends, and then says whether they agree. */
HELPER(honest) {
    enum { WORDS = 1 << 16 };
    static uint64_t words[WORDS], copy[WORDS];
    int file = OK(open(argv[0] ?: "/tmp/ledger", O_RDWR | O_CREAT, 0600));
    uint64_t rounds = 0;
    put(STDOUT_FILENO, "ready\n");
    do {
        rounds++;
        for (int i = 0; i < WORDS; i++) words[i] += i;
        SUCCEEDS(CHILD(EQUAL(pwrite(file, words, sizeof words, 0), sizeof words)));
        if (argv[0]) OK(fsync(file));
        EQUAL(pread(file, copy, sizeof copy, 0), sizeof copy);
        for (int i = 0; i < WORDS; i++) EQUAL(copy[i], rounds * i);
    } while (!OK(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, argv[0] ? 300 : 20)));
    return puts("right") < 0;
}

static int echo_socket(int type) {
    int bound = OK(socket(AF_INET6, type, 0));
    OK(bind(bound, &(struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(7)}, sizeof(struct sockaddr_in6)));
    return bound;
}

static _Noreturn void echo_datagrams(int bound) {
    for (char data[PAGE];;) {
        struct sockaddr_in6 sender;
        long size = recvfrom(bound, data, sizeof data, 0, &sender, &(socklen_t){sizeof sender});
        if (size >= 0) sendto(bound, data, size, MSG_DONTWAIT, &sender, sizeof sender);
    }
}

/* A caller may fall silent, so each gets one short turn. */
static _Noreturn void echo_streams(int listener) {
    for (char data[PAGE];;) {
        int caller = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
        poll(&(struct pollfd){caller, POLLIN, 0}, 1, 10);
        for (long size; (size = read(caller, data, sizeof data)) > 0;) send(caller, data, size, MSG_NOSIGNAL);
        close(caller);
    }
}

/* As `honest`, while it echoes on port 7 of TCP and UDP. */
HELPER(honest_server) {
    int datagrams = echo_socket(SOCK_DGRAM), listener = echo_socket(SOCK_STREAM);
    OK(listen(listener, 16));
    CHILD(echo_datagrams(datagrams)), CHILD(echo_streams(listener));
    return honest(argv);
}

static _Noreturn void *spin(void *) { for (;;) {} }

/* spinner THREADS */
HELPER(spinner) {
    for (int count = atoi(argv[0]); count > 1; count--) start_thread(spin, NULL);
    put(STDOUT_FILENO, "ready\n");
    spin(NULL);
}

HELPER(sleeper) { return pause(); }

HELPER(fork_bomb) {
    put(STDOUT_FILENO, "ready\n");
    signal(SIGCHLD, SIG_IGN);
    for (;;) fork();
}

/* Each child takes memory until it is killed for it. */
HELPER(memory_hog) {
    put(STDOUT_FILENO, "ready\n");
    for (;;) wait_status(CHILD(for (;;) memset(private_pages(256), 1, 256 * PAGE)));
}

/* hold MEBIBYTES: touches that much for each line of input, and answers. */
HELPER(hold) {
    long pages = atol(argv[0]) << 8;
    do {
        memset(private_pages(pages), 1, pages * PAGE);
        put(STDOUT_FILENO, "ready\n");
    } while (getchar() != EOF);
    return 0;
}

/* measure MILLISECONDS: when its input ends, spins that long, and prints the thousandths of a CPU
 * that it got. */
HELPER(measure) {
    put(STDOUT_FILENO, "ready\n");
    read_to_end(STDIN_FILENO);
    long start = nanoseconds(CLOCK_MONOTONIC), used = nanoseconds(CLOCK_PROCESS_CPUTIME_ID), passed;
    do passed = nanoseconds(CLOCK_MONOTONIC) - start;
    while (passed < atol(argv[0]) * MILLISECOND);
    return printf("%ld\n", 1000 * (nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - used) / passed) < 0;
}

/* Prints how many more processes it could start. */
HELPER(count_forks) {
    int count = 0;
    for (pid_t child; (child = fork()) != -1; count++)
        if (child == 0) pause();
    return printf("%d %s\n", count, strerrorname_np(errno)) < 0;
}

/* Prints the set of CPUs that several busy processes ran on, in hex. */
HELPER(find_cpus) {
    atomic_long *seen = shared_pages(1);
    for (int child = 0; child < 4; child++)
        CHILD(for (int i = 0; i < 5000; i++) *seen |= 1L << sched_getcpu(), sched_yield());
    while (wait(NULL) > 0) {}
    return printf("%lx\n", *seen) < 0;
}
