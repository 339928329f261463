/* seccomp(2). */
#include "filters.h"

static long parent(void) { return syscall(SYS_getppid); }

HELPER(is_still_filtered) { return parent() != -1 || prctl(PR_GET_SECCOMP) != 2; }

TEST(a_filter_fails_its_call_in_children_and_new_programs_too) {
    answer(SYS_getppid, SECCOMP_RET_ERRNO | EXDEV);
    FAILS(parent(), EXDEV);
    CHECK(getpid() > 0);
    SUCCEEDS(CHILD(FAILS(parent(), EXDEV); EXEC_HELPER(is_still_filtered)));
}

TEST(a_filter_takes_no_new_privs) {
    become_nobody();
    struct sock_fprog program = {1, &(struct sock_filter)RETURN(SECCOMP_RET_ALLOW)};
    FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), EACCES);
    FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL), EFAULT);
    FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 1 << 20, &program), EINVAL);
    OK(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(unsigned){SECCOMP_RET_TRAP}));
    FAILS(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(unsigned){1}), EOPNOTSUPP);
}

TEST(a_program_that_could_go_wrong_is_refused) {
    const struct sock_filter allow = RETURN(SECCOMP_RET_ALLOW), bad[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 2),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),  BPF_STMT(BPF_LD | BPF_MEM, 0),
        BPF_STMT(BPF_ST, 16),                   BPF_STMT(BPF_ALU | BPF_DIV, 0),
        BPF_STMT(BPF_ALU | BPF_LSH, 32),        BPF_STMT(BPF_JMP | BPF_JA, -1),
        BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 0, 1),   BPF_STMT(0x106, 0),
    };
    for (int i = 0; i < COUNT(bad); i++) FAILS(ADD_FILTER(0, bad[i], allow), EINVAL);
    FAILS(ADD_FILTER(0, allow, LOAD(nr)), EINVAL);
    FAILS(ADD_FILTER(0, BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 0, 1), BPF_STMT(BPF_ST, 3),
                     BPF_STMT(BPF_LD | BPF_MEM, 3), allow), EINVAL);
}

TEST(a_filter_computes_with_the_arguments) {
    OK(ADD_FILTER(0, ONLY_FOR(SYS_getppid), LOAD(args[5]), BPF_STMT(BPF_ST, 2), LOAD(args[0]),
                  BPF_STMT(BPF_LDX | BPF_MEM, 2), BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0),
                  BPF_STMT(BPF_ALU | BPF_LSH, 1), BPF_STMT(BPF_ALU | BPF_OR, SECCOMP_RET_ERRNO),
                  BPF_STMT(BPF_RET | BPF_A, 0)));
    FAILS(syscall(SYS_getppid, 21L, 0L, 0L, 0L, 0L, 3L), 14);
    DIES_OF(CHILD(syscall(SYS_getppid, 21L, 0L, 0L, 0L, 0L, 0L)), SIGSYS);
}

TEST(the_sternest_filter_wins_and_then_the_newest) {
    answer(SYS_getppid, SECCOMP_RET_LOG);
    OK(parent());
    answer(SYS_getppid, SECCOMP_RET_TRACE);
    FAILS(parent(), ENOSYS);
    answer(SYS_getppid, SECCOMP_RET_ERRNO | EIO);
    answer(SYS_getppid, SECCOMP_RET_ERRNO | EDOM);
    answer(SYS_getppid, SECCOMP_RET_ALLOW);
    FAILS(parent(), EDOM);
    DIES_OF(CHILD(answer(SYS_getppid, SECCOMP_RET_KILL_PROCESS); parent()), SIGSYS);
}

static void stand_in(int, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(info->si_syscall == SYS_getppid && info->si_arch == AUDIT_ARCH_X86_64);
    EQUAL(info->si_call_addr, registers[REG_RIP]);
    EQUAL(registers[REG_RAX], SYS_getppid);
    registers[REG_RAX] = info->si_errno;
}

TEST(a_trap_lets_a_handler_stand_in_for_the_call) {
    answer(SYS_getppid, SECCOMP_RET_TRAP | 77);
    DIES_OF(CHILD(signal(SIGSYS, SIG_IGN); parent()), SIGSYS);
    handle(SIGSYS, stand_in, 0);
    EQUAL(parent(), 77);
}

static void *die_of_own_filter(void *) {
    answer(SYS_getppid, SECCOMP_RET_KILL_THREAD);
    parent();
    FAIL("it lives");
}

TEST(a_filter_can_end_its_thread_alone) {
    join_thread(start_thread(die_of_own_filter, NULL));
    OK(parent());
}

TEST(strict_mode_leaves_read_write_and_exit) {
    struct pipe pipe = new_pipe(0);
    EXITS(CHILD(OK(prctl(PR_SET_SECCOMP, 1)); put(pipe.writer, "x"); syscall(SYS_exit, 3)), 3);
    DIES_OF(CHILD(OK(prctl(PR_SET_SECCOMP, 1)); parent()), SIGKILL);
}

static atomic_int step;

static void *be_given_a_filter_and_add_one(void *) {
    while (step == 0) {}
    FAILS(parent(), EDOM);
    EQUAL(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
    answer(SYS_getppid, SECCOMP_RET_ALLOW);
    step = gettid();
    for (;;) pause();
}

TEST(tsync_filters_every_thread_unless_one_has_gone_its_own_way) {
    start_thread(be_given_a_filter_and_add_one, NULL);
    int all = SECCOMP_FILTER_FLAG_TSYNC;
    EQUAL(ADD_FILTER(all, ONLY_FOR(SYS_getppid), RETURN(SECCOMP_RET_ERRNO | EDOM)), 0);
    step = -1;
    WAIT_UNTIL(step > 0);
    EQUAL(ADD_FILTER(all, RETURN(SECCOMP_RET_ALLOW)), step);
    FAILS(ADD_FILTER(all | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, RETURN(SECCOMP_RET_ALLOW)), ESRCH);
}

TEST(high_bits_in_a_calls_number_do_not_get_it_past_a_filter) {
    answer(SYS_getppid, SECCOMP_RET_ERRNO | EDOM);
    FAILS(syscall(SYS_getppid | 1L << 32), EDOM);
}
