/* poll(2) and select(2). */
#include "harness.h"

static int events_now(int fd) {
    struct pollfd entry = {fd, POLLIN | POLLOUT, 0};
    int ready = OK(poll(&entry, 1, 0));
    EQUAL(ready, entry.revents != 0);
    return entry.revents;
}

TEST(poll_follows_a_pipe_through_its_life) {
    struct pipe pipe = new_pipe(0);
    EQUAL(events_now(pipe.reader), 0);
    EQUAL(events_now(pipe.writer), POLLOUT);
    put(pipe.writer, "x");
    EQUAL(events_now(pipe.reader), POLLIN);
    close(pipe.writer);
    EQUAL(events_now(pipe.reader), POLLIN | POLLHUP);
    read_to_end(pipe.reader);
    EQUAL(events_now(pipe.reader), POLLHUP);
}

TEST(a_full_pipe_is_not_writable_and_an_unread_one_is_in_error) {
    struct pipe pipe = new_pipe(O_NONBLOCK);
    OK(write(pipe.writer, private_pages(256), 256 * PAGE));
    EQUAL(events_now(pipe.writer), 0);
    close(pipe.reader);
    CHECK(events_now(pipe.writer) & POLLERR);
}

TEST(files_are_always_ready_and_bad_descriptors_are_marked) {
    EQUAL(events_now(OK(open("/etc/passwd", O_RDONLY))), POLLIN | POLLOUT);
    EQUAL(events_now(99), POLLNVAL);
    EQUAL(events_now(-1), 0);
}

TEST(poll_wakes_for_one_descriptor_of_many) {
    struct pollfd entries[50];
    struct pipe pipes[COUNT(entries)];
    for (int i = 0; i < COUNT(entries); i++) {
        pipes[i] = new_pipe(0);
        entries[i] = (struct pollfd){pipes[i].reader, POLLIN, -1};
    }
    CHILD(nap(); put(pipes[37].writer, "x"));
    EQUAL(poll(entries, COUNT(entries), -1), 1);
    for (int i = 0; i < COUNT(entries); i++) EQUAL(entries[i].revents, i == 37 ? POLLIN : 0);
}

TEST(poll_and_select_wait_out_their_timeouts) {
    struct timeval timeout = {.tv_usec = 20000};
    long start = nanoseconds(CLOCK_MONOTONIC);
    EQUAL(poll(&(struct pollfd){new_pipe(0).reader, POLLIN, 0}, 1, 20), 0);
    EQUAL(syscall(SYS_select, 0, NULL, NULL, NULL, &timeout), 0);
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 40 * MILLISECOND);
    CHECK(!timerisset(&timeout));
}

TEST(select_leaves_only_the_ready_descriptors_set) {
    fd_set readable = {0}, writable = {0};
    struct pipe idle = new_pipe(0), busy = new_pipe(0);
    put(busy.writer, "x");
    FD_SET(idle.reader, &readable);
    FD_SET(busy.reader, &readable);
    FD_SET(idle.writer, &writable);
    EQUAL(select(busy.writer + 1, &readable, &writable, NULL, NULL), 2);
    CHECK(!FD_ISSET(idle.reader, &readable) && FD_ISSET(busy.reader, &readable));
    CHECK(FD_ISSET(idle.writer, &writable));
    close(busy.reader);
    FAILS(select(busy.writer + 1, &readable, NULL, NULL, NULL), EBADF);
    FAILS(select(-1, NULL, NULL, NULL, NULL), EINVAL);
}

TEST(ppoll_and_pselect_lift_the_mask_only_while_they_wait) {
    sigset_t other = only(SIGUSR2);
    block(SIGALRM);
    keep_interrupting(0);
    FAILS(ppoll(NULL, 0, NULL, &other), EINTR);
    FAILS(pselect(0, NULL, NULL, NULL, NULL, &other), EINTR);
    EQUAL(interruptions, 2);
    CHECK(is_blocked(SIGALRM) && !is_blocked(SIGUSR2));
}

TEST(ppoll_that_finds_something_ready_leaves_a_blocked_signal_pending) {
    sigset_t other = only(SIGUSR2), pending;
    block(SIGUSR1);
    OK(raise(SIGUSR1));
    EQUAL(ppoll(&(struct pollfd){new_pipe(0).writer, POLLOUT, 0}, 1, NULL, &other), 1);
    OK(sigpending(&pending));
    CHECK(sigismember(&pending, SIGUSR1));
}
