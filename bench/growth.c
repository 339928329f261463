/* growth KIND COUNT: makes that many of something, uses each, and uses them all at once. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))
#define EACH(i) for (int i = 0; i < count; i++)
#define PAGE 4096

static int count;
static char block[65536];

/* Visits every number below the count once, in no useful order. */
static int scattered(int i) { return i * 1000003L % count; }

static char *named(const char *prefix, int number) {
    static char names[2][64];
    static int turn;
    sprintf(names[turn ^= 1], "%s%d", prefix, number);
    return names[turn];
}

static int entries_of(const char *path) {
    DIR *folder = opendir(path);
    int entries = -2;
    MUST(folder);
    while (readdir(folder)) entries++;
    closedir(folder);
    return entries;
}

static void read_whole(const char *path) {
    int fd = open(path, O_RDONLY);
    MUST(fd >= 0);
    for (long size = 1; size;) MUST((size = read(fd, block, sizeof block)) >= 0);
    close(fd);
}

static void fork_and_wait(void) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    MUST(waitpid(child, NULL, 0) == child);
}

static void files(void) {
    struct stat status;
    MUST(mkdir("/growth", 0700) == 0 && chdir("/growth") == 0);
    EACH(i) {
        int fd = open(named("old", i), O_CREAT | O_WRONLY, 0600);
        MUST(write(fd, block, 1024) == 1024 && close(fd) == 0);
    }
    MUST(entries_of(".") == count);
    EACH(i) MUST(stat(named("old", scattered(i)), &status) == 0);
    EACH(i) MUST(rename(named("old", scattered(i)), named("new", i)) == 0);
    EACH(i) if (i % 2) MUST(unlink(named("new", scattered(i))) == 0);
    MUST(entries_of(".") == count / 2);
}

static char *map(int pages, int protection) {
    char *at = mmap(NULL, pages * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(at != MAP_FAILED);
    return at;
}

static void mappings(void) {
    char **at = calloc(count, sizeof *at);
    /* Neighbours differ, so that they cannot be merged. */
    EACH(i) *(at[i] = map(1, PROT_READ | PROT_WRITE | (i % 2 ? PROT_EXEC : 0))) = 1;
    read_whole("/proc/self/maps");
    fork_and_wait();
    EACH(i) if (scattered(i) % 2) MUST(munmap(at[scattered(i)], PAGE) == 0);
    /* None of these fits a hole. */
    EACH(i) if (i % 2) at[i] = map(2, i % 4 == 1 ? PROT_READ : PROT_NONE);
    EACH(i) MUST(mprotect(at[scattered(i)], PAGE, PROT_READ | PROT_EXEC) == 0);
}

static pthread_barrier_t all;
static void ignore(int number) { (void)number; }

static void *wait_twice(void *unused) {
    pthread_barrier_wait(&all);
    pthread_barrier_wait(&all);
    return unused;
}

static void threads(void) {
    pthread_t *thread = calloc(count, sizeof *thread);
    pthread_attr_t large;
    signal(SIGUSR1, ignore);
    pthread_attr_init(&large);
    /* glibc keeps 40 MiB of stacks, which would spare a small run most of its unmapping. */
    pthread_attr_setstacksize(&large, 1 << 20);
    pthread_barrier_init(&all, NULL, count + 1);
    EACH(i) MUST(pthread_create(&thread[i], &large, wait_twice, NULL) == 0);
    pthread_barrier_wait(&all);
    MUST(entries_of("/proc/self/task") == count + 1);
    EACH(i) MUST(pthread_kill(thread[scattered(i)], SIGUSR1) == 0);
    pthread_barrier_wait(&all);
    EACH(i) MUST(pthread_join(thread[scattered(i)], NULL) == 0);
}

static void processes(void) {
    pid_t *child = calloc(count, sizeof *child);
    EACH(i) {
        MUST((child[i] = fork()) >= 0);
        while (child[i] == 0) pause();
    }
    MUST(entries_of("/proc") > count);
    EACH(i) MUST(kill(child[scattered(i)], SIGKILL) == 0 && wait(NULL) == child[scattered(i)]);
}

static void descriptors(void) {
    struct pollfd *polled = calloc(count, sizeof *polled);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    struct rlimit enough = {count + 64, count + 64};
    int epoll = epoll_create1(0);
    MUST(setrlimit(RLIMIT_NOFILE, &enough) == 0);
    EACH(i) {
        polled[i] = (struct pollfd){eventfd(0, 0), POLLIN, 0};
        MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, polled[i].fd, &event) == 0);
    }
    MUST(poll(polled, count, 1) == 0 && entries_of("/proc/self/fd") > count);
    fork_and_wait();
    EACH(i) {
        struct epoll_event ready;
        MUST(eventfd_write(polled[scattered(i)].fd, 1) == 0 && epoll_wait(epoll, &ready, 1, 0) == 1);
    }
    /* Each second one is sought above all that are open. */
    EACH(i) {
        int fd = polled[scattered(i)].fd;
        MUST(close(fd) == 0 && eventfd(0, 0) == fd && close(eventfd(0, 0)) == 0);
    }
}

static void image(void) { EACH(i) read_whole(named("/files/", i)); }

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*grow)(void);
    } kinds[] = {
        {"files", files},         {"mappings", mappings},       {"threads", threads},
        {"processes", processes}, {"descriptors", descriptors}, {"image", image},
    };
    for (size_t kind = 0; argc == 3 && kind < sizeof kinds / sizeof *kinds; kind++) {
        if (strcmp(argv[1], kinds[kind].name)) continue;
        count = atoi(argv[2]);
        kinds[kind].grow();
        return 0;
    }
    fputs("usage: growth KIND COUNT\n", stderr);
    return 2;
}
