/* The futexes that name their owner, and waiting for several words. */
#include "harness.h"
#include <linux/futex.h>

static atomic_uint word, condition;

static long futex(void *address, int operation, long value, long value2, void *other) {
    return syscall(SYS_futex, address, operation, value, value2, other, 0);
}

static long lock(void *address) { return futex(address, FUTEX_LOCK_PI, 0, 0, NULL); }
static long unlock(void *address) { return futex(address, FUTEX_UNLOCK_PI, 0, 0, NULL); }

static pthread_mutex_t *new_mutex(int robustness) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    EQUAL(pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT), 0);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutex_t *mutex = shared_pages(1);
    EQUAL(pthread_mutex_init(mutex, &attributes), 0);
    return mutex;
}

static void *fail_to_lock(void *) {
    FAILS(futex(&word, FUTEX_TRYLOCK_PI, 0, 0, NULL), EAGAIN);
    FAILS(futex(&word, FUTEX_LOCK_PI, 0, (long)&(struct timespec){1, 0}, NULL), ETIMEDOUT);
    FAILS(unlock(&word), EPERM);
    return NULL;
}

TEST(a_lock_names_its_owner_and_only_that_unlocks_it) {
    OK(lock(&word));
    EQUAL(word, gettid());
    FAILS(lock(&word), EDEADLK);
    join_thread(start_thread(fail_to_lock, NULL));
    OK(unlock(&word));
    EQUAL(word, 0);
    word = 4000000;
    FAILS(lock(&word), ESRCH);
}

static void *count_under(void *mutex) {
    for (int i = 0; i < 100; i++) {
        EQUAL(pthread_mutex_lock(mutex), 0);
        unsigned seen = word;
        if (i % 16 == 0) usleep(1);
        word = seen + 1;
        EQUAL(pthread_mutex_unlock(mutex), 0);
    }
    return NULL;
}

TEST(a_contended_inheriting_mutex_loses_no_update) {
    pthread_mutex_t *mutex = new_mutex(PTHREAD_MUTEX_STALLED);
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++) threads[i] = start_thread(count_under, mutex);
    for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
    EQUAL(word, 400);
}

TEST(a_robust_inheriting_mutex_goes_to_its_waiter_when_the_owner_ends) {
    pthread_mutex_t *mutex = new_mutex(PTHREAD_MUTEX_ROBUST);
    atomic_uint *state = (atomic_uint *)mutex;
    CHILD(pthread_mutex_lock(mutex); WAIT_UNTIL(*state & FUTEX_WAITERS));
    WAIT_UNTIL(*state != 0);
    EQUAL(pthread_mutex_lock(mutex), EOWNERDEAD);
    EQUAL(pthread_mutex_consistent(mutex), 0);
    EQUAL(pthread_mutex_unlock(mutex), 0);
}

static void *end_with_the_lock(void *) {
    OK(lock(&word));
    WAIT_UNTIL(word & FUTEX_WAITERS);
    nap();
    return NULL;
}

TEST(a_waiter_gets_the_lock_of_an_owner_that_ends_without_a_robust_list) {
    start_thread(end_with_the_lock, NULL);
    WAIT_UNTIL(word != 0);
    OK(lock(&word));
    EQUAL(word & ~FUTEX_WAITERS, gettid() | FUTEX_OWNER_DIED);
}

/* Returns whether it was the one to find the deadlock. */
static long cross(atomic_uint *held, atomic_uint *wanted) {
    static atomic_int holders;
    OK(lock(held));
    holders++;
    WAIT_UNTIL(holders == 2);
    bool is_refused = lock(wanted) == -1;
    is_refused ? EQUAL(errno, EDEADLK) : (void)OK(unlock(wanted));
    OK(unlock(held));
    return is_refused;
}

static void *cross_back(void *) { return (void *)cross(&condition, &word); }

TEST(a_circle_of_waiters_is_refused) {
    pthread_t thread = start_thread(cross_back, NULL);
    long refused = cross(&word, &condition);
    CHECK(refused + (long)join_thread(thread) >= 1);
}

static void *wait_to_lock(void *) {
    OK(futex(&condition, FUTEX_WAIT_REQUEUE_PI, 0, 0, &word));
    EQUAL(word & FUTEX_TID_MASK, gettid());
    return (void *)OK(unlock(&word));
}

TEST(requeued_waiters_return_with_the_lock) {
    pthread_t threads[] = {start_thread(wait_to_lock, NULL), start_thread(wait_to_lock, NULL)};
    OK(lock(&word));
    long moved = 0;
    WAIT_UNTIL((moved += OK(futex(&condition, FUTEX_CMP_REQUEUE_PI, 1, INT_MAX, &word))) == 2);
    OK(unlock(&word));
    for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
    EQUAL(word, 0);
}

TEST(futex_waitv_names_the_word_that_another_process_woke) {
    atomic_uint *shared = shared_pages(1), *unrelated = shared_pages(1);
    struct futex_waitv waits[] = {
        {.uaddr = (long)&word, .flags = FUTEX_32 | FUTEX_PRIVATE_FLAG},
        {.uaddr = (long)shared, .flags = FUTEX_32},
    };
    struct timespec long_ago = {0};
    FAILS(syscall(SYS_futex_waitv, waits, 2, 0, &long_ago, CLOCK_MONOTONIC), ETIMEDOUT);
    FAILS(syscall(SYS_futex_waitv, waits, 0, 0, NULL, 0), EINVAL);
    pid_t child = CHILD(do {
        EQUAL(futex(unrelated, FUTEX_WAKE, 1, 0, NULL), 0);
        EQUAL(futex(&word, FUTEX_WAKE_PRIVATE, 1, 0, NULL), 0);
    } while (OK(futex(shared, FUTEX_WAKE, 1, 0, NULL)) == 0));
    EQUAL(syscall(SYS_futex_waitv, waits, 2, 0, NULL, 0), 1);
    SUCCEEDS(child);
    *shared = 1;
    FAILS(syscall(SYS_futex_waitv, waits, 2, 0, NULL, 0), EAGAIN);
}

TEST(another_processs_robust_list_is_shown_to_those_who_may_trace_it) {
    void *own, *theirs;
    size_t size;
    OK(syscall(SYS_get_robust_list, 0, &own, &size));
    pid_t parent = getpid();
    SUCCEEDS(CHILD({
        OK(syscall(SYS_get_robust_list, parent, &theirs, &size));
        CHECK(own && own == theirs);
        become_nobody();
        FAILS(syscall(SYS_get_robust_list, parent, &theirs, &size), EPERM);
    }));
}
