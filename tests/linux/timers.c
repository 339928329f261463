/* timer_create(2), the timers on CPU time, and RLIMIT_CPU. */
#include "harness.h"
#include <sys/timex.h>

static atomic_int rung, rung_in;

static void note_ring(int, siginfo_t *, void *) {
    rung_in = gettid();
    rung++;
}

static timer_t new_timer(clockid_t clock, int signal, int value) {
    struct sigevent event = {.sigev_signo = signal, .sigev_value.sival_int = value};
    timer_t timer;
    OK(timer_create(clock, &event, &timer));
    return timer;
}

static void arm(timer_t timer, long delay, long interval) {
    struct itimerspec schedule = {{0, interval}, {delay / SECOND, delay % SECOND}};
    OK(timer_settime(timer, 0, &schedule, NULL));
}

static siginfo_t take(int signal) {
    sigset_t set = only(signal);
    siginfo_t info;
    EQUAL(sigwaitinfo(&set, &info), signal);
    return info;
}

static bool is_pending(int signal) {
    sigset_t set;
    OK(sigpending(&set));
    return sigismember(&set, signal);
}

TEST(a_timer_sends_its_signal_and_value_and_never_early) {
    block(SIGUSR1);
    long start = nanoseconds(CLOCK_MONOTONIC);
    arm(new_timer(CLOCK_MONOTONIC, SIGUSR1, 42), 5 * MILLISECOND, 0);
    siginfo_t info = take(SIGUSR1);
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 5 * MILLISECOND);
    EQUAL(info.si_code, SI_TIMER);
    EQUAL(info.si_value.sival_int, 42);
    EQUAL(info.si_overrun, 0);
}

TEST(without_an_event_a_timer_sends_sigalrm_with_its_id) {
    block(SIGALRM);
    int ids[2];
    for (int i = 0; i < 2; i++) OK(syscall(SYS_timer_create, CLOCK_REALTIME, NULL, &ids[i]));
    struct itimerspec long_ago = {.it_value = {1, 0}};
    OK(syscall(SYS_timer_settime, ids[1], TIMER_ABSTIME, &long_ago, NULL));
    siginfo_t info = take(SIGALRM);
    EQUAL(info.si_timerid, ids[1]);
    EQUAL(info.si_value.sival_int, ids[1]);
}

TEST(expiries_while_the_signal_is_pending_are_overruns) {
    block(SIGRTMIN);
    timer_t timer = new_timer(CLOCK_MONOTONIC, SIGRTMIN, 0);
    arm(timer, MILLISECOND, MILLISECOND);
    siginfo_t info;
    do {
        nap();
        info = take(SIGRTMIN);
    } while (info.si_overrun < 2);
    EQUAL(timer_getoverrun(timer), info.si_overrun);
}

TEST(two_timers_with_one_plain_signal_each_send_it) {
    block(SIGUSR1);
    for (int value = 1; value <= 2; value++) arm(new_timer(CLOCK_MONOTONIC, SIGUSR1, value), 1, 0);
    nap();
    int first = take(SIGUSR1).si_value.sival_int;
    EQUAL(take(SIGUSR1).si_value.sival_int, 3 - first);
}

TEST(a_silent_timer_counts_down_and_a_deleted_one_is_gone) {
    timer_t timer;
    OK(timer_create(CLOCK_BOOTTIME, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &timer));
    arm(timer, 1000 * SECOND, 7);
    struct itimerspec old;
    OK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000}}, &old));
    CHECK(old.it_value.tv_sec > 900 && old.it_value.tv_sec < 1000);
    EQUAL(old.it_interval.tv_nsec, 7);
    WAIT_UNTIL(timer_gettime(timer, &old) == 0 && old.it_value.tv_nsec == 0);
    OK(timer_delete(timer));
    FAILS(timer_gettime(timer, &old), EINVAL);
    FAILS(timer_delete(timer), EINVAL);
}

TEST(bad_clocks_events_and_times_are_refused) {
    timer_t timer;
    FAILS(timer_create(99, NULL, &timer), EINVAL);
    FAILS(timer_create(CLOCK_MONOTONIC_RAW, NULL, &timer), EOPNOTSUPP);
    FAILS(timer_create(CLOCK_REALTIME, &(struct sigevent){.sigev_signo = 65}, &timer), EINVAL);
    struct sigevent foreign = {.sigev_signo = SIGUSR1, .sigev_notify = SIGEV_THREAD_ID};
    foreign._sigev_un._tid = getppid();
    FAILS(timer_create(CLOCK_REALTIME, &foreign, &timer), EINVAL);
    timer = new_timer(CLOCK_REALTIME, SIGUSR1, 0);
    FAILS(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, SECOND}}, NULL), EINVAL);
}

static void *spin_until_own_timer_rings(void *) {
    struct sigevent event = {.sigev_signo = SIGPROF, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    timer_t timer;
    OK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer));
    arm(timer, 5 * MILLISECOND, 0);
    while (!rung) {}
    EQUAL(rung_in, gettid());
    CHECK(nanoseconds(CLOCK_THREAD_CPUTIME_ID) >= 5 * MILLISECOND);
    return NULL;
}

TEST(a_timer_on_a_threads_cpu_time_signals_that_thread) {
    handle(SIGPROF, note_ring, 0);
    join_thread(start_thread(spin_until_own_timer_rings, NULL));
}

static void count_in_thread(union sigval value) { rung += value.sival_int; }

TEST(the_c_library_runs_a_function_for_sigev_thread) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_int = 3};
    event.sigev_notify_function = count_in_thread;
    timer_t timer;
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    arm(timer, 1, 0);
    WAIT_UNTIL(rung == 3);
}

TEST(a_timer_can_follow_another_processs_cpu_time) {
    pid_t child = CHILD(for (;;) {});
    clockid_t clock;
    EQUAL(clock_getcpuclockid(child, &clock), 0);
    block(SIGUSR1);
    arm(new_timer(clock, SIGUSR1, 0), 5 * MILLISECOND, 0);
    take(SIGUSR1);
    CHECK(nanoseconds(clock) >= 5 * MILLISECOND);
    OK(kill(child, SIGKILL));
}

TEST(the_virtual_and_profiling_timers_ring_as_the_process_runs) {
    int kinds[][2] = {{ITIMER_VIRTUAL, SIGVTALRM}, {ITIMER_PROF, SIGPROF}};
    for (int i = 0; i < COUNT(kinds); i++) {
        handle(kinds[i][1], note_ring, 0);
        OK(setitimer(kinds[i][0], &(struct itimerval){.it_value = {0, 2000}}, NULL));
        while (rung == i) {}
    }
}

HELPER(has_no_timer) {
    struct itimerspec left;
    FAILS(syscall(SYS_timer_gettime, 0, &left), EINVAL);
    return is_pending(SIGUSR1);
}

TEST(neither_fork_nor_exec_keeps_a_timer_or_its_signal) {
    block(SIGUSR1);
    timer_t timer = new_timer(CLOCK_MONOTONIC, SIGUSR1, 0);
    SUCCEEDS(CHILD(FAILS(timer_getoverrun(timer), EINVAL)));
    SUCCEEDS(CHILD({
        arm(new_timer(CLOCK_MONOTONIC, SIGUSR1, 0), 1, 0);
        WAIT_UNTIL(is_pending(SIGUSR1));
        EXEC_HELPER(has_no_timer);
    }));
}

TEST(timers_count_against_the_limit_on_pending_signals) {
    OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}));
    timer_t timer;
    FAILS(timer_create(CLOCK_MONOTONIC, NULL, &timer), EAGAIN);
}

TEST(the_soft_cpu_limit_warns_and_the_hard_one_kills) {
    DIES_OF(CHILD(OK(setrlimit(RLIMIT_CPU, &(struct rlimit){0, 0})); for (;;) {}), SIGKILL);
    handle(SIGXCPU, note_ring, 0);
    struct rlimit limit = {0, 100};
    OK(setrlimit(RLIMIT_CPU, &limit));
    while (!rung) {}
    OK(getrlimit(RLIMIT_CPU, &limit));
    EQUAL(limit.rlim_cur, 1);
}

TEST(adjtimex_reads_the_clock_and_takes_privilege_to_change_it) {
    become_nobody();
    struct timex state = {0};
    long before = time(NULL);
    OK(adjtimex(&state));
    CHECK(state.time.tv_sec >= before - 1);
    FAILS(clock_adjtime(CLOCK_MONOTONIC, &(struct timex){0}), EOPNOTSUPP);
    FAILS(adjtimex(&(struct timex){.modes = ADJ_MAXERROR}), EPERM);
}
