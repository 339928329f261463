/* Tests of Linux's behaviour, as its manual pages state it. Each subject is one program:
 *
 *     signals              runs every case
 *     signals NAME...      runs these
 *     signals --list       names them
 *
 * Each case runs in a child of its own and gives one line: "ok NAME" or "FAIL NAME: why".
 * The programs expect to be root and process 1, as in a container. */
#pragma once
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096L
#define MILLISECOND 1000000L
#define SECOND 1000000000L
#define NOBODY 65534
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Cases */

void add_case(const char *name, void (*body)(void), const char *scratch_parent);
void add_helper(const char *name, int (*body)(char **argv));

#define TEST(name) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { add_case(#name, name, NULL); } \
    static void name(void)

/* Two cases, each in an empty working folder: one in /tmp, one in the layer over the image. */
#define FILE_TEST(name) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { \
        add_case(#name "@tmp", name, "/tmp"); \
        add_case(#name "@layer", name, "/var/tmp"); \
    } \
    static void name(void)

/* A second main function, which a case reaches through EXEC_HELPER. */
#define HELPER(name) \
    static int name(char **argv); \
    __attribute__((constructor)) static void add_##name(void) { add_helper(#name, name); } \
    static int name(__attribute__((unused)) char **argv)

extern char *program_path;
#define HELPER_ARGV(name, ...) ((char *[]){program_path, "--helper", #name, ##__VA_ARGS__, NULL})
#define EXEC_HELPER(...) OK(execv(program_path, HELPER_ARGV(__VA_ARGS__)))

/* Checks */

_Noreturn void fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define FAIL(...) fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

#define EQUAL(actual, expected) ({ \
    long actual_ = (long)(actual), expected_ = (long)(expected); \
    if (actual_ != expected_) \
        FAIL("%s is %ld, not %ld (errno %s)", #actual, actual_, expected_, \
              strerrorname_np(errno)); \
})

#define SAME_TEXT(actual, expected) ({ \
    const char *actual_ = (actual), *expected_ = (expected); \
    if (!actual_ || strcmp(actual_, expected_)) \
        FAIL("%s is \"%s\", not \"%s\"", #actual, actual_ ?: "(null)", expected_); \
})

/* The value of a call that must not return -1. */
#define OK(call) ({ \
    __auto_type result_ = (call); \
    if ((long)result_ == -1) FAIL("%s gave %s", #call, strerrorname_np(errno)); \
    result_; \
})

#define FAILS(call, error) ({ \
    long result_ = (long)(call); \
    if (result_ != -1) FAIL("%s returned %ld, not %s", #call, result_, #error); \
    if (errno != (error)) FAIL("%s gave %s, not %s", #call, strerrorname_np(errno), #error); \
})

/* Processes and threads */

/* Runs statements in a forked child, which then exits with 0. The value is its pid. */
#define CHILD(...) ({ \
    pid_t child_ = OK(fork()); \
    if (child_ == 0) { \
        __VA_ARGS__; \
        _exit(0); \
    } \
    child_; \
})

int wait_status(pid_t child);
#define EXITS(child, code) EQUAL(wait_status(child), W_EXITCODE(code, 0))
#define SUCCEEDS(child) EXITS(child, 0)
#define DIES_OF(child, signal) EQUAL(wait_status(child) & ~WCOREFLAG, signal)

pthread_t start_thread(void *(*body)(void *), void *argument);
void *join_thread(pthread_t thread);
void become_nobody(void);

/* Time. A nap makes an order of events likely; no case may need that order to pass. */

void nap(void);
long nanoseconds(clockid_t clock);
#define WAIT_UNTIL(condition) while (!(condition)) usleep(1000)

/* Signals */

void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags);
sigset_t only(int signal);
void block(int signal);
void unblock(int signal);
bool is_blocked(int signal);

/* Raises a handled SIGALRM again and again, so that one is sure to find the next call blocked. */
extern atomic_int interruptions;
void keep_interrupting(int flags);

/* Memory and files. Returned text is never freed: a case is a short process. */

void *private_pages(long count);
void *shared_pages(long count);
#define PEEK(address) (*(volatile char *)(address))

struct pipe { int reader, writer; };
struct pipe new_pipe(int flags);
void put(int fd, const char *text);
char *read_to_end(int fd);
void enter_scratch_folder(const char *parent);
void write_file(const char *path, const char *text, mode_t mode);
char *read_file(const char *path);
char *link_target(const char *path);
struct stat stat_of(const char *path); /* Does not follow a final symbolic link. */
struct stat fstat_of(int fd);
char *listing(const char *folder); /* Sorted, without . and .., separated by spaces. */
char *format(const char *format, ...) __attribute__((format(printf, 1, 2)));
