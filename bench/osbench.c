/* Times basic Linux operations, and prints each sample in nanoseconds.
 *
 *     osbench OPERATION [ROUNDS]
 *     osbench time RUNS COMMAND...     fork, exec and wait
 *     osbench mean RUNS COMMAND...     the same, but only the mean
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(ok) ((ok) ? (void)0 : give_up(#ok))
#define ROUNDS 7
#define FILE_PATH "/tmp/osbench.data"

static char block[10240], new_path[32];
static int file, to_peer, from_peer;
static pid_t peer;
static volatile int signals;

static void give_up(const char *step) {
    perror(step);
    exit(1);
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static void spawn_and_wait(char **argv) {
    int status;
    pid_t child = fork();
    MUST(child >= 0);
    if (child == 0) {
        if (argv) execv(argv[0], argv);
        _exit(argv ? 127 : 0);
    }
    MUST(waitpid(child, &status, 0) == child && status == 0);
}

static void *nothing(void *arg) { return arg; }
static void count_signal(int number) { (void)number; signals++; }

static void op_getppid(void) { syscall(SYS_getppid); }
static void op_clock(void) { now(); }
static void op_stat(void) { struct stat s; MUST(stat(FILE_PATH, &s) == 0); }
static void op_open(void) { MUST(close(open(FILE_PATH, O_RDONLY)) == 0); }
static void op_read(void) { MUST(pread(file, block, 4096, 0) == 4096); }
static void op_signal(void) { int seen = signals; raise(SIGUSR1); MUST(signals == seen + 1); }
static void op_fork(void) { spawn_and_wait(NULL); }
static void op_exec(void) { spawn_and_wait((char *[]){"/usr/bin/empty", NULL}); }

static void op_create(void) {
    int fd = open(new_path, O_CREAT | O_WRONLY, 0600);
    MUST(write(fd, block, sizeof block) == sizeof block);
    MUST(close(fd) == 0 && unlink(new_path) == 0);
}

static void op_touch(void) {
    char *p = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(p != MAP_FAILED);
    for (int i = 0; i < 1 << 20; i += 4096) ((volatile char *)p)[i] = 1;
    MUST(munmap(p, 1 << 20) == 0);
}

static void op_thread(void) {
    pthread_t t;
    MUST(pthread_create(&t, 0, nothing, 0) == 0 && pthread_join(t, 0) == 0);
}

static void op_round_trip(void) {
    char c = 0;
    MUST(write(to_peer, &c, 1) == 1 && read(from_peer, &c, 1) == 1);
}

static void start_echo(int peer_in, int peer_out) {
    MUST((peer = fork()) >= 0);
    for (char c; peer == 0;) MUST(read(peer_in, &c, 1) == 1 && write(peer_out, &c, 1) == 1);
}

static void prepare_pipe(void) {
    int out[2], in[2];
    MUST(pipe(out) == 0 && pipe(in) == 0);
    to_peer = out[1], from_peer = in[0];
    start_echo(out[0], in[1]);
}

static void prepare_tcp(void) {
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof at;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    MUST(listener >= 0 && client >= 0);
    MUST(bind(listener, (void *)&at, size) == 0 && listen(listener, 1) == 0);
    MUST(getsockname(listener, (void *)&at, &size) == 0 && connect(client, (void *)&at, size) == 0);
    int server = accept(listener, 0, 0);
    to_peer = from_peer = client;
    start_echo(server, server);
}

static void prepare_file(void) {
    file = open(FILE_PATH, O_CREAT | O_RDWR, 0600);
    MUST(write(file, block, sizeof block) == sizeof block);
}

/* Two may run at once. */
static void prepare_name(void) { sprintf(new_path, "/tmp/osbench.%d", getpid()); }
static void prepare_signal(void) { signal(SIGUSR1, count_signal); }

/* rows.py names these too. */
static const struct operation {
    const char *name;
    void (*perform)(void);
    int repeats;
    void (*prepare)(void);
} operations[] = {
    {"getppid", op_getppid, 20000, NULL},
    {"clock_gettime", op_clock, 20000, NULL},
    {"stat", op_stat, 3000, prepare_file},
    {"open_close", op_open, 2000, prepare_file},
    {"read_4k", op_read, 3000, prepare_file},
    {"create_10k_unlink", op_create, 300, prepare_name},
    {"signal", op_signal, 1000, prepare_signal},
    {"mmap_touch_1m", op_touch, 20, NULL},
    {"thread_create_join", op_thread, 100, NULL},
    {"fork_wait", op_fork, 30, NULL},
    {"fork_exec_wait", op_exec, 15, NULL},
    {"pipe_round_trip", op_round_trip, 300, prepare_pipe},
    {"tcp_round_trip", op_round_trip, 300, prepare_tcp},
    {0},
};

/* The samples are printed last, so that nothing is written while one is taken. */
static int print(const double *samples, int count) {
    for (int i = 0; i < count; i++) printf("%.0f\n", samples[i]);
    return fflush(stdout) != 0;
}

static int time_operation(const struct operation *operation, int rounds) {
    double samples[rounds];
    if (operation->prepare) operation->prepare();
    for (int round = 0; round < rounds; round++) {
        double start = now();
        for (int i = 0; i < operation->repeats; i++) operation->perform();
        samples[round] = (now() - start) / operation->repeats;
    }
    if (peer) MUST(kill(peer, SIGKILL) == 0 && waitpid(peer, 0, 0) == peer);
    return print(samples, rounds);
}

static int time_command(int rounds, int repeats, char **argv) {
    double samples[rounds];
    for (int round = 0; round < rounds; round++) {
        double start = now();
        for (int i = 0; i < repeats; i++) spawn_and_wait(argv);
        samples[round] = (now() - start) / repeats;
    }
    return print(samples, rounds);
}

int main(int argc, char **argv) {
    int count = argc > 2 ? atoi(argv[2]) : ROUNDS;
    if (argc > 3 && count > 0 && !strcmp(argv[1], "mean")) return time_command(1, count, argv + 3);
    if (argc > 3 && count > 0 && !strcmp(argv[1], "time")) return time_command(count, 1, argv + 3);
    for (const struct operation *each = operations; argc > 1 && count > 0 && each->name; each++)
        if (!strcmp(argv[1], each->name)) return time_operation(each, count);
    fputs("usage: osbench OPERATION [ROUNDS] | osbench time|mean RUNS COMMAND...\n", stderr);
    return 2;
}
