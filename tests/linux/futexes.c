/* futex(2) and robust lists. */
#include "harness.h"
#include <linux/futex.h>

static atomic_int first, second;

static long futex(void *word, int operation, long value, long value2, void *word2, long value3) {
    return syscall(SYS_futex, word, operation, value, value2, word2, value3);
}

static long wake(void *word, int count) { return OK(futex(word, FUTEX_WAKE, count, 0, NULL, 0)); }
static void *wait_on(void *word) { return (void *)OK(futex(word, FUTEX_WAIT, 0, 0, NULL, 0)); }

/* Requeueing onto the same word counts waiters without waking them. */
static long waiters(void *word) { return OK(futex(word, FUTEX_REQUEUE, 0, INT_MAX, word, 0)); }

static pthread_t start_waiter(void *(*body)(void *), void *word) {
    long before = waiters(word);
    pthread_t thread = start_thread(body, word);
    WAIT_UNTIL(waiters(word) == before + 1);
    return thread;
}

TEST(wait_refuses_a_changed_value_and_bad_arguments) {
    FAILS(futex(&first, FUTEX_WAIT, 1, 0, NULL, 0), EAGAIN);
    FAILS(futex((char *)&first + 1, FUTEX_WAIT, 0, 0, NULL, 0), EINVAL);
    FAILS(futex(&first, FUTEX_WAIT, 0, (long)&(struct timespec){0, SECOND}, NULL, 0), EINVAL);
    FAILS(futex(&first, FUTEX_WAIT_BITSET, 0, 0, NULL, 0), EINVAL);
    FAILS(futex(&first, 99, 0, 0, NULL, 0), ENOSYS);
}

TEST(wait_times_out_after_an_interval) {
    long start = nanoseconds(CLOCK_MONOTONIC);
    struct timespec interval = {0, 20 * MILLISECOND};
    FAILS(futex(&first, FUTEX_WAIT_PRIVATE, 0, (long)&interval, NULL, 0), ETIMEDOUT);
    CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 20 * MILLISECOND);
    EQUAL(futex(&first, FUTEX_WAKE_PRIVATE, 1, 0, NULL, 0), 0);
}

static void time_out_at_a_deadline(clockid_t clock, int flag) {
    long deadline = nanoseconds(clock) + 20 * MILLISECOND;
    struct timespec at = {deadline / SECOND, deadline % SECOND};
    FAILS(futex(&first, FUTEX_WAIT_BITSET | flag, 0, (long)&at, NULL, -1), ETIMEDOUT);
    CHECK(nanoseconds(clock) >= deadline);
}

TEST(wait_bitset_times_out_at_a_deadline_on_either_clock) {
    time_out_at_a_deadline(CLOCK_MONOTONIC, 0);
    time_out_at_a_deadline(CLOCK_REALTIME, FUTEX_CLOCK_REALTIME);
}

TEST(a_signal_interrupts_a_wait) {
    keep_interrupting(0);
    FAILS(futex(&first, FUTEX_WAIT, 0, 0, NULL, 0), EINTR);
}

TEST(wake_wakes_no_more_than_it_is_asked_to) {
    for (int i = 0; i < 3; i++) start_waiter(wait_on, &first);
    EQUAL(wake(&second, 9), 0);
    EQUAL(wake(&first, 2), 2);
    EQUAL(wake(&first, 9), 1);
}

static void *wait_on_bits_1_and_2(void *word) {
    return (void *)OK(futex(word, FUTEX_WAIT_BITSET, 0, 0, NULL, 0b110));
}

TEST(wake_bitset_wakes_only_waiters_with_a_common_bit) {
    pthread_t thread = start_waiter(wait_on_bits_1_and_2, &first);
    EQUAL(futex(&first, FUTEX_WAKE_BITSET, 1, 0, NULL, 0b001), 0);
    EQUAL(futex(&first, FUTEX_WAKE_BITSET, 1, 0, NULL, 0b011), 1);
    join_thread(thread);
}

TEST(requeue_wakes_some_and_moves_others) {
    for (int i = 0; i < 4; i++) start_waiter(wait_on, &first);
    FAILS(futex(&first, FUTEX_CMP_REQUEUE, 1, 2, &second, 5), EAGAIN);
    EQUAL(futex(&first, FUTEX_CMP_REQUEUE, 1, 2, &second, 0), 3);
    EQUAL(wake(&first, 9), 1);
    EQUAL(wake(&second, 9), 2);
}

TEST(wake_op_changes_the_second_word_and_wakes_by_its_old_value) {
    start_waiter(wait_on, &first);
    start_waiter(wait_on, &second);
    int add_5_wake_if_positive = FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_GT, 0);
    int flip_wake_if_5 = FUTEX_OP(FUTEX_OP_XOR, 1, FUTEX_OP_CMP_EQ, 5);
    EQUAL(futex(&first, FUTEX_WAKE_OP, 1, 1, &second, add_5_wake_if_positive), 1);
    EQUAL(second, 5);
    EQUAL(futex(&first, FUTEX_WAKE_OP, 1, 1, &second, flip_wake_if_5), 1);
    EQUAL(second, 4);
}

TEST(a_word_in_shared_memory_joins_processes) {
    int *word = shared_pages(1);
    pid_t child = CHILD(wait_on(word));
    WAIT_UNTIL(wake(word, 1) == 1);
    SUCCEEDS(child);
}

TEST(a_word_in_private_memory_does_not_join_processes) {
    pid_t child = CHILD(wait_on(&first));
    nap();
    EQUAL(wake(&first, 1), 0);
    OK(kill(child, SIGKILL));
    DIES_OF(child, SIGKILL);
}

FILE_TEST(a_word_in_a_file_is_the_same_at_every_address) {
    int fd = OK(open("file", O_RDWR | O_CREAT, 0600));
    OK(ftruncate(fd, 2 * PAGE));
    char *whole = OK(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    char *tail = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, PAGE));
    pthread_t thread = start_thread(wait_on, whole + PAGE + 8);
    WAIT_UNTIL(wake(tail + 8, 1) == 1);
    join_thread(thread);
}

TEST(a_private_waiter_is_found_after_a_fork_copies_its_page) {
    int *word = private_pages(1);
    word[1] = 1;
    pthread_t thread = start_waiter(wait_on, word);
    pid_t child = CHILD(pause());
    word[1] = 2;
    EQUAL(wake(word, 1), 1);
    join_thread(thread);
    OK(kill(child, SIGKILL));
}

static pthread_mutex_t *robust_mutex(void) {
    pthread_mutex_t *mutex = shared_pages(1);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    EQUAL(pthread_mutex_init(mutex, &kind), 0);
    return mutex;
}

static void *lock(void *mutex) { return (void *)(long)pthread_mutex_lock(mutex); }

TEST(a_robust_mutex_reports_that_its_thread_ended) {
    pthread_mutex_t *mutex = robust_mutex();
    EQUAL(join_thread(start_thread(lock, mutex)), 0);
    EQUAL(pthread_mutex_lock(mutex), EOWNERDEAD);
}

TEST(a_robust_mutex_wakes_its_waiter_when_the_owner_is_killed) {
    pthread_mutex_t *mutex = robust_mutex();
    atomic_int *locked = shared_pages(1);
    pid_t owner = CHILD(lock(mutex); *locked = 1; nap(); raise(SIGKILL));
    WAIT_UNTIL(*locked);
    EQUAL(pthread_mutex_lock(mutex), EOWNERDEAD);
    DIES_OF(owner, SIGKILL);
}

static void *wait_again_at_once(void *word) {
    while (!second) futex(word, FUTEX_WAIT, 0, 0, NULL, 0);
    return NULL;
}

TEST(a_wake_of_all_leaves_those_alone_that_wait_again_meanwhile) {
    enum { WAITERS = 300 };
    for (int i = 0; i < WAITERS; i++) start_thread(wait_again_at_once, &first);
    for (int round = 0; round < 10; round++) {
        WAIT_UNTIL(waiters(&first) == WAITERS);
        EQUAL(wake(&first, INT_MAX), WAITERS);
    }
}
