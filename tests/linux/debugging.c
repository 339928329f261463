/* Another process's memory and registers: ptrace(2), process_vm_readv(2) and /proc/PID/mem. */
#include "tracing.h"
#include <elf.h>

static volatile long cell = 1;

__attribute__((noipa)) static long twice(long value) { return 2 * value; }

TEST(a_breakpoint_in_text_stops_the_tracee_alone) {
    pid_t child = TRACEE(0, _exit(twice(1)));
    long original = ptrace(PTRACE_PEEKTEXT, child, twice, 0);
    OK(ptrace(PTRACE_POKETEXT, child, twice, (original & ~0xffL) | 0xcc));
    EQUAL(twice(2), 4);
    resume(child, 0);
    STOPS(child, SIGTRAP);
    struct user_regs_struct registers = registers_of(child);
    EQUAL(registers.rip, (long)twice + 1);
    registers.rip--;
    registers.rdi = 21;
    OK(ptrace(PTRACE_SETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers}));
    OK(ptrace(PTRACE_POKETEXT, child, twice, original));
    resume(child, 0);
    EXITS(child, 42);
}

TEST(patched_text_is_still_read_only) {
    pid_t child = TRACEE(0, PEEK(twice) = 0);
    OK(ptrace(PTRACE_POKETEXT, child, twice, 0));
    resume(child, 0);
    STOPS(child, SIGSEGV);
    resume(child, SIGSEGV);
    DIES_OF(child, SIGSEGV);
}

TEST(a_step_is_one_instruction_even_if_that_is_a_call) {
    pid_t child = TRACEE(0, asm volatile("mov $39, %%eax; int3; nop; syscall; nop" ::: "rax", "rcx", "r11"));
    resume(child, 0);
    STOPS(child, SIGTRAP);
    long place = registers_of(child).rip, lengths[] = {1, 2, 1};
    for (int i = 0; i < COUNT(lengths); i++) {
        OK(ptrace(PTRACE_SINGLESTEP, child, 0, 0));
        STOPS(child, SIGTRAP);
        EQUAL(registers_of(child).rip, place += lengths[i]);
    }
    EQUAL(registers_of(child).rax, child);
    resume(child, 0);
    SUCCEEDS(child);
}

static void do_nothing(int, siginfo_t *, void *) {}

TEST(a_step_with_a_signal_ends_at_the_start_of_its_handler) {
    handle(SIGUSR1, do_nothing, 0);
    pid_t child = TRACEE(0);
    OK(ptrace(PTRACE_SINGLESTEP, child, 0, SIGUSR1));
    STOPS(child, SIGTRAP);
    EQUAL(registers_of(child).rip, do_nothing);
    OK(ptrace(PTRACE_KILL, child, 0, 0));
}

TEST(a_tracer_reads_and_changes_vector_registers) {
    pid_t child = TRACEE(0, {
        int value = 7;
        asm volatile("movd %0, %%xmm3; int3; movd %%xmm3, %0" : "+r"(value)::"xmm3");
        _exit(value);
    });
    resume(child, 0);
    STOPS(child, SIGTRAP);
    struct user_fpregs_struct vectors;
    struct iovec room = {private_pages(4), 4 * PAGE};
    OK(ptrace(PTRACE_GETREGSET, child, NT_X86_XSTATE, &room));
    CHECK(room.iov_len > sizeof vectors && room.iov_len < 4 * PAGE);
    EQUAL(((struct user_fpregs_struct *)room.iov_base)->xmm_space[3 * 4], 7);
    OK(ptrace(PTRACE_GETFPREGS, child, 0, &vectors));
    vectors.xmm_space[3 * 4]++;
    OK(ptrace(PTRACE_SETFPREGS, child, 0, &vectors));
    resume(child, 0);
    EXITS(child, 8);
}

TEST(a_tracer_reaches_nothing_above_the_program) {
    pid_t child = TRACEE(0);
    /* On Bulkhead, this is where the personality's code lies. */
    long high = 0x7f8000040000;
    FAILS(ptrace(PTRACE_POKEDATA, child, 0, 0), EIO);
    FAILS(ptrace(PTRACE_PEEKUSER, child, 1, 0), EIO);
    FAILS(ptrace(PTRACE_POKEUSER, child, 21 * 8, 1UL << 63), EIO);
    FAILS(ptrace(PTRACE_PEEKDATA, child, high, 0), EIO);
    FAILS(ptrace(PTRACE_POKEDATA, child, high, 0), EIO);
    OK(ptrace(PTRACE_POKEUSER, child, 16 * 8, high));
    resume(child, 0);
    STOPS(child, SIGSEGV);
    OK(kill(child, SIGKILL));
}

TEST(process_vm_calls_copy_across_ranges_until_a_fault) {
    char *page = private_pages(2), got[8] = "";
    OK(munmap(page + PAGE, PAGE));
    memcpy(page + PAGE - 4, "abcd", 4);
    pid_t child = CHILD(WAIT_UNTIL(cell == 2));
    struct iovec ours[] = {{got, 1}, {got, 0}, {got + 1, 7}}, theirs = {page + PAGE - 4, 8};
    EQUAL(process_vm_readv(child, ours, COUNT(ours), &theirs, 1, 0), 4);
    SAME_TEXT(got, "abcd");
    struct iovec two = {&(long){2}, 8};
    FAILS(process_vm_writev(child, &two, 1, &(struct iovec){twice, 8}, 1, 0), EFAULT);
    SUCCEEDS(CHILD(become_nobody(); FAILS(process_vm_readv(child, ours, 1, &theirs, 1, 0), EPERM)));
    EQUAL(process_vm_writev(child, &two, 1, &(struct iovec){(void *)&cell, 8}, 1, 0), 8);
    SUCCEEDS(child);
}

TEST(proc_mem_reads_and_writes_until_the_program_has_gone) {
    pid_t child = CHILD(WAIT_UNTIL(cell == 2));
    char *path = format("/proc/%d/mem", child);
    SUCCEEDS(CHILD(become_nobody(); FAILS(open(path, O_RDONLY), EACCES)));
    long fd = OK(open(path, O_RDWR)), value;
    EQUAL(pwrite(fd, "\xcc", 1, (long)twice), 1);
    EQUAL(pread(fd, &value, 8, (long)twice), 8);
    EQUAL(value & 0xff, 0xcc);
    FAILS(pread(fd, &value, 8, 0), EIO);
    OK(lseek(fd, (long)&cell, SEEK_SET));
    EQUAL(write(fd, &(long){2}, 8), 8);
    SUCCEEDS(child);
    EQUAL(pread(fd, &value, 8, (long)&cell), 0);
}
