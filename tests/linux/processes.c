/* fork(2), vfork(2), clone(2), wait(2), process groups and limits. */
#include "harness.h"
#include <sys/prctl.h>

TEST(fork_gives_the_child_its_own_pid_and_memory) {
    static volatile int value = 1;
    pid_t parent = getpid();
    SUCCEEDS(CHILD({
        CHECK(getpid() != parent);
        EQUAL(getppid(), parent);
        EQUAL(gettid(), getpid());
        EQUAL(value, 1);
        value = 2;
    }));
    EQUAL(value, 1);
}

TEST(fork_shares_file_offsets_but_not_the_descriptor_table) {
    int fd = OK(open("/etc/passwd", O_RDONLY));
    SUCCEEDS(CHILD(OK(lseek(fd, 7, SEEK_SET)); OK(close(fd))));
    EQUAL(lseek(fd, 0, SEEK_CUR), 7);
}

TEST(fork_keeps_the_mask_but_not_pending_signals_or_alarms) {
    block(SIGUSR1);
    raise(SIGUSR1);
    alarm(1000);
    SUCCEEDS(CHILD({
        CHECK(is_blocked(SIGUSR1));
        unblock(SIGUSR1);
        EQUAL(alarm(0), 0);
    }));
}

TEST(vfork_shares_memory_and_holds_the_parent) {
    static volatile int value;
    pid_t child = vfork();
    if (child == 0) {
        nap();
        value = 1;
        _exit(3);
    }
    EQUAL(value, 1);
    EXITS(child, 3);
}

static int set_flag(void *flag) { return *(int *)flag = 5; }
static int close_and_leave(void *fd) { return close(*(int *)fd) || chdir("/etc"); }

TEST(clone_vm_shares_memory_between_processes) {
    int flag = 0;
    char *stack = private_pages(16);
    EXITS(OK(clone(set_flag, stack + 16 * PAGE, CLONE_VM | SIGCHLD, &flag)), 5);
    EQUAL(flag, 5);
}

TEST(clone_files_and_fs_share_descriptors_and_the_working_folder) {
    int fd = OK(dup(STDOUT_FILENO));
    char *stack = private_pages(16);
    SUCCEEDS(OK(clone(close_and_leave, stack + 16 * PAGE, CLONE_FILES | CLONE_FS | SIGCHLD, &fd)));
    FAILS(close(fd), EBADF);
    SAME_TEXT(getcwd(NULL, 0), "/etc");
}

TEST(clone_stores_the_new_id_for_parent_and_child) {
    pid_t for_parent = 0, for_child = 0;
    long flags = CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | SIGCHLD;
    pid_t child = OK(syscall(SYS_clone, flags, NULL, &for_parent, &for_child, 0));
    if (child == 0) _exit(for_child != getpid());
    EQUAL(for_parent, child);
    EQUAL(for_child, 0);
    SUCCEEDS(child);
}

TEST(clone_refuses_flags_that_contradict) {
    FAILS(syscall(SYS_clone, CLONE_THREAD | CLONE_VM, NULL, NULL, NULL, 0), EINVAL);
    FAILS(syscall(SYS_clone, CLONE_SIGHAND, NULL, NULL, NULL, 0), EINVAL);
}

TEST(wait_reports_the_low_byte_of_the_exit_code_once) {
    pid_t child = CHILD(_exit(0x1234));
    EXITS(child, 0x34);
    FAILS(waitpid(child, NULL, 0), ECHILD);
    FAILS(wait(NULL), ECHILD);
    FAILS(kill(child, 0), ESRCH);
}

TEST(wnohang_returns_zero_while_the_child_runs) {
    pid_t child = CHILD(pause());
    EQUAL(waitpid(-1, NULL, WNOHANG), 0);
    siginfo_t info = {.si_pid = 1};
    OK(waitid(P_ALL, 0, &info, WEXITED | WNOHANG));
    EQUAL(info.si_pid, 0);
    OK(kill(child, SIGKILL));
    DIES_OF(child, SIGKILL);
}

TEST(waitid_with_wnowait_leaves_the_zombie) {
    siginfo_t info;
    pid_t child = CHILD(_exit(9));
    OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
    EQUAL(info.si_signo, SIGCHLD);
    EQUAL(info.si_code, CLD_EXITED);
    EQUAL(info.si_pid, child);
    EQUAL(info.si_status, 9);
    OK(kill(child, 0));
    FAILS(waitid(P_PID, child, &info, 0), EINVAL);
    EXITS(child, 9);
}

TEST(wait_and_kill_select_by_process_group) {
    pid_t outside = CHILD(_exit(1)), leader = CHILD(pause()), member = CHILD(pause());
    OK(setpgid(leader, leader));
    OK(setpgid(member, leader));
    EQUAL(getpgid(member), leader);
    EQUAL(waitpid(-leader, NULL, WNOHANG), 0);
    OK(kill(-leader, SIGTERM));
    EQUAL(OK(waitpid(-leader, NULL, 0)) + OK(waitpid(-leader, NULL, 0)), leader + member);
    FAILS(waitpid(-leader, NULL, 0), ECHILD);
    EXITS(outside, 1);
}

TEST(wait4_reports_the_cpu_time_of_the_child) {
    struct rusage usage;
    pid_t child = CHILD(while (nanoseconds(CLOCK_PROCESS_CPUTIME_ID) < 50 * MILLISECOND));
    EQUAL(wait4(child, NULL, 0, &usage), child);
    timeradd(&usage.ru_utime, &usage.ru_stime, &usage.ru_utime);
    CHECK(usage.ru_utime.tv_sec > 0 || usage.ru_utime.tv_usec >= 25000);
}

TEST(ignoring_sigchld_leaves_no_zombies) {
    signal(SIGCHLD, SIG_IGN);
    CHILD(nap());
    FAILS(wait(NULL), ECHILD);
}

TEST(an_orphan_goes_to_process_1) {
    struct pipe news = new_pipe(0);
    SUCCEEDS(CHILD({
        pid_t parent = getpid();
        CHILD(WAIT_UNTIL(getppid() != parent); put(news.writer, format("%d", getppid())));
    }));
    close(news.writer);
    SAME_TEXT(read_to_end(news.reader), "1");
    FAILS(wait(NULL), ECHILD);
}

TEST(setsid_starts_a_session_unless_the_caller_leads_a_group) {
    EQUAL(setsid(), getpid());
    EQUAL(getsid(0), getpid());
    EQUAL(getpgrp(), getpid());
    FAILS(setsid(), EPERM);
    SUCCEEDS(CHILD(EQUAL(getsid(0), getppid())));
}

TEST(two_hundred_children_live_at_once) {
    struct pipe gate = new_pipe(0);
    pid_t children[200];
    for (int i = 0; i < COUNT(children); i++)
        children[i] = CHILD(close(gate.writer); read_to_end(gate.reader); _exit(i));
    close(gate.writer);
    for (int i = 0; i < COUNT(children); i++) EXITS(children[i], i);
}

TEST(the_open_file_limit_is_inherited_and_enforced) {
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){10, 20}));
    FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 10}), EINVAL);
    SUCCEEDS(CHILD({
        EQUAL(fcntl(STDOUT_FILENO, F_DUPFD, 9), 9);
        FAILS(fcntl(STDOUT_FILENO, F_DUPFD, 9), EMFILE);
        FAILS(dup2(STDOUT_FILENO, 10), EBADF);
    }));
}

TEST(a_thread_name_is_cut_to_15_bytes) {
    char name[16];
    OK(prctl(PR_SET_NAME, "0123456789abcdefgh"));
    OK(prctl(PR_GET_NAME, name));
    SAME_TEXT(name, "0123456789abcde");
}

TEST(an_unknown_call_gives_enosys) {
    FAILS(syscall(1000), ENOSYS);
    FAILS(syscall(-1), ENOSYS);
}

TEST(a_call_keeps_every_register_but_rax_rcx_and_r11) {
    register long rdi asm("rdi") = 1, rsi asm("rsi") = 2, rdx asm("rdx") = 3;
    register long r8 asm("r8") = 4, r9 asm("r9") = 5, r10 asm("r10") = 6;
    long result = SYS_sched_yield;
    bool carry;
    asm volatile("stc; syscall"
                 : "+a"(result), "+r"(rdi), "+r"(rsi), "+r"(rdx), "+r"(r8), "+r"(r9), "+r"(r10),
                   "=@ccc"(carry)
                 :
                 : "rcx", "r11", "memory");
    CHECK(rdi == 1 && rsi == 2 && rdx == 3 && r8 == 4 && r9 == 5 && r10 == 6 && carry);
    EQUAL(result, 0);
}
