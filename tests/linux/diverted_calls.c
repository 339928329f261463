/* PR_SET_SYSCALL_USER_DISPATCH in prctl(2). */
#include "harness.h"
#include <sys/prctl.h>

static volatile char selector;

static int divert(long exempt_start, long exempt_size, volatile char *byte) {
    return prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, exempt_start, exempt_size, byte);
}

static void emulate(int, siginfo_t *info, void *context) {
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    EQUAL(info->si_code, 2);
    EQUAL(info->si_call_addr, registers[REG_RIP]);
    EQUAL(info->si_syscall, registers[REG_RAX]);
    registers[REG_RAX] += 1000;
}

static long parent_with(char choice) {
    selector = choice;
    long result = syscall(SYS_getppid);
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    return result;
}

HELPER(makes_a_call) { return getppid() < 0; }

TEST(the_selector_turns_a_call_into_a_signal) {
    handle(SIGSYS, emulate, 0);
    OK(divert(0, 0, &selector));
    EQUAL(parent_with(SYSCALL_DISPATCH_FILTER_ALLOW), getppid());
    EQUAL(parent_with(SYSCALL_DISPATCH_FILTER_BLOCK), SYS_getppid + 1000);
    OK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0));
    EQUAL(parent_with(SYSCALL_DISPATCH_FILTER_BLOCK), getppid());
}

TEST(exempt_code_children_and_new_programs_make_their_calls) {
    OK(divert((long)syscall, 100, &selector));
    EQUAL(parent_with(SYSCALL_DISPATCH_FILTER_BLOCK), getppid());
    OK(divert(0, 0, &selector));
    SUCCEEDS(CHILD(EQUAL(parent_with(SYSCALL_DISPATCH_FILTER_BLOCK), getppid())));
    SUCCEEDS(CHILD(OK(divert(0, 0, private_pages(1))); EXEC_HELPER(makes_a_call)));
}

TEST(a_bad_diversion_is_refused_and_a_bad_selector_kills) {
    FAILS(divert(PAGE, 0, &selector), EINVAL);
    FAILS(divert(0, 0, (char *)-PAGE), EFAULT);
    FAILS(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, &selector), EINVAL);
    FAILS(prctl(PR_SET_SYSCALL_USER_DISPATCH, 99, 0, 0, 0), EINVAL);
    DIES_OF(CHILD(divert(0, 0, NULL)), SIGSYS);
    DIES_OF(CHILD(divert(0, 0, (char *)8)), SIGSEGV);
    DIES_OF(CHILD(handle(SIGSYS, emulate, 0); divert(0, 0, &selector); parent_with(7)), SIGSYS);
}
