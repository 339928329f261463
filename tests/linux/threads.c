/* pthreads(7), and the calls under them. */
#include "harness.h"
#include <sys/prctl.h>
#include <fenv.h>

static _Thread_local volatile int local = 7;

static void *report_tid(void *pid) {
    EQUAL(getpid(), pid);
    EQUAL(local, 7);
    local = 8;
    return (void *)(long)gettid();
}

TEST(a_thread_shares_the_pid_but_has_its_own_id_and_storage) {
    local = 1;
    CHECK((long)join_thread(start_thread(report_tid, (void *)(long)getpid())) != gettid());
    EQUAL(local, 1);
}

static void *exit_process(void *) { _exit(6); }
static _Noreturn void *spin(void *) { for (;;); }
static void *read_for_ever(void *) { return read_to_end(new_pipe(0).reader); }

TEST(exit_ends_threads_that_spin_or_sleep) {
    EXITS(CHILD({
        start_thread(spin, NULL);
        start_thread(read_for_ever, NULL);
        nap();
        start_thread(exit_process, NULL);
        pause();
    }), 6);
}

static void *outlive(void *first) {
    join_thread((pthread_t)first);
    _exit(4);
}

TEST(a_process_outlives_its_first_thread) {
    EXITS(CHILD(start_thread(outlive, (void *)pthread_self()); pthread_exit(NULL)), 4);
}

static void *fork_and_return(void *) { return (void *)(long)CHILD(nap(); _exit(3)); }

TEST(any_thread_may_wait_for_the_child_of_another) {
    EXITS((long)join_thread(start_thread(fork_and_return, NULL)), 3);
}

TEST(cancellation_interrupts_a_blocked_read) {
    pthread_t thread = start_thread(read_for_ever, NULL);
    nap();
    EQUAL(pthread_cancel(thread), 0);
    EQUAL(join_thread(thread), PTHREAD_CANCELED);
}

static void *identity(void *value) { return value; }

TEST(a_thousand_threads_come_and_go) {
    for (int round = 0; round < 20; round++) {
        pthread_t threads[50];
        for (long i = 0; i < COUNT(threads); i++) threads[i] = start_thread(identity, (void *)i);
        for (long i = 0; i < COUNT(threads); i++) EQUAL(join_thread(threads[i]), i);
    }
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long counter;

static void *add_under_mutex(void *) {
    for (int i = 0; i < 5000; i++) {
        pthread_mutex_lock(&mutex);
        long before = counter;
        if (i % 64 == 0) sched_yield();
        counter = before + 1;
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

TEST(a_contended_mutex_loses_no_update) {
    pthread_t threads[8];
    for (int i = 0; i < COUNT(threads); i++) threads[i] = start_thread(add_under_mutex, NULL);
    for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
    EQUAL(counter, 8 * 5000);
}

static void *take_turns(void *turn) {
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < 300; i++) {
        while (counter % 4 != (long)turn) pthread_cond_wait(&changed, &mutex);
        counter++;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

TEST(a_condition_variable_loses_no_wake_up) {
    pthread_t threads[4];
    for (long i = 0; i < COUNT(threads); i++) threads[i] = start_thread(take_turns, (void *)i);
    for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
    EQUAL(counter, 4 * 300);
}

static atomic_int arrived;

static void *spin_until_all_arrive(void *count) {
    for (arrived++; arrived < (long)count;);
    return NULL;
}

TEST(more_spinning_threads_than_cpus_all_run) {
    cpu_set_t cpus;
    OK(sched_getaffinity(0, sizeof cpus, &cpus));
    CHECK(CPU_ISSET(OK(sched_getcpu()), &cpus));
    long count = CPU_COUNT(&cpus) + 3;
    for (int i = 1; i < count; i++) start_thread(spin_until_all_arrive, (void *)count);
    spin_until_all_arrive((void *)count);
}

static void *keep_rounding_mode(void *mode) {
    volatile double one = 1, three = 3;
    fesetround((long)mode);
    volatile double first = one / three;
    for (int i = 0; i < 200; i++) {
        sched_yield();
        CHECK(one / three == first && fegetround() == (long)mode);
    }
    return NULL;
}

TEST(each_thread_keeps_its_floating_point_state) {
    long modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST, FE_UPWARD, FE_DOWNWARD};
    pthread_t threads[COUNT(modes)];
    for (int i = 0; i < COUNT(modes); i++)
        threads[i] = start_thread(keep_rounding_mode, (void *)modes[i]);
    for (int i = 0; i < COUNT(modes); i++) join_thread(threads[i]);
    fesetround(FE_UPWARD);
    SUCCEEDS(CHILD(EQUAL(fegetround(), FE_UPWARD)));
}

static void *find_no_child_of_its_own(void *) {
    FAILS(waitpid(-1, NULL, __WNOTHREAD | WNOHANG), ECHILD);
    return NULL;
}

static void *fork_and_end(void *) {
    atomic_int *is_ready = shared_pages(1);
    pid_t child = CHILD(OK(prctl(PR_SET_PDEATHSIG, SIGUSR1)); *is_ready = 1; pause());
    join_thread(start_thread(find_no_child_of_its_own, NULL));
    WAIT_UNTIL(*is_ready);
    return (void *)(long)child;
}

TEST(a_child_belongs_to_the_thread_that_forked_it_until_that_ends) {
    pid_t child = (long)join_thread(start_thread(fork_and_end, NULL));
    DIES_OF(child, SIGUSR1);
}
