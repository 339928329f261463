/* Recipes for ptrace. */
#include "fuzz.h"
#include <elf.h>
#include <sys/ptrace.h>

static long options(void) { return some_of(0xff | PTRACE_O_EXITKILL); }

static void spoil_registers(long tracee) {
    long set = ONE_OF(NT_PRSTATUS, NT_PRFPREG, NT_X86_XSTATE), registers[512];
    struct iovec all = {registers, sizeof registers};
    if (syscall(SYS_ptrace, PTRACE_GETREGSET, tracee, set, &all)) return;
    if (one_in(2)) spoil(registers, all.iov_len);
    TRY(ptrace, PTRACE_SETREGSET, tracee, set, LONGS(placed(registers, all.iov_len), all.iov_len));
}

static void examine(long tracee) {
    switch (below(6)) {
    case 0: TRY(ptrace, 1 + below(6), tracee, ONE_OF(page(), 8 * below(120)), ONE_OF(output(), edge())); break;
    case 1: TRY(ptrace, 0x4200 + below(16), tracee, ONE_OF(8, 88, LONGS(0, PAIR(0, 2))), signal_info()); break;
    case 2: TRY(ptrace, PTRACE_SETOPTIONS, tracee, 0, options()); break;
    case 3: TRY(ptrace, below(34), tracee, 0, MAYBE(buffer())); break;
    case 4: spoil_registers(tracee);
    }
}

static void resume(long tracee) {
    long how = ONE_OF(PTRACE_CONT, PTRACE_SYSCALL, PTRACE_SYSCALL, PTRACE_SINGLESTEP, PTRACE_SYSEMU, PTRACE_INTERRUPT, PTRACE_LISTEN);
    if (TRY(ptrace, how, tracee, 0, one_in(4) ? signal_number() : 0)) TRY(ptrace, PTRACE_CONT, tracee);
}

/* Most requests need a tracee of this very thread's that has stopped. */
RECIPE {
    bool volunteers = one_in(2);
    if (branch()) {
        if (volunteers) TRY(ptrace, PTRACE_TRACEME);
        syscall(SYS_tkill, gettid(), volunteers ? SIGSTOP : SIGUSR2);
        carry_on(50);
    }
    if (!volunteers) TRY(ptrace, ONE_OF(PTRACE_ATTACH, PTRACE_SEIZE), from(PROCESS), 0, MAYBE(options()));
    for (int stops = below(24), status; stops; stops--) {
        long tracee = keep(TRACEE, waitpid(-1, &status, __WALL | __WNOTHREAD));
        if (tracee < 0 && (errno != EINTR || one_in(2))) return;
        if (tracee > 0 && WIFSTOPPED(status)) examine(tracee), resume(tracee);
    }
}

RECIPE { long it = from(PROCESS); if (!TRY(ptrace, ONE_OF(PTRACE_ATTACH, PTRACE_SEIZE), it, 0, MAYBE(options()))) keep(TRACEE, it); }
RECIPE { examine(from(TRACEE)); }
RECIPE { resume(from(TRACEE)); }
