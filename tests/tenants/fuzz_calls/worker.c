/* A worker: a guarded process, with a few threads and children, that follows recipes. */
#include "../../linux/filters.h"
#include "fuzz.h"
#include <setjmp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

enum { CALLS = 1500, MOST_FAULTS = 50, MOST_GENERATIONS = 2, TICK = 10 * MILLISECOND };

int tameness;
static void (*recipes[1024])(void);
static int recipe_count, generation;
/* Neighbouring recipes have one subject, and a worker that dwells on some gets deeper into it. */
static int first_favourite, favourites;
static _Thread_local struct activity *activity;
static _Thread_local sigjmp_buf next_call;
static _Thread_local int calls_left, faults;
static _Thread_local uint64_t own_seed;

void add_recipe(void (*recipe)(void)) {
    CHECK(recipe_count < COUNT(recipes));
    recipes[recipe_count++] = recipe;
}

/* A child of these calls may have no stack, or its parent's, so it exits without touching one. */
static long enter(long number, const long *given) {
    register long r10 __asm__("r10") = given[3], r8 __asm__("r8") = given[4], r9 __asm__("r9") = given[5];
    long clones = number == SYS_clone || number == SYS_clone3 || number == SYS_vfork;
    __asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; test %%rbx, %%rbx; jz 1f; mov $60, %%eax; syscall; ud2; 1:"
                     : "+a"(number)
                     : "D"(given[0]), "S"(given[1]), "d"(given[2]), "r"(r10), "r"(r8), "r"(r9), "b"(clones)
                     : "rcx", "r11", "memory", "cc");
    return number;
}

long attempt(int number, long arguments[6]) {
    int given = 6;
    while (given > 1 && !arguments[given - 1]) given--;
    while (one_in(tameness)) arguments[below(one_in(4) ? 6 : given)] = anything();
    activity->number = number;
    memcpy(activity->arguments, arguments, sizeof activity->arguments);
    struct score *score = &tally->scores[number];
    /* Some succeed by never returning, and some by being interrupted. */
    bool leaves = number == SYS_exit || number == SYS_exit_group || number == SYS_rt_sigreturn || number == SYS_execve ||
                  number == SYS_execveat;
    tally->calls++;
    score->made++;
    score->succeeded += leaves;
    long result = enter(number, arguments);
    if (number == SYS_fork && !result) return 0;
    bool only_waits = number == SYS_pause || number == SYS_rt_sigsuspend;
    score->succeeded += (result >= 0 || result <= -PAGE || (only_waits && result == -EINTR)) - leaves;
    return result;
}

/* This reaches the calls that have no recipe. */
static void call_blindly(void) {
    int number = below(CALL_NUMBERS);
    if (number == SYS_fork || number == SYS_exit || number == SYS_exit_group || number == SYS_rt_sigreturn) return;
    attempt(number, (long[6]){anything(), anything(), anything(), anything(), anything(), anything()});
}

static void follow_one(void) {
    recipes[one_in(3) ? below(recipe_count) : (first_favourite + below(favourites)) % recipe_count]();
}

/* The same few calls again and again fill queues and tables. */
static void insist(void) {
    uint64_t seed = any_word();
    for (int rounds = below(100); rounds; rounds--) chance = seed, follow_one(), follow_one();
}

static void on_signal(int signal, siginfo_t *, void *) {
    if (signal != SIGSEGV && signal != SIGBUS && signal != SIGILL) return;
    if (!activity || ++faults > MOST_FAULTS) _exit(0);
    siglongjmp(next_call, 1);
}

static void take_place(void) {
    activity = &tally->activities[tally->threads++ % ACTIVITIES];
    activity->thread = gettid();
}

static void follow_recipes(int calls) {
    /* The ticks interrupt whatever blocks. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMAX, ._sigev_un._tid = gettid()};
    int timer = -1;
    syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer);
    syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){{0, TICK}, {0, TICK}}, NULL);
    calls_left = calls, own_seed = any_word();
    if (!sigsetjmp(next_call, true)) take_place();
    while (calls_left-- > 0) {
        /* How many choices a call takes depends on races, which must not change the later calls. */
        chance = own_seed ^ (uint64_t)calls_left << 40;
        if (one_in(16)) call_blindly();
        else if (one_in(500)) insist();
        else follow_one();
    }
    syscall(SYS_timer_delete, timer);
}

bool branch(void) {
    uint64_t seed = any_word();
    if (generation == MOST_GENERATIONS || keep(PROCESS, TRY(fork))) return false;
    generation++, chance = seed;
    take_place();
    return true;
}

void carry_on(int calls) {
    follow_recipes(calls);
    if (one_in(4)) pause();
    _exit(below(3));
}

static void *run_thread(void *seed) {
    chance = (uint64_t)seed;
    map_scratch();
    keep(PROCESS, gettid());
    follow_recipes(CALLS / 2);
    return NULL;
}

/* Root needs the filter in order to be guarded. Others get it at times, since it changes each call's path. */
static void become_guarded(void) {
    bool is_root = !one_in(3);
    OK(setresuid(0, 0, 0));
    if (!is_root) become_nobody();
    OK(prctl(PR_SET_DUMPABLE, 1));
    if (!is_root && one_in(2)) return;
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}));
}

void work(uint64_t seed, const char *home) {
    chance = seed;
    first_favourite = below(recipe_count), favourites = 8 + below(60);
    tameness = ONE_OF(3, 6, 20);
    close(STDOUT_FILENO), close(STDERR_FILENO);
    setsid();
    if (chdir(home)) OK(chdir("/tmp"));
    if (one_in(8)) serve_lies();
    become_guarded();
    write_file("/proc/self/oom_score_adj", "1000", 0);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    for (int signal = 1; signal <= SIGRTMAX; signal++) sigaction(signal, &action, NULL);
    map_scratch();
    take_place();
    furnish();
    chance = ~seed;
    if (branch()) carry_on(CALLS / 4);
    if (one_in(2)) ptrace(PTRACE_SEIZE, keep(TRACEE, from(PROCESS)), 0, some_of(0xff));
    keep(PROCESS, getpid());
    for (int threads = below(3); threads; threads--) start_thread(run_thread, (void *)any_word());
    follow_recipes(CALLS);
    tally->finished++;
    _exit(0);
}
