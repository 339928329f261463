/* pidfd_open(2) and its kin, unshare(2) and kcmp(2). */
#include "harness.h"
#include <linux/kcmp.h>
#include <sys/epoll.h>

static int pidfd_of(pid_t pid, int flags) { return OK(syscall(SYS_pidfd_open, pid, flags)); }

static long send_to(int pidfd, int signal, siginfo_t *info) {
    return syscall(SYS_pidfd_send_signal, pidfd, signal, info, 0);
}

static long compare(pid_t other, int kind, int own_fd, int other_fd) {
    return syscall(SYS_kcmp, gettid(), other, kind, own_fd, other_fd);
}

TEST(a_pidfd_becomes_readable_when_its_process_ends) {
    pid_t child = CHILD(pause());
    struct pollfd entry = {.fd = pidfd_of(child, 0), .events = POLLIN};
    EQUAL(fcntl(entry.fd, F_GETFD), FD_CLOEXEC);
    EQUAL(poll(&entry, 1, 0), 0);
    int epoll = OK(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, entry.fd, &event));
    OK(send_to(entry.fd, SIGTERM, NULL));
    EQUAL(epoll_wait(epoll, &event, 1, -1), 1);
    siginfo_t info;
    OK(waitid(P_PIDFD, entry.fd, &info, WEXITED | WNOHANG));
    EQUAL(info.si_pid, child);
    EQUAL(info.si_status, SIGTERM);
    FAILS(send_to(entry.fd, 0, NULL), ESRCH);
    FAILS(waitid(P_PIDFD, entry.fd, &info, WEXITED), ECHILD);
}

TEST(a_processs_folder_in_proc_serves_to_signal_it) {
    pid_t child = CHILD(pause());
    int folder = OK(open(format("/proc/%d", child), O_DIRECTORY));
    FAILS(send_to(OK(open("/proc", O_DIRECTORY)), 0, NULL), EBADF);
    OK(send_to(folder, SIGTERM, NULL));
    DIES_OF(child, SIGTERM);
    FAILS(send_to(folder, 0, NULL), ESRCH);
}

TEST(waiting_on_a_nonblocking_pidfd_gives_eagain) {
    pid_t child = CHILD(pause());
    siginfo_t info;
    FAILS(waitid(P_PIDFD, pidfd_of(child, O_NONBLOCK), &info, WEXITED), EAGAIN);
    OK(kill(child, SIGKILL));
}

TEST(bad_pids_flags_and_descriptors_are_refused) {
    FAILS(syscall(SYS_pidfd_open, 0, 0), EINVAL);
    FAILS(syscall(SYS_pidfd_open, getpid(), 1), EINVAL);
    FAILS(syscall(SYS_pidfd_open, 4000000, 0), ESRCH);
    FAILS(send_to(new_pipe(0).reader, 0, NULL), EBADF);
    FAILS(send_to(pidfd_of(getpid(), 0), SIGUSR1, &(siginfo_t){.si_signo = SIGUSR2}), EINVAL);
}

TEST(clone_makes_a_pidfd_for_the_parent_alone) {
    int pidfd = -1, next = OK(dup(1));
    OK(close(next));
    if (OK(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0)) == 0)
        _exit(fcntl(next, F_GETFD) == -1 ? 7 : 1);
    EQUAL(pidfd, next);
    siginfo_t info;
    OK(waitid(P_PIDFD, pidfd, &info, WEXITED));
    EQUAL(info.si_status, 7);
    FAILS(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, 8, 0, 0), EFAULT);
    EQUAL(dup(1), next + 1);
}

TEST(pidfd_getfd_shares_an_open_file_with_those_who_may_trace) {
    struct pipe pipe = new_pipe(0);
    pid_t child = CHILD(pause());
    int pidfd = pidfd_of(child, 0), copy = OK(syscall(SYS_pidfd_getfd, pidfd, pipe.writer, 0));
    EQUAL(compare(child, KCMP_FILE, copy, pipe.writer), 0);
    CHECK(OK(compare(child, KCMP_FILE, copy, pipe.reader)) > 0);
    EQUAL(compare(child, KCMP_SYSVSEM, 0, 0), 0);
    FAILS(syscall(SYS_pidfd_getfd, pidfd, 999, 0), EBADF);
    SUCCEEDS(CHILD({
        become_nobody();
        FAILS(syscall(SYS_pidfd_getfd, pidfd, pipe.writer, 0), EPERM);
        FAILS(compare(child, KCMP_VM, 0, 0), EPERM);
        FAILS(send_to(pidfd, 0, NULL), EPERM);
    }));
    OK(kill(child, SIGKILL));
}

static void *leave_files_and_folder(void *) {
    int kinds[][2] = {{KCMP_FILES, CLONE_FILES}, {KCMP_FS, CLONE_FS}};
    for (int i = 0; i < COUNT(kinds); i++) {
        EQUAL(compare(getpid(), kinds[i][0], 0, 0), 0);
        OK(unshare(kinds[i][1]));
        CHECK(OK(compare(getpid(), kinds[i][0], 0, 0)) > 0);
    }
    EQUAL(compare(getpid(), KCMP_VM, 0, 0), 0);
    EQUAL(compare(getpid(), KCMP_SIGHAND, 0, 0), 0);
    FAILS(unshare(CLONE_VM), EINVAL);
    OK(close(1));
    umask(0777);
    return NULL;
}

TEST(unshare_gives_a_thread_its_own_descriptors_and_umask) {
    OK(unshare(CLONE_VM | CLONE_SIGHAND | CLONE_THREAD));
    FAILS(unshare(CLONE_VFORK), EINVAL);
    umask(022);
    join_thread(start_thread(leave_files_and_folder, NULL));
    OK(fcntl(1, F_GETFD));
    EQUAL(umask(0), 022);
}
