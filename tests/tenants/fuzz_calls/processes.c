/* Recipes for processes: their lives, identities and limits. */
#include "../../linux/filters.h"
#include "fuzz.h"
#include <elf.h>
#include <linux/capability.h>
#include <sys/prctl.h>

static long clone_flags(void) {
    long shared = ONE_OF(0, 0, CLONE_VM, CLONE_VM | CLONE_SIGHAND, CLONE_VM | CLONE_SIGHAND | CLONE_THREAD);
    return shared | some_of(CLONE_FS | CLONE_FILES | CLONE_VFORK | CLONE_PARENT | CLONE_PIDFD | CLONE_PTRACE | CLONE_SYSVSEM |
                            CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID);
}

static long command(void) { return LONGS(text(program_path), text("--helper"), text("nothing"), 0); }
static long waiting(void) { return MAYBE(WNOHANG) | some_of(WUNTRACED | WCONTINUED | __WALL | __WNOTHREAD); }
static long limit(void) { return one_in(2) ? LONGS(offset(), -1) : LONGS(1024, 1024); }

/* The start of this program with a field spoilt, or a script. */
static long damaged_program(void) {
    static char start[PAGE];
    int own = open(program_path, O_RDONLY), copy = open("program", O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0777);
    (void)!read(own, start, sizeof start);
    if (one_in(4)) snprintf(start, 300, "#!%s %s\n", ONE_TEXT("program", program_path, "a", ""), ONE_TEXT("", "--list"));
    if (one_in(3)) ((Elf64_Ehdr *)start)->e_type = ET_DYN;
    do spoil(start, sizeof(Elf64_Ehdr) + 6 * sizeof(Elf64_Phdr)); while (one_in(2));
    (void)!write(copy, start, sizeof start), (void)!ftruncate(copy, ONE_OF(size(), 2 << 20, 2 << 20));
    close(own), close(copy);
    return text("program");
}

static struct sock_filter instruction(void) {
    int code = ONE_OF(BPF_LD | BPF_ABS, BPF_LD | BPF_IMM, BPF_ST, BPF_LDX | BPF_MEM, BPF_ALU | below(11) << 4 | some_of(BPF_X),
                      BPF_JMP | below(5) << 4, BPF_MISC);
    return (struct sock_filter){code, below(2), below(2), one_in(4) ? edge() : 4 * below(16)};
}

static long filter(void) {
    int verdict = ONE_OF(SECCOMP_RET_ALLOW, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO | 1, SECCOMP_RET_TRAP, SECCOMP_RET_TRACE, 0);
    return LONGS(4, ARRAY(struct sock_filter, instruction(), instruction(), BPF_STMT(BPF_RET, verdict), BPF_STMT(BPF_RET | BPF_A, 0)));
}

RECIPE { if (branch()) carry_on(20); }
MAKES(PROCESS, vfork)
MAKES(PROCESS, clone, clone_flags() | MAYBE(SIGCHLD), output() + 512, word(), word())
MAKES(PROCESS, clone3, ARRAY(long, clone_flags(), output(), word(), word(), MAYBE(SIGCHLD), [10] = 0), ONE_OF(64, 80, 88))
IN_CHILD(execve, ONE_OF(path(), text(program_path)), command(), MAYBE(command()))
IN_CHILD(execve, damaged_program(), command())
IN_CHILD(execveat, at(), text(program_path), command(), 0, some_of(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
/* Other threads are in the middle of their calls. */
RECIPE { if (one_in(40)) TRY(execve, text(program_path), command()); }
IN_CHILD(exit, below(300))
IN_CHILD(exit_group, below(300))
CALL(wait4, ONE_OF(-1, process()), MAYBE(output()), waiting(), MAYBE(output()))
CALL(waitid, below(4), ONE_OF(process(), from(PIDFD)), output(), waiting() | WEXITED | some_of(WNOWAIT), MAYBE(output()))
MAKES(PIDFD, pidfd_open, from(PROCESS), some_of(O_NONBLOCK))
MAKES(SPECIAL, pidfd_getfd, from(PIDFD), descriptor())
CALL(kcmp, from(PROCESS), from(PROCESS), below(8), descriptor(), descriptor())
CALL(unshare, some_of(CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_VM))

IN_CHILD(seccomp, SECCOMP_SET_MODE_FILTER, some_of(0x17), filter())
CALL(seccomp, 2 + below(2), 0, INTS(SECCOMP_RET_ALLOW, 0))
CALL(prctl, ONE_OF(PR_SET_NAME, PR_GET_NAME, PR_GET_PDEATHSIG, PR_GET_CHILD_SUBREAPER, PR_GET_TID_ADDRESS), output())
CALL(prctl, below(66), below(4), MAYBE(below(40)))
CALL(prctl, PR_SET_VMA, 0, page(), span(), MAYBE(path()))
IN_CHILD(prctl, PR_SET_SYSCALL_USER_DISPATCH, 1, page(), span(), MAYBE(word()))
CALL(arch_prctl, ONE_OF(0x1001, 0x1003, 0x1004, 0x1011, 0x1021, 0x1022), output())
CALL(personality, ONE_OF(-1, some_of(0x7ff0000)))

IN_CHILD(setuid, user())
CALL(setgid, user())
IN_CHILD(setreuid, user(), user())
CALL(setregid, user(), user())
CALL(setresuid, user(), user(), -1)
CALL(setresgid, user(), user(), user())
CALL(setfsuid, user())
CALL(setfsgid, user())
CALL(setgroups, below(3), INTS(0, 1000))
CALL(getgroups, below(4), output())
CALL(getresuid, output(), output(), output())
CALL(getresgid, output(), output(), output())
CALL(capget, INTS(_LINUX_CAPABILITY_VERSION_3, process()), output())
IN_CHILD(capset, INTS(_LINUX_CAPABILITY_VERSION_3, 0), INTS(some_of(0xfb), 0xfb, some_of(0xfb), 0, 0, 0))
CALL(getpid) CALL(getppid) CALL(gettid) CALL(getuid) CALL(geteuid) CALL(getgid) CALL(getegid)
CALL(getrlimit, below(16), output())
IN_CHILD(setrlimit, below(16), limit())
CALL(prlimit64, process(), below(16), one_in(3) ? limit() : 0, MAYBE(output()))
CALL(getrusage, below(3) - 1, output())
CALL(getpriority, below(3), process())
CALL(setpriority, below(3), process(), below(40) - 20)
CALL(ioprio_get, 1 + below(3), process())
CALL(ioprio_set, 1 + below(3), process(), below(4) << 13 | below(8))
CALL(sched_yield)
CALL(sched_setparam, process(), INTS(below(2)))
CALL(sched_getparam, process(), output())
CALL(sched_setscheduler, process(), below(7), INTS(below(2)))
CALL(sched_getscheduler, process())
CALL(sched_get_priority_max, below(7))
CALL(sched_get_priority_min, below(7))
CALL(sched_rr_get_interval, process(), output())
CALL(sched_setaffinity, process(), 8, LONGS(below(4)))
CALL(sched_getaffinity, process(), 8 * below(20), output())
CALL(sched_setattr, process(), ARRAY(int, 48, below(7), some_of(0x7f), 0, below(20), [13] = 0))
CALL(sched_getattr, process(), output(), ONE_OF(48, 56, size()))
CALL(getcpu, MAYBE(output()), MAYBE(output()))
CALL(uname, output())
CALL(sysinfo, output())
CALL(getrandom, buffer(), last_size, some_of(7))
CALL(sethostname, path(), below(70))
CALL(setdomainname, path(), below(70))
