/* ptrace(2): who may trace, and where a tracee stops. */
#include "filters.h"
#include "tracing.h"

#define AT_CALL (SIGTRAP | 0x80)

static struct __ptrace_syscall_info run_to_call(pid_t id) {
    OK(ptrace(PTRACE_SYSCALL, id, 0, 0));
    STOPS(id, AT_CALL);
    struct __ptrace_syscall_info info;
    OK(ptrace(PTRACE_GET_SYSCALL_INFO, id, sizeof info, &info));
    return info;
}

TEST(only_one_tracer_of_the_same_user_may_attach_and_ask) {
    pid_t child = CHILD(pause());
    FAILS(ptrace(PTRACE_ATTACH, getpid(), 0, 0), EPERM);
    FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
    SUCCEEDS(CHILD(become_nobody(); FAILS(ptrace(PTRACE_SEIZE, child, 0, 0), EPERM)));
    OK(ptrace(PTRACE_SEIZE, child, 0, 0));
    FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
    SUCCEEDS(CHILD({
        FAILS(ptrace(PTRACE_SEIZE, child, 0, 0), EPERM);
        FAILS(ptrace(PTRACE_INTERRUPT, child, 0, 0), ESRCH);
    }));
    CHECK(strstr(read_file(format("/proc/%d/status", child)), format("TracerPid:\t%d\n", getpid())));
    OK(kill(child, SIGKILL));
    DIES_OF(child, SIGKILL);
}

TEST(a_process_that_is_not_dumpable_cannot_be_attached_to) {
    become_nobody();
    pid_t self = getpid();
    SUCCEEDS(CHILD(FAILS(ptrace(PTRACE_SEIZE, self, 0, 0), EPERM)));
}

TEST(a_tracer_sees_drops_and_replaces_signals) {
    pid_t child = TRACEE(0, raise(SIGWINCH); raise(SIGTERM); raise(SIGUSR1));
    resume(child, 0);
    STOPS(child, SIGWINCH);
    siginfo_t info;
    OK(ptrace(PTRACE_GETSIGINFO, child, 0, &info));
    CHECK(info.si_code == SI_TKILL && info.si_pid == child);
    resume(child, SIGWINCH);
    STOPS(child, SIGTERM);
    resume(child, 0);
    STOPS(child, SIGUSR1);
    FAILS(ptrace(PTRACE_CONT, child, 0, 65), EIO);
    resume(child, SIGUSR2);
    DIES_OF(child, SIGUSR2);
}

TEST(a_tracer_sees_each_call_and_can_skip_it_and_choose_its_result) {
    pid_t child = TRACEE(PTRACE_O_TRACESYSGOOD, close(900); _exit(close(1)));
    struct __ptrace_syscall_info info;
    do info = run_to_call(child);
    while (info.op != PTRACE_SYSCALL_INFO_ENTRY || info.entry.nr != SYS_close);
    EQUAL(info.entry.args[0], 900);
    EQUAL(registers_of(child).rax, -ENOSYS);
    info = run_to_call(child);
    CHECK(info.op == PTRACE_SYSCALL_INFO_EXIT && info.exit.is_error && info.exit.rval == -EBADF);
    run_to_call(child);
    OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.orig_rax), -1L));
    EQUAL(run_to_call(child).exit.rval, -ENOSYS);
    OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 42));
    OK(ptrace(PTRACE_DETACH, child, 0, 0));
    EXITS(child, 42);
}

TEST(a_call_that_attaching_interrupts_goes_on_afterwards) {
    struct pipe pipe = new_pipe(0);
    pid_t child = CHILD(char byte; EQUAL(read(pipe.reader, &byte, 1), 1));
    nap();
    OK(ptrace(PTRACE_ATTACH, child, 0, 0));
    STOPS(child, SIGSTOP);
    OK(ptrace(PTRACE_DETACH, child, 0, 0));
    OK(ptrace(PTRACE_SEIZE, child, 0, 0));
    OK(ptrace(PTRACE_INTERRUPT, child, 0, 0));
    STOPS(child, EVENT(STOP));
    resume(child, 0);
    put(pipe.writer, "x");
    SUCCEEDS(child);
}

TEST(a_seized_tracee_listens_in_a_group_stop_until_it_is_continued) {
    pid_t child = CHILD(for (;;) pause());
    OK(ptrace(PTRACE_SEIZE, child, 0, 0));
    OK(kill(child, SIGSTOP));
    STOPS(child, SIGSTOP);
    resume(child, SIGSTOP);
    STOPS(child, SIGSTOP | PTRACE_EVENT_STOP << 8);
    OK(ptrace(PTRACE_LISTEN, child, 0, 0));
    FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
    OK(kill(child, SIGCONT));
    STOPS(child, EVENT(STOP));
    resume(child, 0);
    STOPS(child, SIGCONT);
    OK(kill(child, SIGKILL));
    DIES_OF(child, SIGKILL);
}

HELPER(exit_with_5) { return 5; }

TEST(fork_exec_and_exit_are_events_and_the_parent_hears_after_the_tracer) {
    int options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    pid_t child = TRACEE(options, block(SIGCHLD); EXITS(CHILD(EXEC_HELPER(exit_with_5)), 5));
    resume(child, 0);
    STOPS(child, EVENT(FORK));
    pid_t grandchild = event_message(child);
    resume(child, 0);
    STOPS(grandchild, SIGSTOP);
    resume(grandchild, 0);
    STOPS(grandchild, EVENT(EXEC));
    resume(grandchild, 0);
    STOPS(grandchild, EVENT(EXIT));
    EQUAL(event_message(grandchild), W_EXITCODE(5, 0));
    resume(grandchild, 0);
    nap();
    EQUAL(waitpid(child, NULL, WNOHANG), 0);
    EXITS(grandchild, 5);
    STOPS(child, EVENT(EXIT));
    OK(kill(child, SIGKILL));
    ptrace(PTRACE_CONT, child, 0, 0);
    CHECK(!WIFSTOPPED(next_status(child)));
}

static void *run_a_program(void *) {
    EXEC_HELPER(exit_with_5);
    return NULL;
}

TEST(a_thread_that_calls_exec_is_reported_under_its_leaders_id) {
    int options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    pid_t child = TRACEE(options, start_thread(run_a_program, NULL); pause());
    resume(child, 0);
    STOPS(child, EVENT(CLONE));
    pid_t thread = event_message(child);
    resume(child, 0);
    STOPS(thread, SIGSTOP);
    resume(thread, 0);
    STOPS(child, EVENT(EXEC));
    EQUAL(event_message(child), thread);
    resume(child, 0);
    EXITS(child, 5);
}

TEST(without_that_option_exec_raises_sigtrap) {
    pid_t child = TRACEE(0, EXEC_HELPER(exit_with_5));
    resume(child, 0);
    STOPS(child, SIGTRAP);
    resume(child, 0);
    EXITS(child, 5);
}

HELPER(exit_with_effective_user) { return geteuid() == 0; }

TEST(a_tracee_gains_nothing_from_a_set_user_id_program) {
    enter_scratch_folder("/var/tmp");
    EQUAL(system(format("cp %s privileged && chmod 4755 privileged", program_path)), 0);
    become_nobody();
    char **arguments = HELPER_ARGV(exit_with_effective_user);
    EXITS(CHILD(execv("privileged", arguments)), 1);
    pid_t child = TRACEE(0, execv("privileged", arguments));
    resume(child, 0);
    STOPS(child, SIGTRAP);
    resume(child, 0);
    EXITS(child, 0);
}

TEST(the_end_of_a_tracer_frees_or_kills_its_tracees) {
    for (long options = 0; options <= PTRACE_O_EXITKILL; options += PTRACE_O_EXITKILL) {
        struct pipe pipe = new_pipe(0);
        pid_t child = CHILD(EQUAL(read(pipe.reader, &(char){0}, 1), 1));
        SUCCEEDS(CHILD({
            OK(ptrace(PTRACE_SEIZE, child, 0, options));
            OK(ptrace(PTRACE_INTERRUPT, child, 0, 0));
            STOPS(child, EVENT(STOP));
        }));
        put(pipe.writer, "x");
        EQUAL(wait_status(child), options ? SIGKILL : 0);
    }
}

TEST(a_signal_that_the_tracer_never_collected_arrives_whatever_it_made_of_the_details) {
    pid_t child = CHILD(for (;;) pause());
    SUCCEEDS(CHILD({
        siginfo_t info;
        OK(ptrace(PTRACE_SEIZE, child, 0, 0));
        OK(kill(child, SIGUSR1));
        OK(waitid(P_PID, child, &info, WSTOPPED | WNOWAIT));
        info.si_signo = 1000;
        OK(ptrace(PTRACE_SETSIGINFO, child, 0, &info));
    }));
    DIES_OF(child, SIGUSR1);
}

TEST(a_filter_hands_a_call_to_the_tracer_and_then_checks_what_that_made_of_it) {
    pid_t child = TRACEE(PTRACE_O_TRACESECCOMP, {
        answer(SYS_getppid, SECCOMP_RET_TRACE | 9);
        answer(SYS_getuid, SECCOMP_RET_ERRNO | EDOM);
        FAILS(syscall(SYS_getppid), EDOM);
    });
    resume(child, 0);
    STOPS(child, EVENT(SECCOMP));
    EQUAL(event_message(child), 9);
    OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.orig_rax), SYS_getuid));
    resume(child, 0);
    SUCCEEDS(child);
}
