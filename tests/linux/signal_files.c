/* signalfd(2). */
#include "harness.h"
#include <sys/signalfd.h>

static int watch(int signal, int flags) {
    sigset_t set = only(signal);
    block(signal);
    return OK(signalfd(-1, &set, flags));
}

static struct signalfd_siginfo next_signal(int fd) {
    struct signalfd_siginfo info;
    EQUAL(read(fd, &info, sizeof info), sizeof info);
    return info;
}

TEST(a_read_takes_as_many_queued_signals_as_fit) {
    struct signalfd_siginfo infos[3];
    int fd = watch(SIGRTMIN, SFD_NONBLOCK | SFD_CLOEXEC);
    EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
    FAILS(read(fd, infos, sizeof infos), EAGAIN);
    for (int i = 0; i < 2; i++) OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = 5 + i}));
    FAILS(read(fd, infos, sizeof *infos - 1), EINVAL);
    EQUAL(read(fd, infos, sizeof infos), 2 * sizeof *infos);
    CHECK(infos[0].ssi_int == 5 && infos[1].ssi_int == 6);
    EQUAL(infos[1].ssi_code, SI_QUEUE);
    EQUAL(infos[1].ssi_pid, getpid());
}

TEST(the_end_of_a_child_wakes_poll) {
    int fd = watch(SIGCHLD, 0);
    pid_t child = CHILD(nap(), _exit(3));
    EQUAL(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), 1);
    struct signalfd_siginfo info = next_signal(fd);
    EQUAL(info.ssi_pid, child);
    CHECK(info.ssi_code == CLD_EXITED && info.ssi_status == 3);
    EQUAL(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 0);
}

TEST(an_inherited_file_shows_the_childs_own_signals) {
    int fd = watch(SIGUSR1, 0);
    OK(raise(SIGUSR1));
    pid_t child = CHILD(EQUAL(next_signal(fd).ssi_code, SI_USER));
    nap();
    OK(kill(child, SIGUSR1));
    SUCCEEDS(child);
    EQUAL(next_signal(fd).ssi_code, SI_TKILL);
}

TEST(the_mask_can_be_replaced) {
    int fd = watch(SIGUSR1, SFD_NONBLOCK);
    sigset_t other = only(SIGUSR2);
    block(SIGUSR2);
    OK(raise(SIGUSR1));
    OK(raise(SIGUSR2));
    EQUAL(signalfd(fd, &other, 0), fd);
    EQUAL(next_signal(fd).ssi_signo, SIGUSR2);
    FAILS(signalfd(new_pipe(0).reader, &other, 0), EINVAL);
    FAILS(signalfd(-1, &other, O_APPEND), EINVAL);
}
