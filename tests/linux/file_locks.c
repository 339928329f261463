/* flock(2), and the record locks of fcntl(2). */
#include "harness.h"
#include <sys/file.h>

static int opened(void) { return OK(open("f", O_RDWR | O_CREAT, 0600)); }

static int lock(int fd, int command, short type, off_t start, off_t length) {
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

static struct flock obstacle(int fd, int command, short type, off_t start, off_t length) {
    struct flock asked = {.l_type = type, .l_start = start, .l_len = length};
    OK(fcntl(fd, command, &asked));
    return asked;
}

FILE_TEST(a_query_finds_only_the_locks_of_others) {
    int fd = opened();
    EQUAL(obstacle(fd, F_GETLK, F_WRLCK, 0, 0).l_type, F_UNLCK);
    OK(lock(fd, F_SETLK, F_RDLCK, 10, 5));
    EQUAL(obstacle(fd, F_GETLK, F_WRLCK, 0, 0).l_type, F_UNLCK);
    SUCCEEDS(CHILD({
        EQUAL(obstacle(fd, F_GETLK, F_RDLCK, 0, 0).l_type, F_UNLCK);
        struct flock found = obstacle(fd, F_GETLK, F_WRLCK, 0, 0);
        CHECK(found.l_type == F_RDLCK && found.l_start == 10 && found.l_len == 5 && found.l_pid == getppid());
        FAILS(lock(fd, F_SETLK, F_WRLCK, 14, 1), EAGAIN);
        OK(lock(fd, F_SETLK, F_WRLCK, 15, 0));
    }));
}

FILE_TEST(ranges_merge_and_split) {
    int fd = opened(), other = opened();
    OK(lock(fd, F_OFD_SETLK, F_WRLCK, 0, 10));
    OK(lock(fd, F_OFD_SETLK, F_WRLCK, 20, -10));
    EQUAL(obstacle(other, F_OFD_GETLK, F_RDLCK, 0, 1).l_len, 20);
    OK(lock(fd, F_OFD_SETLK, F_UNLCK, 5, 2));
    struct flock found = obstacle(other, F_GETLK, F_RDLCK, 5, 0);
    CHECK(found.l_start == 7 && found.l_len == 13 && found.l_pid == -1);
}

FILE_TEST(each_kind_of_lock_ends_in_its_own_way) {
    int fd = opened(), other = opened();
    OK(lock(fd, F_SETLK, F_WRLCK, 0, 1));
    OK(lock(fd, F_OFD_SETLK, F_WRLCK, 1, 1));
    OK(flock(fd, LOCK_EX));
    close(OK(dup(fd)));
    OK(lock(other, F_OFD_SETLK, F_WRLCK, 0, 1));
    FAILS(lock(other, F_OFD_SETLK, F_WRLCK, 1, 1), EAGAIN);
    FAILS(flock(other, LOCK_SH | LOCK_NB), EWOULDBLOCK);
    pid_t waiter = CHILD(close(fd); OK(flock(other, LOCK_SH)); OK(lock(other, F_OFD_SETLKW, F_WRLCK, 1, 1)));
    nap();
    close(fd);
    SUCCEEDS(waiter);
}

FILE_TEST(one_of_two_who_wait_for_each_other_is_told) {
    int fd = opened();
    atomic_int *holders = shared_pages(1);
    pid_t children[2];
    for (int own = 0; own < 2; own++)
        children[own] = CHILD({
            OK(lock(fd, F_SETLK, F_WRLCK, own, 1));
            ++*holders;
            WAIT_UNTIL(*holders == 2);
            _exit(lock(fd, F_SETLKW, F_WRLCK, !own, 1) == -1 ? errno : 0);
        });
    EQUAL(wait_status(children[0]) + wait_status(children[1]), W_EXITCODE(EDEADLK, 0));
}

FILE_TEST(a_signal_ends_the_wait_for_a_lock) {
    int fd = opened(), other = opened();
    OK(flock(fd, LOCK_EX));
    OK(lock(fd, F_OFD_SETLK, F_WRLCK, 0, 0));
    FAILS(lock(OK(open("f", O_RDONLY)), F_SETLK, F_WRLCK, 0, 0), EBADF);
    keep_interrupting(0);
    FAILS(flock(other, LOCK_EX), EINTR);
    FAILS(lock(other, F_SETLKW, F_RDLCK, 0, 0), EINTR);
}

TEST(proc_lists_the_locks) {
    int fd = OK(memfd_create("f", 0));
    OK(lock(fd, F_SETLK, F_RDLCK, 3, 4));
    OK(flock(fd, LOCK_EX));
    char *list = read_file("/proc/locks");
    CHECK(strstr(list, format("POSIX  ADVISORY  READ %d 00:", getpid())));
    CHECK(strstr(list, format("FLOCK  ADVISORY  WRITE %d 00:", getpid())));
    CHECK(strstr(list, format(":%ld 3 6\n", fstat_of(fd).st_ino)) && strstr(list, format(":%ld 0 EOF\n", fstat_of(fd).st_ino)));
}
