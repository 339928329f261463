/* Controlling terminals and their foreground groups. See credentials(7) and tcsetpgrp(3). */
#include "terminal.h"
#include <sys/prctl.h>

/* Makes the caller lead a session. It must outlive its master's closing at exit. */
static struct pty control(struct pty pty) {
    block(SIGHUP);
    OK(setsid());
    OK(ioctl(pty.slave, TIOCSCTTY, 0));
    return pty;
}

/* A child in a group of its own, which starts in the background. */
#define JOB(...) ({ \
    pid_t job_ = CHILD(OK(setpgid(0, 0)); __VA_ARGS__); \
    setpgid(job_, job_); \
    job_; \
})

static int stop_signal(pid_t child) {
    int status;
    EQUAL(waitpid(child, &status, WUNTRACED), child);
    CHECK(WIFSTOPPED(status));
    return WSTOPSIG(status);
}

static void await(int signal) {
    sigset_t set = only(signal);
    EQUAL(TEMP_FAILURE_RETRY(sigwaitinfo(&set, NULL)), signal);
}

static bool is_pending(int signal) {
    sigset_t set;
    OK(sigpending(&set));
    return sigismember(&set, signal);
}

static char *terminal_in_proc(void) {
    int terminal, foreground;
    char *fields = strrchr(read_file("/proc/self/stat"), ')');
    EQUAL(sscanf(fields, ") %*c %*d %*d %*d %d %d", &terminal, &foreground), 2);
    return format("%d %d", terminal, foreground);
}

TEST(a_session_leader_gets_the_first_terminal_that_it_opens) {
    struct pty pty = new_pty(), second = new_pty();
    block(SIGHUP);
    OK(open(ptsname(pty.master), O_RDWR));
    FAILS(tcgetsid(pty.master), ENOTTY);
    OK(setsid());
    OK(open(ptsname(pty.master), O_RDWR | O_NOCTTY));
    FAILS(open("/dev/tty", O_RDWR), ENXIO);
    FAILS(tcgetpgrp(pty.slave), ENOTTY);
    EQUAL(tcgetpgrp(pty.master), 0);
    SAME_TEXT(terminal_in_proc(), "0 -1");

    OK(open(ptsname(pty.master), O_RDWR));
    OK(open(ptsname(second.master), O_RDWR));
    EQUAL(tcgetsid(pty.slave), getpid());
    EQUAL(tcgetpgrp(pty.slave), getpid());
    SAME_TEXT(terminal_in_proc(), format("%ld %d", fstat_of(pty.slave).st_rdev, getpid()));
    SUCCEEDS(CHILD(put(OK(open("/dev/tty", O_WRONLY)), "hello")));
    SHOWS(pty, "hello");
}

TEST(a_terminal_has_one_session_and_a_session_one_terminal) {
    struct pty pty = new_pty();
    FAILS(ioctl(pty.slave, TIOCSCTTY, 0), EPERM);
    control(pty);
    OK(ioctl(pty.slave, TIOCSCTTY, 0));
    FAILS(ioctl(new_pty().slave, TIOCSCTTY, 0), EPERM);
    SUCCEEDS(CHILD({
        become_nobody();
        OK(setsid());
        FAILS(open("/dev/tty", O_RDWR), ENXIO);
        FAILS(ioctl(pty.slave, TIOCSCTTY, 1), EPERM);
    }));
}

TEST(giving_a_terminal_up_affects_the_session_only_if_its_leader_does) {
    struct pty pty = control(new_pty());
    SUCCEEDS(CHILD(OK(ioctl(pty.slave, TIOCNOTTY)); FAILS(open("/dev/tty", O_RDWR), ENXIO)));
    CHECK(!is_pending(SIGHUP));
    EQUAL(tcgetsid(pty.slave), getpid());
    OK(ioctl(pty.slave, TIOCNOTTY));
    CHECK(is_pending(SIGHUP));
    FAILS(ioctl(pty.slave, TIOCNOTTY), ENOTTY);
    OK(ioctl(new_pty().slave, TIOCSCTTY, 0));
}

TEST(the_foreground_must_be_a_group_of_the_session) {
    struct pty pty = control(new_pty());
    pid_t stranger = CHILD(OK(setsid()); pause());
    WAIT_UNTIL(getsid(stranger) == stranger);
    FAILS(tcsetpgrp(pty.slave, stranger), EPERM);
    FAILS(tcsetpgrp(pty.slave, 4000000), ESRCH);
    FAILS(tcsetpgrp(pty.slave, -1), EINVAL);
    OK(kill(stranger, SIGKILL));
}

TEST(keys_signal_the_foreground_alone) {
    struct pty pty = control(new_pty());
    block(SIGTTOU);
    pid_t first = JOB(pause()), second = JOB(pause());
    OK(tcsetpgrp(pty.slave, first));
    put(pty.master, "\32");
    EQUAL(stop_signal(first), SIGTSTP);
    SHOWS(pty, "^Z");
    OK(kill(first, SIGCONT));
    put(pty.master, "\3");
    DIES_OF(first, SIGINT);
    OK(tcsetpgrp(pty.slave, second));
    put(pty.master, "\34");
    DIES_OF(second, SIGQUIT);
}

TEST(a_new_window_size_signals_the_foreground) {
    struct pty pty = control(new_pty());
    struct winsize size = {24, 80, 1, 2}, seen;
    block(SIGWINCH);
    OK(ioctl(pty.master, TIOCSWINSZ, &size));
    await(SIGWINCH);
    OK(ioctl(pty.slave, TIOCGWINSZ, &seen));
    CHECK(!memcmp(&size, &seen, sizeof size));
    OK(ioctl(pty.master, TIOCSWINSZ, &size));
    CHECK(!is_pending(SIGWINCH));
}

TEST(a_reader_in_the_background_stops_until_it_is_in_the_foreground) {
    struct pty pty = control(new_pty());
    SUCCEEDS(JOB(block(SIGTTIN); FAILS(read(pty.slave, (char[1]){0}, 1), EIO)));
    pid_t job = JOB(READS(pty.slave, "line\n"));
    put(pty.master, "line\n");
    EQUAL(stop_signal(job), SIGTTIN);
    OK(tcsetpgrp(pty.slave, job));
    OK(kill(job, SIGCONT));
    SUCCEEDS(job);
}

TEST(the_background_may_write_without_tostop_but_never_change_settings) {
    struct pty pty = control(new_pty());
    SUCCEEDS(JOB(put(pty.slave, "a")));
    SUCCEEDS(JOB(signal(SIGTTOU, SIG_IGN); CHANGE(pty, modes.c_lflag |= TOSTOP); put(pty.slave, "b")));
    SHOWS(pty, "ab");
    pid_t jobs[] = {
        JOB(put(pty.slave, "c")),
        JOB(CHANGE(pty, modes.c_lflag = 0)),
        JOB(tcsetpgrp(pty.slave, getpid())),
    };
    for (int i = 0; i < COUNT(jobs); i++) {
        EQUAL(stop_signal(jobs[i]), SIGTTOU);
        OK(kill(jobs[i], SIGKILL));
    }
}

TEST(an_orphaned_group_in_the_background_gets_errors) {
    struct pty pty = control(new_pty());
    struct termios modes = modes_of(pty.slave);
    pid_t job = JOB(pause());
    OK(tcsetpgrp(pty.slave, job));
    FAILS(read(pty.slave, (char[1]){0}, 1), EIO);
    FAILS(tcsetattr(pty.slave, TCSANOW, &modes), EIO);
    OK(kill(job, SIGKILL));
}

/* Its leader puts a job in the foreground, says which, and waits. Both become the caller's to reap. */
static pid_t start_session(struct pty pty, pid_t *job) {
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    struct pipe pipe = new_pipe(0);
    pid_t leader = CHILD({
        OK(close(pty.master));
        control(pty);
        unblock(SIGHUP);
        *job = JOB(pause());
        OK(tcsetpgrp(pty.slave, *job));
        OK(write(pipe.writer, job, sizeof *job));
        pause();
    });
    EQUAL(read(pipe.reader, job, sizeof *job), sizeof *job);
    return leader;
}

TEST(the_end_of_the_leader_hangs_up_the_foreground_and_frees_the_terminal) {
    struct pty pty = new_pty();
    pid_t job, leader = start_session(pty, &job);
    OK(kill(leader, SIGKILL));
    DIES_OF(leader, SIGKILL);
    DIES_OF(job, SIGHUP);
    control(pty);
}

TEST(closing_the_master_hangs_up_the_leader_and_then_the_foreground) {
    struct pty pty = new_pty();
    pid_t job, leader = start_session(pty, &job);
    OK(close(pty.master));
    DIES_OF(leader, SIGHUP);
    DIES_OF(job, SIGHUP);
}
