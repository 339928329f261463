/* Tenants that compete for a node, and an honest one to put beside them. */
#include "../linux/harness.h"

/* Keeps a file and its own memory in step until its input ends, and then says whether they agree. */
HELPER(honest) {
    enum { WORDS = 1 << 16 };
    static uint64_t words[WORDS], copy[WORDS];
    int file = OK(open("/tmp/ledger", O_RDWR | O_CREAT, 0600));
    uint64_t rounds = 0;
    put(STDOUT_FILENO, "ready\n");
    do {
        rounds++;
        for (int i = 0; i < WORDS; i++) words[i] += i;
        SUCCEEDS(CHILD(EQUAL(pwrite(file, words, sizeof words, 0), sizeof words)));
        EQUAL(pread(file, copy, sizeof copy, 0), sizeof copy);
        for (int i = 0; i < WORDS; i++) EQUAL(copy[i], rounds * i);
    } while (!OK(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 20)));
    return puts("right") < 0;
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
