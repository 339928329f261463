/* Recipes for signals, clocks and timers. */
#include "fuzz.h"
#include <stddef.h>
#include <sys/timex.h>
#include <ucontext.h>

static long period(void) { return LONGS(0, MAYBE(ONE_OF(999999, below(999999))), MAYBE(some_of(offset())), below(999999)); }
static long slow_period(void) { return LONGS(0, MAYBE(5 * MILLISECOND), some_of(offset()), below(MILLISECOND)); }

static void spoil_frame(int, siginfo_t *, void *context) {
    ucontext_t *frame = context;
    if (one_in(2)) spoil(frame, offsetof(ucontext_t, uc_sigmask));
    else spoil(frame->uc_mcontext.fpregs, 600);
}

CALL(kill, one_in(8) ? -process() : process(), signal_number())
CALL(tkill, from(PROCESS), signal_number())
CALL(tgkill, getpid(), from(PROCESS), signal_number())
CALL(rt_sigqueueinfo, from(PROCESS), signal_number(), signal_info())
CALL(rt_tgsigqueueinfo, getpid(), from(PROCESS), signal_number(), signal_info())
CALL(pidfd_send_signal, from(PIDFD), signal_number(), MAYBE(signal_info()))
RECIPE {
    long action[4] = {0}, signal = signal_number();
    syscall(SYS_rt_sigaction, SIGRTMAX, NULL, action, 8);
    long flags = action[1] | some_of(SA_RESTART | SA_ONSTACK | SA_NODEFER | SA_RESETHAND | SA_NOCLDWAIT | SA_NOCLDSTOP);
    TRY(rt_sigaction, signal, LONGS(one_in(4) ? below(2) : action[0], flags, action[2], some_of(LONG_MAX)), MAYBE(output()), 8);
}
CALL(rt_sigprocmask, below(3), MAYBE(signal_set()), MAYBE(output()), 8)
CALL(rt_sigpending, output(), 8)
CALL(rt_sigtimedwait, LONGS(any_word()), MAYBE(output()), MAYBE(duration()), 8)
CALL(rt_sigsuspend, signal_set(), 8)
CALL(sigaltstack, MAYBE(LONGS(page(), ONE_OF(0, SS_DISABLE, 1L << 31), span())), MAYBE(output()))
IN_CHILD(rt_sigreturn)
RECIPE { if (branch()) handle(SIGUSR1, spoil_frame, 0), syscall(SYS_tkill, gettid(), SIGUSR1), carry_on(10); }
CALL(restart_syscall)
CALL(pause)
MAKES(SIGNALS, signalfd, ONE_OF(-1, from(SIGNALS)), signal_set(), 8)
MAKES(SIGNALS, signalfd4, ONE_OF(-1, from(SIGNALS)), signal_set(), 8, some_of(O_NONBLOCK | O_CLOEXEC))
CALL(read, from(ONE_OF(SIGNALS, TIMER)), buffer(), last_size)
CALL(nanosleep, duration(), MAYBE(output()))
CALL(clock_nanosleep, clock_id(), below(2), duration(), MAYBE(output()))
CALL(clock_gettime, clock_id(), output())
CALL(clock_getres, clock_id(), MAYBE(output()))
CALL(clock_settime, clock_id(), duration())
CALL(clock_adjtime, clock_id(), STRUCT(struct timex, .modes = 0))
CALL(adjtimex, STRUCT(struct timex, .modes = some_of(1)))
CALL(gettimeofday, MAYBE(output()), MAYBE(output()))
CALL(settimeofday, MAYBE(duration()))
CALL(time, MAYBE(output()))
CALL(times, MAYBE(output()))
CALL(alarm, offset())
CALL(setitimer, below(3), period(), MAYBE(output()))
CALL(getitimer, below(3), output())
RECIPE { long made = output(); if (!TRY(timer_create, clock_id(), MAYBE(signal_event()), made)) keep(POSIX_TIMER, *(int *)made); }
CALL(timer_settime, from(POSIX_TIMER), below(2), slow_period(), MAYBE(output()))
CALL(timer_gettime, from(POSIX_TIMER), output())
CALL(timer_getoverrun, from(POSIX_TIMER))
CALL(timer_delete, from(POSIX_TIMER))
MAKES(TIMER, timerfd_create, clock_id(), some_of(O_CLOEXEC) | O_NONBLOCK)
CALL(timerfd_settime, from(TIMER), below(4), period(), MAYBE(output()))
CALL(timerfd_gettime, from(TIMER), output())
