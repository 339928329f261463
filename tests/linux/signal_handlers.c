/* sigaction(2), sigaltstack(2) and sigreturn(2): what a handler sees, and what it leaves behind. */
#include "harness.h"
#include <fenv.h>
#include <setjmp.h>
#include <ucontext.h>

static volatile bool own_blocked, other_blocked;

static void note_mask(int, siginfo_t *, void *) {
    own_blocked = is_blocked(SIGUSR1);
    other_blocked = is_blocked(SIGUSR2);
}

TEST(a_handler_runs_with_its_signal_and_sa_mask_blocked) {
    struct sigaction action = {.sa_sigaction = note_mask, .sa_mask = only(SIGUSR2),
                               .sa_flags = SA_SIGINFO};
    OK(sigaction(SIGUSR1, &action, NULL));
    raise(SIGUSR1);
    CHECK(own_blocked && other_blocked);
    CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
}

TEST(sa_nodefer_leaves_the_signal_open_and_sa_resethand_works_once) {
    own_blocked = true;
    handle(SIGUSR1, note_mask, SA_NODEFER | SA_RESETHAND);
    raise(SIGUSR1);
    CHECK(!own_blocked);
    DIES_OF(CHILD(raise(SIGUSR1)), SIGUSR1);
}

static sigjmp_buf recovery;
static siginfo_t fault;

static void recover(int, siginfo_t *info, void *) {
    fault = *info;
    siglongjmp(recovery, 1);
}

#define FAULTS(statement, signal, code) ({ \
    handle(signal, recover, SA_ONSTACK); \
    if (!sigsetjmp(recovery, true)) { \
        statement; \
        FAIL("%s did not fault", #statement); \
    } \
    EQUAL(fault.si_signo, signal); \
    EQUAL(fault.si_code, code); \
})

TEST(sigsegv_gives_the_address_and_the_cause) {
    char *page = private_pages(1);
    OK(mprotect(page, PAGE, PROT_READ));
    FAULTS(PEEK(page + 5) = 1, SIGSEGV, SEGV_ACCERR);
    EQUAL(fault.si_addr, page + 5);
    OK(munmap(page, PAGE));
    FAULTS(PEEK(page + 9), SIGSEGV, SEGV_MAPERR);
    EQUAL(fault.si_addr, page + 9);
    FAULTS(PEEK(0xffffffff81000000), SIGSEGV, SEGV_MAPERR);
}

TEST(each_cpu_exception_has_its_signal) {
    FAULTS(asm volatile("ud2"), SIGILL, ILL_ILLOPN);
    FAULTS(asm volatile("xor %%ecx, %%ecx; div %%ecx" ::: "rax", "rcx", "rdx"), SIGFPE, FPE_INTDIV);
    FAULTS(asm volatile("int3"), SIGTRAP, SI_KERNEL);
    FAULTS(asm volatile("hlt"), SIGSEGV, SI_KERNEL);
    FAULTS(asm volatile("inb $0x80, %%al" ::: "rax"), SIGSEGV, SI_KERNEL);
}

TEST(a_fault_kills_even_when_blocked_or_ignored) {
    DIES_OF(CHILD(handle(SIGILL, recover, 0); block(SIGILL); asm volatile("ud2")), SIGILL);
    DIES_OF(CHILD(signal(SIGILL, SIG_IGN); asm volatile("ud2")), SIGILL);
}

static void make_writable(int, siginfo_t *info, void *) {
    OK(mprotect(info->si_addr, PAGE, READ_WRITE));
}

TEST(returning_from_a_fault_tries_the_instruction_again) {
    char *page = private_pages(1);
    OK(mprotect(page, PAGE, PROT_NONE));
    handle(SIGSEGV, make_writable, 0);
    PEEK(page) = 3;
    EQUAL(PEEK(page), 3);
}

static void skip_and_add_one(int, siginfo_t *, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RIP] += 2;
    registers[REG_RCX]++;
    registers[REG_R11]++;
}

TEST(a_handler_can_change_the_interrupted_registers) {
    handle(SIGILL, skip_and_add_one, 0);
    register long rcx asm("rcx") = 10, r11 asm("r11") = 20;
    asm volatile("ud2" : "+r"(rcx), "+r"(r11));
    CHECK(rcx == 11 && r11 == 21);
}

static void return_to_nowhere(int, siginfo_t *, void *context) {
    signal(SIGSEGV, SIG_DFL);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = 0xffffffff81000000;
}

TEST(a_bad_signal_frame_kills_with_sigsegv) {
    DIES_OF(CHILD(handle(SIGUSR1, return_to_nowhere, 0); raise(SIGUSR1)), SIGSEGV);
    DIES_OF(CHILD(asm volatile("mov $4096, %%esp; syscall" ::"a"(SYS_rt_sigreturn))), SIGSEGV);
    DIES_OF(CHILD(handle(SIGILL, recover, 0); asm volatile("mov $4096, %esp; ud2")), SIGSEGV);
}

static char *use_alternate_stack(void) {
    char *stack = private_pages(16);
    OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 16 * PAGE}, NULL));
    return stack;
}

static char *volatile handler_stack;

static void inspect_stack(int, siginfo_t *, void *) {
    stack_t stack;
    handler_stack = __builtin_frame_address(0);
    OK(sigaltstack(NULL, &stack));
    EQUAL(stack.ss_flags, SS_ONSTACK);
    FAILS(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL), EPERM);
}

TEST(sa_onstack_runs_the_handler_on_the_alternate_stack) {
    char *stack = use_alternate_stack();
    FAILS(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 100}, NULL), ENOMEM);
    handle(SIGUSR1, inspect_stack, SA_ONSTACK);
    raise(SIGUSR1);
    CHECK(handler_stack > stack && handler_stack < stack + 16 * PAGE);
    EQUAL((long)handler_stack % 16, 0);
}

TEST(a_stack_overflow_can_be_caught_on_the_alternate_stack) {
    use_alternate_stack();
    handle(SIGSEGV, recover, SA_ONSTACK);
    if (!sigsetjmp(recovery, true)) asm volatile("1: sub $1024, %rsp; push %rax; jmp 1b");
    EQUAL(fault.si_signo, SIGSEGV);
}

static atomic_int interrupted;

static void clobber_vectors(int, siginfo_t *, void *) {
    EQUAL(fegetround(), FE_TONEAREST);
    if (__builtin_cpu_supports("avx")) asm volatile("vzeroall");
    asm volatile("pxor %%xmm7, %%xmm7" ::: "xmm7");
    interrupted++;
}

TEST(vector_registers_and_rounding_survive_a_handler) {
    char before[32] = "the upper half must survive too", after[32] = {0};
    struct timeval period = {.tv_usec = 5000};
    fesetround(FE_UPWARD);
    handle(SIGALRM, clobber_vectors, 0);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
#define HOLD(move, vector) \
    asm volatile(move " %1, " vector "; 1: cmpl $5, %2; jl 1b; " move " " vector ", %0" \
                 : "+m"(after) : "m"(before), "m"(interrupted) : "xmm7")
    bool has_avx = __builtin_cpu_supports("avx");
    if (has_avx) HOLD("vmovdqu", "%%ymm7");
    else HOLD("movdqu", "%%xmm7");
    EQUAL(memcmp(before, after, has_avx ? 32 : 16), 0);
    EQUAL(fegetround(), FE_UPWARD);
}

TEST(a_handler_spares_the_red_zone) {
    long kept;
    keep_interrupting(0);
    asm volatile("movq $77, -128(%%rsp); 1: cmpl $3, %1; jl 1b; mov -128(%%rsp), %0"
                 : "=r"(kept) : "m"(interruptions) : "memory");
    EQUAL(kept, 77);
}

static void check_the_stack_is_disarmed(int, siginfo_t *, void *) {
    stack_t now;
    OK(sigaltstack(NULL, &now));
    EQUAL(now.ss_flags, SS_DISABLE);
}

TEST(ss_autodisarm_lifts_the_alternate_stack_while_a_handler_runs) {
    enum { AUTODISARM = INT_MIN };
    stack_t stack = {.ss_sp = private_pages(16), .ss_size = 16 * PAGE, .ss_flags = AUTODISARM};
    OK(sigaltstack(&stack, NULL));
    handle(SIGUSR1, check_the_stack_is_disarmed, SA_ONSTACK);
    raise(SIGUSR1);
    OK(sigaltstack(NULL, &stack));
    CHECK(stack.ss_flags == AUTODISARM && stack.ss_size == 16 * PAGE);
}
