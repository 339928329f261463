/* Preloaded into the daemon, it notes what a power cut could undo in the file $POWER_CUT_DISK.
 *
 * $POWER_CUT_JOURNAL gets the old bytes before each write, and a mark after each sync that
 * succeeds. Writes take turns, so one with an earlier time than a mark had finished before that
 * sync began. The journal is empty whenever everything is durable. support/power_cut.py reads it. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECTOR 512

/* The old bytes of whole sectors follow. A mark has none. */
struct entry { uint64_t time, offset, length; };

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last_write;

static void must(bool holds) {
    if (!holds) abort();
}

static bool is_the_disk(int fd) {
    struct stat given, disk;
    return !fstat(fd, &given) && !stat(getenv("POWER_CUT_DISK"), &disk) &&
           given.st_dev == disk.st_dev && given.st_ino == disk.st_ino;
}

static int journal(void) {
    static int fd = -1;
    if (fd < 0) fd = open(getenv("POWER_CUT_JOURNAL"), O_WRONLY | O_APPEND | O_CLOEXEC);
    must(fd >= 0);
    return fd;
}

static void append(const struct entry *entry) {
    ssize_t size = sizeof *entry + entry->length;
    must(write(journal(), entry, size) == size);
}

/* Later than any before it, in this daemon or an earlier one. */
static uint64_t now(void) {
    static uint64_t latest;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t nanoseconds = time.tv_sec * 1000000000UL + time.tv_nsec;
    return latest = nanoseconds > latest ? nanoseconds : latest + 1;
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    if (!count || !is_the_disk(fd)) return syscall(SYS_pwrite64, fd, bytes, count, offset);
    uint64_t start = offset / SECTOR * SECTOR, end = (offset + count + SECTOR - 1) / SECTOR * SECTOR;
    struct entry *entry = calloc(1, sizeof *entry + end - start);
    must(entry);

    pthread_mutex_lock(&turn);
    *entry = (struct entry){last_write = now(), start, end - start};
    must(pread(fd, entry + 1, entry->length, start) >= 0);
    append(entry);
    ssize_t written = syscall(SYS_pwrite64, fd, bytes, count, offset);
    int error = errno;
    pthread_mutex_unlock(&turn);

    free(entry);
    errno = error;
    return written;
}

int fdatasync(int fd) {
    if (!is_the_disk(fd)) return syscall(SYS_fdatasync, fd);
    pthread_mutex_lock(&turn);
    struct entry mark = {.time = now()};
    pthread_mutex_unlock(&turn);

    if (syscall(SYS_fdatasync, fd)) return -1;

    pthread_mutex_lock(&turn);
    if (last_write < mark.time) must(!ftruncate(journal(), 0));
    else append(&mark);
    pthread_mutex_unlock(&turn);
    return 0;
}
