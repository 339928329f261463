/* mq_overview(7). */
#include "harness.h"
#include <mqueue.h>

static char *own_name(void) { return format("/queue-%d", getpid()); }

/* It has no name left. */
static mqd_t new_queue(int flags) {
    struct mq_attr sizes = {.mq_maxmsg = 3, .mq_msgsize = 8};
    mqd_t queue = OK(mq_open(own_name(), O_RDWR | O_CREAT | O_EXCL | flags, 0600, &sizes));
    OK(mq_unlink(own_name()));
    return queue;
}

static int send_text(mqd_t queue, const char *text, int priority) {
    return mq_send(queue, text, strlen(text), priority);
}

static char *received(mqd_t queue) {
    char *text = calloc(9, 1);
    OK(mq_receive(queue, text, 8, NULL));
    return text;
}

static int events(mqd_t queue) {
    struct pollfd watch = {queue, POLLIN | POLLOUT, 0};
    OK(poll(&watch, 1, 0));
    return watch.revents;
}

TEST(a_name_leads_to_one_queue_with_permissions) {
    char *name = own_name();
    FAILS(mq_open(name, O_RDONLY), ENOENT);
    FAILS(mq_open("/a/b", O_RDONLY | O_CREAT, 0600, NULL), EACCES);
    FAILS(mq_open(name, O_RDONLY | O_CREAT, 0600, &(struct mq_attr){0}), EINVAL);
    umask(022);
    mqd_t writer = OK(mq_open(name, O_WRONLY | O_CREAT, 0666, NULL));
    FAILS(mq_open(name, O_RDONLY | O_CREAT | O_EXCL, 0600, NULL), EEXIST);
    CHECK(fstat_of(writer).st_mode == (S_IFREG | 0644) && fcntl(writer, F_GETFD) == FD_CLOEXEC);
    OK(send_text(writer, "abc", 7));
    SUCCEEDS(CHILD({
        char text[8192];
        unsigned priority;
        become_nobody();
        FAILS(mq_open(name, O_RDWR), EACCES);
        FAILS(mq_unlink(name), EACCES);
        mqd_t reader = OK(mq_open(name, O_RDONLY));
        FAILS(send_text(reader, "", 0), EBADF);
        CHECK(mq_receive(reader, text, sizeof text, &priority) == 3 && priority == 7);
    }));
    OK(mq_unlink(name));
    FAILS(mq_unlink(name), ENOENT);
}

TEST(messages_leave_by_priority_and_then_by_age) {
    mqd_t queue = new_queue(O_NONBLOCK);
    EQUAL(events(queue), POLLOUT);
    FAILS(send_text(queue, "too long!", 0), EMSGSIZE);
    FAILS(send_text(queue, "", 32768), EINVAL);
    OK(send_text(queue, "low", 1));
    OK(send_text(queue, "old", 5));
    OK(send_text(queue, "new", 5));
    FAILS(send_text(queue, "", 9), EAGAIN);
    EQUAL(events(queue), POLLIN);
    CHECK(strstr(read_to_end(queue), "QSIZE:9 "));
    FAILS(mq_receive(queue, (char[7]){0}, 7, NULL), EMSGSIZE);
    SAME_TEXT(received(queue), "old");
    SAME_TEXT(received(queue), "new");
    SAME_TEXT(received(queue), "low");
    FAILS(mq_receive(queue, (char[8]){0}, 8, NULL), EAGAIN);
}

TEST(only_the_flag_among_the_attributes_can_change) {
    mqd_t queue = new_queue(0);
    struct mq_attr old;
    OK(send_text(queue, "", 0));
    OK(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_NONBLOCK, .mq_maxmsg = 9}, &old));
    CHECK(old.mq_flags == 0 && old.mq_curmsgs == 1 && old.mq_msgsize == 8);
    OK(mq_getattr(queue, &old));
    CHECK(old.mq_flags == O_NONBLOCK && old.mq_maxmsg == 3);
    FAILS(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_APPEND}, NULL), EINVAL);
    FAILS(mq_getattr(0, &old), EBADF);
}

TEST(senders_and_receivers_wait_for_each_other_or_for_a_time) {
    mqd_t queue = new_queue(0);
    long end = nanoseconds(CLOCK_REALTIME) + 5 * MILLISECOND;
    FAILS(mq_timedreceive(queue, (char[8]){0}, 8, NULL, &(struct timespec){end / SECOND, end % SECOND}), ETIMEDOUT);
    pid_t child = CHILD(for (int i = 0; i < 20; i++) OK(send_text(queue, format("%d", i), 0)));
    for (int i = 0; i < 20; i++) SAME_TEXT(received(queue), format("%d", i));
    SUCCEEDS(child);
    keep_interrupting(0);
    FAILS(mq_receive(queue, (char[8]){0}, 8, NULL), EINTR);
}

TEST(one_process_is_signalled_once_when_the_queue_stops_being_empty) {
    mqd_t queue = new_queue(0);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42};
    sigset_t set = only(SIGUSR1);
    siginfo_t info;
    block(SIGUSR1);
    SUCCEEDS(CHILD(OK(mq_notify(queue, &event))));
    OK(mq_notify(queue, &event));
    pid_t child = CHILD(FAILS(mq_notify(queue, &event), EBUSY); OK(send_text(queue, "a", 0)));
    SUCCEEDS(child);
    OK(sigwaitinfo(&set, &info));
    CHECK(info.si_code == SI_MESGQ && info.si_pid == child && info.si_int == 42);
    OK(mq_notify(queue, &event));
    OK(send_text(queue, "b", 0));
    FAILS(sigtimedwait(&set, NULL, &(struct timespec){0}), EAGAIN);
    OK(mq_notify(queue, NULL));
    SUCCEEDS(CHILD(OK(mq_notify(queue, &event))));
}

static atomic_int notified;
static void note(union sigval value) { notified = value.sival_int; }

TEST(a_notification_can_start_a_thread) {
    mqd_t queue = new_queue(0);
    OK(mq_notify(queue, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = note, .sigev_value.sival_int = 7}));
    OK(send_text(queue, "a", 0));
    WAIT_UNTIL(notified == 7);
}

TEST(a_user_s_queues_count_against_a_limit_while_they_exist) {
    become_nobody();
    OK(setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){100000, 100000}));
    mqd_t first = OK(mq_open(own_name(), O_RDWR | O_CREAT, 0600, NULL));
    OK(mq_unlink(own_name()));
    FAILS(mq_open(own_name(), O_RDWR | O_CREAT, 0600, NULL), EMFILE);
    OK(mq_close(first));
    OK(mq_open(own_name(), O_RDWR | O_CREAT, 0600, NULL));
    OK(mq_unlink(own_name()));
}
