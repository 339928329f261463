/* epoll(7), timerfd_create(2), and SIGIO. */
#include "sockets.h"
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

static void take_byte(int fd) { EQUAL(read(fd, (char[1]){0}, 1), 1); }

TEST(a_level_lasts_and_an_edge_comes_once_for_each_change) {
    struct pipe pipe = new_pipe(0);
    int level = epoll_on(pipe.reader, EPOLLIN), edge = epoll_on(pipe.reader, EPOLLIN | EPOLLET);
    EQUAL(next_events(level, 0) | next_events(edge, 0), 0);
    for (int round = 0; round < 2; round++) {
        put(pipe.writer, "x");
        EQUAL(next_events(level, 0) & next_events(level, 0) & next_events(edge, 0), EPOLLIN);
        EQUAL(next_events(edge, 0), 0);
    }
    OK(watch(edge, EPOLL_CTL_MOD, pipe.reader, EPOLLIN | EPOLLET));
    EQUAL(next_events(edge, 0), EPOLLIN);
    take_byte(pipe.reader), take_byte(pipe.reader);
    EQUAL(next_events(level, 0), 0);
    close(pipe.writer);
    EQUAL(next_events(level, 0) & next_events(edge, 0), EPOLLHUP);
    SAME_TEXT(link_target(format("/proc/self/fd/%d", edge)), "anon_inode:[eventpoll]");
}

TEST(room_to_write_is_no_edge_for_a_reader) {
    struct pair pair = unix_pair(SOCK_STREAM);
    long sent = fill(pair.near);
    int epoll = epoll_on(pair.near, EPOLLIN | EPOLLRDHUP | EPOLLET);
    put(pair.far, "x");
    EQUAL(next_events(epoll, 0), EPOLLIN);
    drain(pair.far, sent);
    EQUAL(next_events(epoll, 0), 0);
    OK(shutdown(pair.far, SHUT_WR));
    EQUAL(next_events(epoll, 0), EPOLLIN | EPOLLRDHUP);
}

TEST(a_one_shot_entry_is_silent_until_it_is_armed_again) {
    struct pair pair = unix_pair(SOCK_STREAM);
    int epoll = epoll_on(pair.near, EPOLLOUT | EPOLLONESHOT);
    EQUAL(next_events(epoll, 0), EPOLLOUT);
    close(pair.far);
    EQUAL(next_events(epoll, 0), 0);
    FAILS(watch(epoll, EPOLL_CTL_ADD, pair.near, EPOLLIN), EEXIST);
    OK(watch(epoll, EPOLL_CTL_MOD, pair.near, 0));
    EQUAL(next_events(epoll, 0), EPOLLHUP);
}

TEST(an_entry_lasts_until_its_open_file_is_closed) {
    struct pipe pipe = new_pipe(0);
    int epoll = epoll_on(pipe.writer, EPOLLOUT), copy = OK(dup(pipe.writer));
    close(pipe.writer);
    EQUAL(next_events(epoll, 0), EPOLLOUT);
    FAILS(watch(epoll, EPOLL_CTL_DEL, copy, 0), ENOENT);
    close(copy);
    EQUAL(next_events(epoll, 0), 0);
    SAME_TEXT(read_to_end(pipe.reader), "");
    OK(watch(epoll, EPOLL_CTL_ADD, pipe.reader, EPOLLIN));
    OK(epoll_ctl(epoll, EPOLL_CTL_DEL, pipe.reader, NULL));
    EQUAL(next_events(epoll, 0), 0);
}

TEST(ready_entries_take_turns_and_idle_ones_stay_silent) {
    int epoll = OK(epoll_create(1)), seen[1000] = {0};
    for (int i = 0; i < COUNT(seen); i++) {
        struct epoll_event event = {EPOLLIN, {.u32 = i}};
        OK(epoll_ctl(epoll, EPOLL_CTL_ADD, OK(eventfd(i % 100 == 0, 0)), &event));
    }
    for (int round = 0; round < 10; round++) {
        struct epoll_event events[3];
        EQUAL(epoll_wait(epoll, events, 3, -1), 3);
        for (int i = 0; i < 3; i++) seen[events[i].data.u32]++;
    }
    for (int i = 0; i < COUNT(seen); i++) EQUAL(seen[i], i % 100 ? 0 : 3);
}

TEST(bad_requests_are_refused) {
    struct pipe pipe = new_pipe(0);
    struct epoll_event event;
    int epoll = OK(epoll_create1(EPOLL_CLOEXEC));
    EQUAL(fcntl(epoll, F_GETFD), FD_CLOEXEC);
    FAILS(epoll_create(0), EINVAL);
    FAILS(epoll_create1(1), EINVAL);
    FAILS(watch(epoll, EPOLL_CTL_ADD, OK(open("/etc/passwd", O_RDONLY)), EPOLLIN), EPERM);
    FAILS(watch(epoll, EPOLL_CTL_ADD, epoll, EPOLLIN), EINVAL);
    FAILS(watch(epoll, EPOLL_CTL_ADD, 99, EPOLLIN), EBADF);
    FAILS(watch(epoll, EPOLL_CTL_MOD, pipe.reader, EPOLLIN), ENOENT);
    FAILS(watch(epoll, 9, pipe.reader, EPOLLIN), EINVAL);
    FAILS(watch(pipe.reader, EPOLL_CTL_ADD, pipe.writer, EPOLLIN), EINVAL);
    FAILS(watch(epoll, EPOLL_CTL_ADD, pipe.reader, EPOLLEXCLUSIVE | EPOLLONESHOT), EINVAL);
    OK(watch(epoll, EPOLL_CTL_ADD, pipe.writer, EPOLLOUT | EPOLLET | EPOLLEXCLUSIVE));
    FAILS(watch(epoll, EPOLL_CTL_MOD, pipe.writer, EPOLLOUT), EINVAL);
    FAILS(syscall(SYS_epoll_wait, epoll, &event, 0, 0), EINVAL);
    FAILS(epoll_wait(pipe.reader, &event, 1, 0), EINVAL);
    FAILS(syscall(SYS_epoll_wait, epoll, PAGE, 1, 0), EFAULT);
    EQUAL(next_events(epoll, 0), EPOLLOUT);
}

TEST(epolls_nest_five_deep_and_never_in_a_loop) {
    struct pipe pipe = new_pipe(0);
    int chain[5] = {epoll_on(pipe.reader, EPOLLIN)};
    for (int i = 1; i < COUNT(chain); i++) chain[i] = epoll_on(chain[i - 1], EPOLLIN);
    FAILS(watch(chain[0], EPOLL_CTL_ADD, chain[1], EPOLLIN), ELOOP);
    FAILS(watch(OK(epoll_create1(0)), EPOLL_CTL_ADD, chain[4], EPOLLIN), ELOOP);
    EQUAL(events_of(chain[4]), 0);
    pid_t writer = CHILD(nap(); put(pipe.writer, "x"));
    EQUAL(next_events(chain[4], -1), EPOLLIN);
    SUCCEEDS(writer);
    EQUAL(events_of(chain[4]), POLLIN);
    take_byte(pipe.reader);
    EQUAL(events_of(chain[4]), 0);
    close(chain[2]);
    OK(watch(chain[0], EPOLL_CTL_ADD, chain[4], EPOLLIN));
}

TEST(a_wait_ends_with_its_timeout_a_signal_or_a_new_entry) {
    int epoll = OK(epoll_create1(0));
    struct epoll_event event;
    long start = nanoseconds(CLOCK_MONOTONIC);
    EQUAL(epoll_wait(epoll, &event, 1, 10), 0);
    EQUAL(epoll_pwait2(epoll, &event, 1, &(struct timespec){0, 10 * MILLISECOND}, NULL), 0);
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 20 * MILLISECOND);

    sigset_t other = only(SIGUSR2);
    block(SIGALRM);
    keep_interrupting(SA_RESTART);
    FAILS(epoll_pwait(epoll, &event, 1, -1, &other), EINTR);
    CHECK(interruptions == 1 && is_blocked(SIGALRM));

    int counter = OK(eventfd(1, 0));
    CHILD(nap(); OK(watch(epoll, EPOLL_CTL_ADD, counter, EPOLLIN)));
    EQUAL(next_events(epoll, -1), EPOLLIN);
}

TEST(exclusive_waiters_miss_no_byte_and_all_hear_a_hang_up) {
    struct pipe work = new_pipe(O_NONBLOCK), done = new_pipe(0);
    pid_t workers[3];
    for (int i = 0; i < COUNT(workers); i++)
        workers[i] = CHILD({
            close(work.writer);
            int epoll = epoll_on(work.reader, EPOLLIN | EPOLLEXCLUSIVE);
            while (!(next_events(epoll, -1) & EPOLLHUP))
                if (read(work.reader, (char[1]){0}, 1) == 1) put(done.writer, "x");
        });
    for (int round = 0; round < 300; round++) put(work.writer, "x"), take_byte(done.reader);
    nap();
    close(work.writer);
    for (int i = 0; i < COUNT(workers); i++) SUCCEEDS(workers[i]);
}

TEST(an_exclusive_waiter_that_is_awake_leaves_the_next_event_to_another) {
    for (int round = 0; round < 5; round++) {
        struct pipe work = new_pipe(O_NONBLOCK);
        pid_t workers[3];
        for (int i = 0; i < COUNT(workers); i++)
            workers[i] = CHILD({
                int epoll = epoll_on(work.reader, EPOLLIN | EPOLLEXCLUSIVE);
                do next_events(epoll, -1);
                while (read(work.reader, (char[1]){0}, 1) != 1);
            });
        nap();
        for (int i = 0; i < COUNT(workers); i++) put(work.writer, "x");
        for (int i = 0; i < COUNT(workers); i++) SUCCEEDS(workers[i]);
    }
}

static void *keep_waiting(void *epoll) {
    for (struct epoll_event event;;)
        if (OK(epoll_wait((long)epoll, &event, 1, -1)) && event.events == EPOLLIN) return NULL;
}

TEST(files_can_come_and_go_while_other_threads_wait) {
    long epoll = OK(epoll_create1(0));
    pthread_t waiters[] = {start_thread(keep_waiting, (void *)epoll),
                           start_thread(keep_waiting, (void *)epoll)};
    for (int round = 0; round < 500; round++) {
        struct pair pair = unix_pair(SOCK_STREAM);
        OK(watch(epoll, EPOLL_CTL_ADD, pair.near, EPOLLOUT | EPOLLET));
        close(pair.far), close(pair.near);
    }
    OK(watch(epoll, EPOLL_CTL_ADD, OK(eventfd(1, 0)), EPOLLIN));
    for (int i = 0; i < COUNT(waiters); i++) join_thread(waiters[i]);
    EQUAL(next_events(epoll, 0), EPOLLIN);
}

TEST(a_signal_file_can_be_watched) {
    sigset_t set = only(SIGUSR1);
    block(SIGUSR1);
    int epoll = epoll_on(OK(signalfd(-1, &set, 0)), EPOLLIN);
    CHILD(nap(); kill(getppid(), SIGUSR1));
    EQUAL(next_events(epoll, -1), EPOLLIN);
}

TEST(a_timer_file_counts_its_expiries) {
    int timer = OK(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK)), epoll = epoll_on(timer, EPOLLIN);
    struct itimerspec often = {{0, MILLISECOND}, {0, 10 * MILLISECOND}}, old;
    uint64_t count;
    FAILS(read(timer, &count, sizeof count), EAGAIN);
    long start = nanoseconds(CLOCK_MONOTONIC);
    OK(timerfd_settime(timer, 0, &often, NULL));
    for (uint64_t total = 0; total < 11; total += count) {
        EQUAL(next_events(epoll, -1), EPOLLIN);
        EQUAL(read(timer, &count, sizeof count), sizeof count);
    }
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 20 * MILLISECOND);
    await(timer, POLLIN);
    FAILS(read(timer, &count, 4), EINVAL);
    OK(timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {1000, 0}}, &old));
    EQUAL(old.it_interval.tv_nsec, MILLISECOND);
    EQUAL(next_events(epoll, 0), 0);
    OK(timerfd_gettime(timer, &old));
    CHECK(old.it_value.tv_sec > 0 && old.it_value.tv_sec <= 1000);

    timer = OK(timerfd_create(CLOCK_REALTIME, 0));
    OK(timerfd_settime(timer, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = {1, 0}}, NULL));
    EQUAL(read(timer, &count, sizeof count), sizeof count);
    EQUAL(count, 1);
    FAILS(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), EINVAL);
    FAILS(timerfd_gettime(epoll, &old), EINVAL);
}

TEST(an_asynchronous_file_signals_its_owner) {
    struct pair pair = unix_pair(SOCK_STREAM);
    struct pipe pipe = new_pipe(0);
    sigset_t set = only(SIGIO);
    block(SIGIO);
    OK(ioctl(pair.near, FIOASYNC, &(int){1}));
    OK(fcntl(pair.near, F_SETOWN, getpid()));
    CHECK(fcntl(pair.near, F_GETOWN) == getpid() && fcntl(pair.near, F_GETFL) & O_ASYNC);
    put(pair.far, "x");
    EQUAL(sigwaitinfo(&set, NULL), SIGIO);

    OK(setpgid(0, 0));
    OK(fcntl(pipe.reader, F_SETOWN, -getpid()));
    OK(fcntl(pipe.reader, F_SETFL, O_ASYNC));
    EQUAL(fcntl(pipe.reader, F_GETOWN), -getpid());
    put(pipe.writer, "x");
    EQUAL(sigwaitinfo(&set, NULL), SIGIO);

    OK(fcntl(pipe.reader, F_SETFL, 0));
    put(pipe.writer, "x");
    FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 20 * MILLISECOND}), EAGAIN);
    FAILS(fcntl(pipe.reader, F_SETOWN, 30000), ESRCH);
}
