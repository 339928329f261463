/* Short forms of common steps. Each ends the case if a call fails. */
#include "harness.h"
#include <grp.h>
#include <stdarg.h>

int wait_status(pid_t child) {
    int status;
    EQUAL(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    return status;
}

pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    EQUAL(pthread_create(&thread, NULL, body, argument), 0);
    return thread;
}

void *join_thread(pthread_t thread) {
    void *result;
    EQUAL(pthread_join(thread, &result), 0);
    return result;
}

void become_nobody(void) {
    OK(setgroups(0, NULL));
    OK(setgid(NOBODY));
    OK(setuid(NOBODY));
}

void nap(void) { usleep(30000); }

long nanoseconds(clockid_t clock) {
    struct timespec now;
    OK(clock_gettime(clock, &now));
    return now.tv_sec * SECOND + now.tv_nsec;
}

void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    OK(sigaction(signal, &action, NULL));
}

sigset_t only(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

static void change_mask(int how, int signal) {
    sigset_t set = only(signal);
    OK(sigprocmask(how, &set, NULL));
}

void block(int signal) { change_mask(SIG_BLOCK, signal); }
void unblock(int signal) { change_mask(SIG_UNBLOCK, signal); }

bool is_blocked(int signal) {
    sigset_t set;
    OK(sigprocmask(SIG_BLOCK, NULL, &set));
    return sigismember(&set, signal);
}

atomic_int interruptions;

static void count_interruption(int, siginfo_t *, void *) { interruptions++; }

void keep_interrupting(int flags) {
    struct timeval period = {.tv_usec = 10000};
    handle(SIGALRM, count_interruption, flags);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
}

void *private_pages(long count) {
    return OK(mmap(NULL, count * PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void *shared_pages(long count) {
    return OK(mmap(NULL, count * PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

struct pipe new_pipe(int flags) {
    int ends[2];
    OK(pipe2(ends, flags));
    return (struct pipe){ends[0], ends[1]};
}

void put(int fd, const char *text) { EQUAL(write(fd, text, strlen(text)), strlen(text)); }

char *read_to_end(int fd) {
    char *text = NULL;
    for (size_t length = 0;;) {
        text = realloc(text, length + PAGE + 1);
        size_t got = OK(read(fd, text + length, PAGE));
        text[length += got] = 0;
        if (got == 0) return text;
    }
}

void enter_scratch_folder(const char *parent) {
    char *folder = format("%s/case-XXXXXX", parent);
    CHECK(mkdtemp(folder));
    OK(chmod(folder, 0777));
    OK(chdir(folder));
    umask(0);
}

void write_file(const char *path, const char *text, mode_t mode) {
    int fd = OK(open(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
    put(fd, text);
    OK(close(fd));
}

char *read_file(const char *path) {
    int fd = open(path, O_RDONLY);
    if (fd < 0) FAIL("opening %s gave %s", path, strerrorname_np(errno));
    char *text = read_to_end(fd);
    OK(close(fd));
    return text;
}

char *link_target(const char *path) {
    char *target = calloc(1, PATH_MAX + 1);
    if (readlink(path, target, PATH_MAX) < 0)
        FAIL("readlink %s gave %s", path, strerrorname_np(errno));
    return target;
}

struct stat stat_of(const char *path) {
    struct stat status;
    if (lstat(path, &status) < 0) FAIL("lstat %s gave %s", path, strerrorname_np(errno));
    return status;
}

struct stat fstat_of(int fd) {
    struct stat status;
    OK(fstat(fd, &status));
    return status;
}

char *listing(const char *folder) {
    struct dirent **entries;
    char *names = "";
    int count = OK(scandir(folder, &entries, NULL, alphasort));
    for (int i = 0; i < count; i++)
        if (strcmp(entries[i]->d_name, ".") && strcmp(entries[i]->d_name, ".."))
            names = format("%s%s%s", names, *names ? " " : "", entries[i]->d_name);
    return names;
}

char *format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    OK(vasprintf(&text, format, arguments));
    va_end(arguments);
    return text;
}
