/* signal(7): sending, blocking, queueing and waiting. */
#include "harness.h"

static atomic_int calls, handled_by;
static siginfo_t last;

static void record(int, siginfo_t *info, void *) {
    last = *info;
    handled_by = gettid();
    calls++;
}

TEST(default_actions_end_the_process_or_do_nothing) {
    int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGPIPE, SIGALRM, SIGTERM, SIGRTMAX};
    int harmless[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH};
    for (int i = 0; i < COUNT(fatal); i++) DIES_OF(CHILD(raise(fatal[i])), fatal[i]);
    for (int i = 0; i < COUNT(harmless); i++) SUCCEEDS(CHILD(raise(harmless[i])));
}

TEST(sigkill_and_sigstop_cannot_be_caught_or_blocked) {
    FAILS(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), EINVAL);
    FAILS(sigaction(SIGSTOP, &(struct sigaction){.sa_handler = SIG_IGN}, NULL), EINVAL);
    block(SIGKILL);
    block(SIGSTOP);
    CHECK(!is_blocked(SIGKILL) && !is_blocked(SIGSTOP));
}

TEST(bad_numbers_and_targets_are_refused) {
    sigset_t set = only(SIGUSR1);
    FAILS(kill(getpid(), 65), EINVAL);
    FAILS(kill(INT_MAX, 0), ESRCH);
    FAILS(tgkill(getppid(), gettid(), 0), ESRCH);
    FAILS(syscall(SYS_rt_sigprocmask, 7, &set, NULL, 8), EINVAL);
    FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, 4), EINVAL);
}

TEST(process_1_ignores_signals_that_it_has_no_handler_for) {
    EQUAL(getppid(), 1);
    OK(kill(1, SIGTERM));
    OK(kill(1, SIGKILL));
    nap();
}

TEST(only_root_signals_the_processes_of_another_user) {
    SUCCEEDS(CHILD(become_nobody(); FAILS(kill(getppid(), SIGTERM), EPERM)));
}

TEST(siginfo_names_the_sender_and_the_way) {
    handle(SIGUSR1, record, 0);
    pid_t sender = CHILD(OK(kill(getppid(), SIGUSR1)));
    SUCCEEDS(sender);
    WAIT_UNTIL(calls == 1);
    CHECK(last.si_signo == SIGUSR1 && last.si_code == SI_USER && last.si_pid == sender);
    raise(SIGUSR1);
    CHECK(calls == 2 && last.si_code == SI_TKILL && last.si_pid == getpid());
}

TEST(sigchld_says_how_the_child_ended) {
    handle(SIGCHLD, record, 0);
    pid_t child = CHILD(raise(SIGTERM));
    WAIT_UNTIL(calls == 1);
    CHECK(last.si_code == CLD_KILLED && last.si_status == SIGTERM && last.si_pid == child);
}

TEST(a_blocked_signal_stays_pending_and_arrives_once) {
    sigset_t pending;
    handle(SIGUSR1, record, 0);
    block(SIGUSR1);
    for (int i = 0; i < 3; i++) OK(kill(getpid(), SIGUSR1));
    OK(sigpending(&pending));
    CHECK(calls == 0 && sigismember(&pending, SIGUSR1));
    unblock(SIGUSR1);
    EQUAL(calls, 1);
}

TEST(ignoring_a_signal_discards_it_if_pending) {
    block(SIGUSR1);
    raise(SIGUSR1);
    signal(SIGUSR1, SIG_IGN);
    handle(SIGUSR1, record, 0);
    unblock(SIGUSR1);
    EQUAL(calls, 0);
}

TEST(real_time_signals_queue_by_number_and_then_in_order) {
    sigset_t set = only(SIGRTMIN);
    sigaddset(&set, SIGRTMIN + 1);
    OK(sigprocmask(SIG_BLOCK, &set, NULL));
    for (int i = 0; i < 10; i++) OK(sigqueue(getpid(), SIGRTMIN + 1, (union sigval){10 + i}));
    for (int i = 0; i < 10; i++) OK(sigqueue(getpid(), SIGRTMIN, (union sigval){i}));
    for (int i = 0; i < 20; i++) {
        EQUAL(sigwaitinfo(&set, &last), SIGRTMIN + i / 10);
        CHECK(last.si_code == SI_QUEUE && last.si_value.sival_int == i);
    }
}

TEST(sigtimedwait_times_out_or_takes_the_signal) {
    sigset_t set = only(SIGUSR1);
    block(SIGUSR1);
    FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, MILLISECOND}), EAGAIN);
    pid_t sender = CHILD(nap(); kill(getppid(), SIGUSR1));
    EQUAL(sigtimedwait(&set, &last, &(struct timespec){1000, 0}), SIGUSR1);
    EQUAL(last.si_pid, sender);
    unblock(SIGUSR1);
}

TEST(sigsuspend_lifts_the_mask_only_while_it_waits) {
    sigset_t other = only(SIGUSR2);
    handle(SIGUSR1, record, SA_RESTART);
    block(SIGUSR1);
    raise(SIGUSR1);
    FAILS(sigsuspend(&other), EINTR);
    CHECK(calls == 1 && is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
}

static void *spin_until_handled(void *) {
    for (unblock(SIGUSR1); !calls;);
    return (void *)(long)gettid();
}

TEST(a_signal_to_a_thread_interrupts_its_spinning) {
    handle(SIGUSR1, record, 0);
    pthread_t thread = start_thread(spin_until_handled, NULL);
    nap();
    EQUAL(pthread_kill(thread, SIGUSR1), 0);
    long tid = (long)join_thread(thread);
    EQUAL(handled_by, tid);
}

TEST(a_signal_to_a_process_goes_to_the_thread_that_accepts_it) {
    handle(SIGUSR1, record, 0);
    block(SIGUSR1);
    pthread_t thread = start_thread(spin_until_handled, NULL);
    nap();
    OK(kill(getpid(), SIGUSR1));
    long tid = (long)join_thread(thread);
    EQUAL(handled_by, tid);
}

TEST(blocked_calls_give_eintr) {
    char byte;
    pid_t child = CHILD(pause());
    keep_interrupting(0);
    FAILS(read(new_pipe(0).reader, &byte, 1), EINTR);
    FAILS(waitpid(child, NULL, 0), EINTR);
    FAILS(pause(), EINTR);
    OK(kill(child, SIGKILL));
}

static void *write_after_interruptions(void *pipe) {
    block(SIGALRM);
    WAIT_UNTIL(interruptions >= 5);
    put(((struct pipe *)pipe)->writer, "x");
    return NULL;
}

TEST(sa_restart_resumes_read_but_not_poll_or_sleep) {
    char byte;
    struct pipe pipe = new_pipe(0);
    start_thread(write_after_interruptions, &pipe);
    keep_interrupting(SA_RESTART);
    EQUAL(read(pipe.reader, &byte, 1), 1);
    FAILS(poll(NULL, 0, -1), EINTR);
    FAILS(nanosleep(&(struct timespec){1000, 0}, NULL), EINTR);
}

static _Noreturn void *count_for_ever(void *counter) { for (;;) ++*(atomic_long *)counter; }

TEST(sigstop_halts_every_thread_until_sigcont) {
    int status;
    atomic_long *counter = shared_pages(1);
    pid_t child = CHILD(start_thread(count_for_ever, counter); pause());
    WAIT_UNTIL(*counter > 0);
    OK(kill(child, SIGSTOP));
    EQUAL(waitpid(child, &status, WUNTRACED), child);
    EQUAL(status, W_STOPCODE(SIGSTOP));
    long stopped_at = *counter;
    nap();
    EQUAL(*counter, stopped_at);
    OK(kill(child, SIGCONT));
    EQUAL(waitpid(child, &status, WCONTINUED), child);
    CHECK(WIFCONTINUED(status));
    WAIT_UNTIL(*counter > stopped_at);
    OK(kill(child, SIGKILL));
    DIES_OF(child, SIGKILL);
}

TEST(sigkill_ends_a_stopped_process) {
    pid_t child = CHILD(raise(SIGSTOP));
    EQUAL(waitpid(child, NULL, WUNTRACED), child);
    OK(kill(child, SIGKILL));
    DIES_OF(child, SIGKILL);
}

TEST(a_read_carries_on_after_stop_and_continue) {
    char byte;
    struct pipe pipe = new_pipe(0);
    pid_t child = CHILD(EQUAL(read(pipe.reader, &byte, 1), 1));
    nap();
    OK(kill(child, SIGSTOP));
    EQUAL(waitpid(child, NULL, WUNTRACED), child);
    OK(kill(child, SIGCONT));
    nap();
    put(pipe.writer, "x");
    SUCCEEDS(child);
}

TEST(alarm_returns_what_was_left_and_fires) {
    EQUAL(alarm(1000), 0);
    unsigned left = alarm(0);
    CHECK(left > 950 && left <= 1000);
    DIES_OF(CHILD(alarm(1); pause()), SIGALRM);
}

TEST(an_interval_timer_repeats_until_it_is_cleared) {
    struct itimerval timer;
    for (keep_interrupting(0); interruptions < 3;);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, &timer));
    EQUAL(timer.it_interval.tv_usec, 10000);
    OK(getitimer(ITIMER_REAL, &timer));
    CHECK(!timerisset(&timer.it_value));
    FAILS(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000000}, NULL), EINVAL);
}

static void do_nothing(int, siginfo_t *, void *) {}

TEST(a_timer_never_rings_after_it_is_turned_off) {
    for (int round = 0; round < 2000; round++) {
        handle(SIGALRM, do_nothing, 0);
        OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + round % 200}, NULL));
        usleep(round % 100);
        OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
        signal(SIGALRM, SIG_DFL);
    }
}

static atomic_int was_told;
static void note_signal(int, siginfo_t *, void *) { was_told = 1; }

/* Each child ends when it is told, and holds the pipe open until then. */
static void fork_until_told(int ready) {
    OK(setpgid(0, 0));
    handle(SIGUSR1, note_signal, 0);
    put(ready, "x");
    for (int count = 0; count < 100 && !was_told; count++) CHILD(WAIT_UNTIL(was_told));
    WAIT_UNTIL(was_told);
}

TEST(a_signal_to_a_group_reaches_a_child_that_is_being_forked) {
    for (int round = 0; round < 10; round++) {
        struct pipe pipe = new_pipe(0);
        pid_t leader = CHILD(fork_until_told(pipe.writer));
        close(pipe.writer);
        EQUAL(read(pipe.reader, &(char){0}, 1), 1);
        usleep(300 * round);
        OK(kill(-leader, SIGUSR1));
        SAME_TEXT(read_to_end(pipe.reader), "");
        SUCCEEDS(leader);
    }
}

static void keep_stopping_until_it_ends(pid_t child) {
    int status;
    do {
        OK(kill(child, SIGCONT));
        usleep(2000);
        OK(kill(child, SIGSTOP));
        EQUAL(waitpid(child, &status, WUNTRACED), child);
    } while (WIFSTOPPED(status));
    EQUAL(status, 0);
}

TEST(timed_waits_keep_their_deadline_through_stops) {
    struct timespec time = {0, 20 * MILLISECOND};
    keep_stopping_until_it_ends(CHILD({
        EQUAL(poll(NULL, 0, 20), 0);
        OK(nanosleep(&time, NULL));
        FAILS(syscall(SYS_futex, &(int){0}, 0, 0, &time), ETIMEDOUT);
    }));
    FAILS(syscall(SYS_restart_syscall), EINTR);
}
