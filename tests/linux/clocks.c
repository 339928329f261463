/* clock_gettime(2), vdso(7) and sleeping. Only lower bounds on time hold on a busy machine. */
#include "harness.h"
#include <elf.h>
#include <sys/auxv.h>

static long by_system_call(clockid_t clock) {
    struct timespec now;
    OK(syscall(SYS_clock_gettime, clock, &now));
    CHECK(now.tv_nsec >= 0 && now.tv_nsec < SECOND);
    return now.tv_sec * SECOND + now.tv_nsec;
}

TEST(the_vdso_and_the_system_call_read_the_same_clocks) {
    clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME,
                          CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_COARSE};
    for (int i = 0; i < COUNT(clocks); i++) {
        long before = by_system_call(clocks[i]), between = nanoseconds(clocks[i]);
        CHECK(before <= between && between <= by_system_call(clocks[i]));
    }
}

TEST(the_vdso_is_a_shared_object_that_names_clock_gettime) {
    Elf64_Ehdr *vdso = (void *)getauxval(AT_SYSINFO_EHDR);
    CHECK(vdso && !memcmp(vdso->e_ident, ELFMAG, SELFMAG) && vdso->e_type == ET_DYN);
    CHECK(memmem(vdso, PAGE, "__vdso_clock_gettime", sizeof "__vdso_clock_gettime"));
}

TEST(time_and_gettimeofday_follow_the_real_time_clock) {
    struct timeval now;
    long before = nanoseconds(CLOCK_REALTIME);
    OK(gettimeofday(&now, NULL));
    long seconds = time(NULL), after = nanoseconds(CLOCK_REALTIME);
    long microseconds = now.tv_sec * 1000000 + now.tv_usec;
    CHECK(before / 1000 <= microseconds && microseconds <= after / 1000);
    CHECK(before / SECOND - 1 <= seconds && seconds <= after / SECOND);
    CHECK(seconds > 1700000000);
}

TEST(clocks_have_a_resolution_and_unknown_ones_are_refused) {
    struct timespec step;
    OK(clock_getres(CLOCK_MONOTONIC, &step));
    CHECK(step.tv_sec == 0 && step.tv_nsec > 0 && step.tv_nsec <= 10 * MILLISECOND);
    FAILS(clock_gettime(99, &step), EINVAL);
    FAILS(clock_getres(99, &step), EINVAL);
}

static atomic_long latest;

static void *read_clock_in_turn(void *) {
    for (int i = 0; i < 20000; i++) {
        long seen = latest, now = nanoseconds(CLOCK_MONOTONIC);
        CHECK(now >= seen);
        latest = now;
    }
    return NULL;
}

TEST(the_monotonic_clock_never_goes_back_between_cpus) {
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++) threads[i] = start_thread(read_clock_in_turn, NULL);
    for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}

static void *use_cpu(void *) {
    while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < 30 * MILLISECOND);
    return NULL;
}

TEST(process_cpu_time_includes_threads_that_ended) {
    join_thread(start_thread(use_cpu, NULL));
    long own = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    CHECK(nanoseconds(CLOCK_PROCESS_CPUTIME_ID) >= own + 30 * MILLISECOND);
}

TEST(a_sleep_never_ends_early) {
    for (long length = 1; length <= 100 * MILLISECOND; length *= 10) {
        long start = nanoseconds(CLOCK_MONOTONIC);
        OK(syscall(SYS_nanosleep, &(struct timespec){0, length}, NULL));
        CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= length);
    }
    FAILS(nanosleep(&(struct timespec){0, SECOND}, NULL), EINVAL);
    FAILS(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
}

TEST(a_relative_sleep_is_an_interval_on_every_clock) {
    clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME, CLOCK_TAI};
    for (int i = 0; i < COUNT(clocks); i++) {
        long start = nanoseconds(CLOCK_MONOTONIC);
        EQUAL(clock_nanosleep(clocks[i], 0, &(struct timespec){0, 5 * MILLISECOND}, NULL), 0);
        CHECK(nanoseconds(CLOCK_MONOTONIC) - start >= 5 * MILLISECOND);
        EQUAL(clock_nanosleep(clocks[i], 0, &(struct timespec){0, 0}, NULL), 0);
        EQUAL(clock_nanosleep(clocks[i], 0, &(struct timespec){0, SECOND}, NULL), EINVAL);
    }
}

static void sleep_to_a_deadline(clockid_t clock) {
    long deadline = nanoseconds(clock) + 20 * MILLISECOND;
    struct timespec at = {deadline / SECOND, deadline % SECOND};
    EQUAL(clock_nanosleep(clock, TIMER_ABSTIME, &at, NULL), 0);
    CHECK(nanoseconds(clock) >= deadline);
    EQUAL(clock_nanosleep(clock, TIMER_ABSTIME, &(struct timespec){0, 1}, NULL), 0);
}

TEST(an_absolute_sleep_lasts_until_its_deadline) {
    sleep_to_a_deadline(CLOCK_MONOTONIC);
    sleep_to_a_deadline(CLOCK_REALTIME);
}

TEST(an_interrupted_sleep_reports_what_was_left) {
    struct timespec left;
    keep_interrupting(0);
    FAILS(nanosleep(&(struct timespec){1000, 0}, &left), EINTR);
    CHECK(left.tv_sec > 950 && left.tv_sec <= 1000);
    FAILS(nanosleep(&(struct timespec){LONG_MAX, 0}, NULL), EINTR);
}
