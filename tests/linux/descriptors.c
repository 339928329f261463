/* dup(2), fcntl(2) and close(2). */
#include "harness.h"
#include <sys/ioctl.h>

static int open_any(int flags) { return OK(open("/etc/passwd", O_RDONLY | flags)); }

TEST(a_new_descriptor_is_the_lowest_free_one) {
    EQUAL(open_any(0), 3);
    EQUAL(open_any(0), 4);
    OK(close(3));
    FAILS(close(3), EBADF);
    EQUAL(dup(4), 3);
    EQUAL(fcntl(3, F_DUPFD, 500), 500);
    EQUAL(fcntl(3, F_DUPFD_CLOEXEC, 500), 501);
    EQUAL(fcntl(501, F_GETFD), FD_CLOEXEC);
}

TEST(duplicates_share_offset_and_status_but_not_close_on_exec) {
    int first = open_any(O_CLOEXEC), second = OK(dup(first)), separate = open_any(0);
    OK(lseek(first, 5, SEEK_SET));
    OK(fcntl(first, F_SETFL, O_NONBLOCK | O_RDWR));
    EQUAL(lseek(second, 0, SEEK_CUR), 5);
    EQUAL(fcntl(second, F_GETFL) & (O_NONBLOCK | O_ACCMODE), O_NONBLOCK | O_RDONLY);
    EQUAL(fcntl(second, F_GETFD), 0);
    EQUAL(lseek(separate, 0, SEEK_CUR), 0);
}

TEST(dup2_closes_its_target_unless_the_source_is_bad_or_the_same) {
    struct pipe pipe = new_pipe(O_CLOEXEC);
    FAILS(dup2(99, pipe.writer), EBADF);
    FAILS(dup3(pipe.writer, pipe.writer, 0), EINVAL);
    EQUAL(dup2(pipe.writer, pipe.writer), pipe.writer);
    EQUAL(fcntl(pipe.writer, F_GETFD), FD_CLOEXEC);
    EQUAL(dup2(open_any(0), pipe.writer), pipe.writer);
    SAME_TEXT(read_to_end(pipe.reader), "");
}

TEST(close_range_closes_only_its_range) {
    for (int fd = 10; fd < 14; fd++) OK(dup2(STDOUT_FILENO, fd));
    OK(syscall(SYS_close_range, 11, 12, 0));
    for (int fd = 10; fd < 14; fd++) EQUAL(fcntl(fd, F_GETFD), fd == 11 || fd == 12 ? -1 : 0);
}

TEST(general_ioctls_work_on_any_file_and_terminal_ones_do_not) {
    char terminal[64];
    int fd = open_any(0);
    OK(ioctl(fd, FIOCLEX));
    OK(ioctl(fd, FIONBIO, &(int){1}));
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC && fcntl(fd, F_GETFL) & O_NONBLOCK);
    FAILS(ioctl(fd, TCGETS, terminal), ENOTTY);
    FAILS(fcntl(fd, 9999), EINVAL);
}

static void *close_alone(void *fd) {
    OK(close_range((long)fd, ~0U, CLOSE_RANGE_UNSHARE));
    FAILS(fcntl((long)fd, F_GETFD), EBADF);
    return NULL;
}

TEST(close_range_can_leave_the_other_threads_their_descriptors) {
    long fd = new_pipe(0).reader;
    join_thread(start_thread(close_alone, (void *)fd));
    OK(fcntl(fd, F_GETFD));
}
