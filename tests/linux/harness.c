/* Runs cases. It needs only fork, wait4, kill and alarm, so that little can break every case. */
#include "harness.h"
#include <stdarg.h>

#define TIMEOUT_SECONDS 40

static struct test_case {
    const char *name, *scratch_parent;
    void (*body)(void);
} cases[128];
static struct helper {
    const char *name;
    int (*body)(char **argv);
} helpers[16];
static int case_count, helper_count;
static volatile pid_t running;
static volatile sig_atomic_t timed_out;

char *program_path;

void add_case(const char *name, void (*body)(void), const char *scratch_parent) {
    CHECK(case_count < COUNT(cases));
    cases[case_count++] = (struct test_case){name, scratch_parent, body};
}

void add_helper(const char *name, int (*body)(char **argv)) {
    CHECK(helper_count < COUNT(helpers));
    helpers[helper_count++] = (struct helper){name, body};
}

void fail(const char *file, int line, const char *format, ...) {
    char reason[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    dprintf(STDERR_FILENO, "%s:%d: %s\n", file, line, reason);
    _exit(1);
}

static void time_out(int signal) {
    (void)signal;
    timed_out = true;
    kill(running, SIGKILL);
}

static bool run(const struct test_case *test) {
    running = CHILD({
        signal(SIGALRM, SIG_DFL);
        if (test->scratch_parent) enter_scratch_folder(test->scratch_parent);
        test->body();
    });
    timed_out = false;
    alarm(TIMEOUT_SECONDS);
    int status = wait_status(running);
    alarm(0);

    if (status == 0) dprintf(STDOUT_FILENO, "ok %s\n", test->name);
    else if (timed_out) dprintf(STDOUT_FILENO, "FAIL %s: timed out\n", test->name);
    else if (WIFEXITED(status)) dprintf(STDOUT_FILENO, "FAIL %s: a check failed\n", test->name);
    else dprintf(STDOUT_FILENO, "FAIL %s: SIG%s\n", test->name, sigabbrev_np(WTERMSIG(status)));
    return status == 0;
}

static const struct test_case *case_named(const char *name) {
    for (int i = 0; i < case_count; i++)
        if (!strcmp(cases[i].name, name)) return &cases[i];
    FAIL("there is no case %s; try --list", name);
}

static int run_helper(const char *name, char **argv) {
    for (int i = 0; i < helper_count; i++)
        if (!strcmp(helpers[i].name, name)) return helpers[i].body(argv);
    FAIL("there is no helper %s", name);
}

int main(int argc, char **argv) {
    /* How a case sees that it could start this program with no arguments at all. */
    if (argc == 0 || !*argv[0]) return 77;
    program_path = argv[0];
    if (argc > 2 && !strcmp(argv[1], "--helper")) return run_helper(argv[2], argv + 3);
    if (argc == 2 && !strcmp(argv[1], "--list")) {
        for (int i = 0; i < case_count; i++) puts(cases[i].name);
        return 0;
    }

    bool passed = true;
    signal(SIGALRM, time_out);
    for (int i = 1; i < argc; i++) passed &= run(case_named(argv[i]));
    for (int i = 0; argc == 1 && i < case_count; i++) passed &= run(&cases[i]);
    return !passed;
}
