/* Affinity, policies, priorities, barriers, and a thread's other settings and counts. */
#include "harness.h"
#include <linux/membarrier.h>
#include <sys/auxv.h>
#include <sys/personality.h>
#include <sys/prctl.h>

static cpu_set_t own_cpus(void) {
    cpu_set_t set;
    OK(sched_getaffinity(0, sizeof set, &set));
    return set;
}

static long bind_to(pid_t thread, int cpu) {
    cpu_set_t set = {0};
    CPU_SET(cpu, &set);
    return sched_setaffinity(thread, sizeof set, &set);
}

static void *stay_on(void *cpu) {
    for (int round = 0; round < 20; round++) {
        EQUAL(sched_getcpu(), cpu);
        round % 2 ? sched_yield() : usleep(50);
    }
    return NULL;
}

TEST(a_bound_thread_and_those_that_it_starts_run_on_that_cpu_alone) {
    cpu_set_t all = own_cpus();
    for (long cpu = 0, tried = 0; cpu < CPU_SETSIZE && tried < 2; cpu++) {
        if (!CPU_ISSET(cpu, &all)) continue;
        tried++;
        OK(bind_to(0, cpu));
        cpu_set_t now = own_cpus();
        CHECK(CPU_COUNT(&now) == 1 && CPU_ISSET(cpu, &now));
        pthread_t threads[3];
        for (int i = 0; i < COUNT(threads); i++) threads[i] = start_thread(stay_on, (void *)cpu);
        SUCCEEDS(CHILD(stay_on((void *)cpu)));
        for (int i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
    }
    FAILS(bind_to(0, CPU_SETSIZE - 1), EINVAL);
}

TEST(binding_moves_a_process_that_is_running) {
    atomic_int *seen = shared_pages(1);
    pid_t child = CHILD(for (;;) *seen = sched_getcpu() + 1);
    cpu_set_t all = own_cpus();
    for (int cpu = 0; cpu < 4; cpu++) {
        if (!CPU_ISSET(cpu, &all)) continue;
        OK(bind_to(child, cpu));
        WAIT_UNTIL(*seen == cpu + 1);
    }
    SUCCEEDS(CHILD(become_nobody(); FAILS(bind_to(child, sched_getcpu()), EPERM)));
    OK(kill(child, SIGKILL));
}

TEST(a_policy_is_inherited_and_real_time_takes_privilege) {
    OK(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}));
    OK(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}));
    become_nobody();
    struct sched_param none = {0}, one = {1};
    EQUAL(sched_get_priority_max(SCHED_FIFO), 99);
    EQUAL(sched_get_priority_min(SCHED_RR), 1);
    FAILS(sched_get_priority_max(99), EINVAL);
    FAILS(sched_setscheduler(0, SCHED_FIFO, &one), EPERM);
    FAILS(sched_setscheduler(0, SCHED_FIFO, &none), EINVAL);
    FAILS(sched_setparam(0, &one), EINVAL);
    OK(sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &none));
    EQUAL(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
    FAILS(sched_setscheduler(0, SCHED_BATCH, &none), EPERM);
    SUCCEEDS(CHILD({
        EQUAL(sched_getscheduler(0), SCHED_BATCH);
        OK(sched_setscheduler(0, SCHED_IDLE, &none));
        FAILS(sched_setscheduler(0, SCHED_OTHER, &none), EPERM);
    }));
}

TEST(sched_setattr_sets_policy_and_nice_value_together) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice, priority;
        uint64_t times[3];
    } given = {.size = sizeof given, .policy = SCHED_BATCH, .nice = 19}, got;
    OK(syscall(SYS_sched_setattr, 0, &given, 0));
    OK(syscall(SYS_sched_getattr, 0, &got, sizeof got, 0));
    CHECK(got.size == sizeof got && got.policy == SCHED_BATCH && got.nice == 19);
    EQUAL(getpriority(PRIO_PROCESS, 0), 19);
    given.size = 8;
    FAILS(syscall(SYS_sched_setattr, 0, &given, 0), E2BIG);
    CHECK(given.size >= sizeof given);
}

TEST(an_io_priority_is_kept_and_inherited) {
    enum { PROCESS = 1, REAL_TIME = 1 << 13, BEST_EFFORT = 2 << 13, UNKNOWN = 5 << 13 };
    become_nobody();
    OK(syscall(SYS_ioprio_set, PROCESS, 0, BEST_EFFORT | 6));
    SUCCEEDS(CHILD(EQUAL(syscall(SYS_ioprio_get, PROCESS, 0), BEST_EFFORT | 6)));
    FAILS(syscall(SYS_ioprio_set, PROCESS, 0, REAL_TIME), EPERM);
    FAILS(syscall(SYS_ioprio_set, PROCESS, 0, UNKNOWN), EINVAL);
    FAILS(syscall(SYS_ioprio_get, 0, 0), EINVAL);
}

static long barrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

static volatile int ours, theirs, they_saw;

/* Without a fence of its own between the store and the load. */
static void *store_and_load(void *) {
    theirs = 1;
    they_saw = ours;
    return NULL;
}

TEST(a_private_barrier_needs_registering_and_orders_other_threads) {
    CHECK(OK(barrier(MEMBARRIER_CMD_QUERY)) & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    FAILS(barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED), EPERM);
    FAILS(barrier(3), EINVAL);
    OK(barrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED));
    for (int round = 0; round < 50; round++) {
        ours = theirs = 0;
        pthread_t thread = start_thread(store_and_load, NULL);
        ours = 1;
        OK(barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
        int we_saw = theirs;
        join_thread(thread);
        CHECK(we_saw || they_saw);
    }
}

HELPER(print_addresses) { return dprintf(1, "%p %lx", argv, getauxval(AT_SYSINFO_EHDR)) < 0; }

static char *addresses_of_a_new_program(void) {
    struct pipe pipe = new_pipe(0);
    SUCCEEDS(CHILD(OK(dup2(pipe.writer, 1)); EXEC_HELPER(print_addresses)));
    close(pipe.writer);
    return read_to_end(pipe.reader);
}

TEST(a_persona_can_turn_random_addresses_off) {
    EQUAL(personality(ADDR_NO_RANDOMIZE), 0);
    EQUAL(personality(0xffffffff), ADDR_NO_RANDOMIZE);
    SAME_TEXT(addresses_of_a_new_program(), addresses_of_a_new_program());
}

TEST(timer_slack_and_the_refusal_of_huge_pages_are_inherited) {
    OK(prctl(PR_SET_TIMERSLACK, 1234));
    OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    SUCCEEDS(CHILD({
        OK(prctl(PR_SET_TIMERSLACK, 5));
        OK(prctl(PR_SET_TIMERSLACK, 0));
        EQUAL(prctl(PR_GET_TIMERSLACK), 1234);
        EQUAL(prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0), 1);
    }));
}

TEST(rusage_counts_faults_and_sleeps_of_a_process_and_its_children) {
    struct rusage before, after;
    OK(getrusage(RUSAGE_SELF, &before));
    for (int i = 0; i < 10; i++) *(volatile char *)private_pages(1) = 1;
    nap();
    OK(getrusage(RUSAGE_SELF, &after));
    CHECK(after.ru_minflt > before.ru_minflt && after.ru_nvcsw > before.ru_nvcsw);
    SUCCEEDS(CHILD(*(volatile char *)private_pages(1) = 1));
    OK(getrusage(RUSAGE_CHILDREN, &after));
    CHECK(after.ru_minflt > 0 && after.ru_maxrss > 0);
}

TEST(the_limit_on_processes_binds_a_user) {
    become_nobody();
    SUCCEEDS(CHILD());
    OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}));
    FAILS(fork(), EAGAIN);
}

TEST(time_in_calls_is_system_time_and_time_in_the_program_is_user_time) {
    struct rusage usage;
    do OK(getrusage(RUSAGE_SELF, &usage));
    while (!timerisset(&usage.ru_stime));
    struct timeval before = usage.ru_utime;
    do {
        for (volatile int i = 0; i < 100000; i++) {}
        OK(getrusage(RUSAGE_SELF, &usage));
    } while (!timercmp(&usage.ru_utime, &before, >));
}

TEST(maps_shows_the_name_that_a_program_gives_its_memory) {
    char *pages = private_pages(3);
    long result = prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, pages + PAGE, PAGE, "young objects");
    /* Many a Linux is built without this. */
    if (result == -1 && !strstr(read_file("/proc/sys/kernel/osrelease"), "bulkhead")) return;
    SUCCEEDS(CHILD(CHECK(strstr(read_file("/proc/self/maps"), " [anon:young objects]\n"))));
    FAILS(prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, pages, PAGE, "[heap]"), EINVAL);
    OK(prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, pages, 3 * PAGE, NULL));
    CHECK(!strstr(read_file("/proc/self/maps"), "young"));
}
