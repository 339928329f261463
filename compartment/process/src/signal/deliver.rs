//! What a thread attends to on its way back to the program: ending, stopping and signal handlers.

use core::ops::ControlFlow;

use bulkhead_abi::layout::PRIVATE;
use bulkhead_base::{Deadline, Errno};
use linux_raw_sys::general::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SIGSTOP};

use super::{Action, Disposition, Info, Signal};
use crate::life::Status;
use crate::{Task, table};

const SYSCALL_LENGTH: u64 = 2;

/// A call that stopped early. It starts again, or fails with `EINTR`, depending on what runs first.
#[derive(Clone, Copy)]
pub struct Interrupted {
    number: u64,
    after_handler: Restart,
}

#[derive(Clone, Copy)]
enum Restart {
    Never,
    IfAsked,
    Always,
}

enum Next {
    Nothing,
    LookAgain,
    Park,
    Handle(Info, Action),
}

impl Task {
    /// Puts the error in the result register.
    #[inline]
    pub(crate) fn fail_call(&mut self, number: u64, errno: Errno) -> Option<Interrupted> {
        let (errno, restart) = match errno {
            Errno::ERESTARTSYS => (Errno::EINTR, Some(Restart::IfAsked)),
            Errno::ERESTARTNOHAND => (Errno::EINTR, Some(Restart::Never)),
            Errno::ERESTARTNOINTR => (Errno::EINTR, Some(Restart::Always)),
            Errno::EFAULT if self.relieve_starvation() => (errno, Some(Restart::Always)),
            _ => (errno, None),
        };
        self.frame.registers.rax = u64::from(errno.number()).wrapping_neg();
        restart.map(|after_handler| Interrupted { number, after_handler })
    }

    /// Breaks if the thread must end. Otherwise the instruction pointer lies in the program's range.
    pub(crate) fn attend(&mut self, mut interrupted: Option<Interrupted>) -> ControlFlow<()> {
        // A mask that was set for one call lets signals in only if they have ended that call.
        let has_failed =
            self.frame.registers.rax == u64::from(Errno::EINTR.number()).wrapping_neg();
        if !has_failed && let Some(mask) = self.thread.take_saved_mask() {
            self.thread.set_blocked(mask);
        }
        loop {
            self.thread.sleeper.set_interrupted(false);
            if self.thread.is_doomed() {
                return ControlFlow::Break(());
            }
            match self.next() {
                Next::LookAgain => {}
                Next::Park => self.park(),
                Next::Handle(info, action) => self.start_handler(info, &action, interrupted.take()),
                Next::Nothing => {
                    if let Some(mask) = self.thread.take_saved_mask() {
                        self.restart(interrupted.take());
                        self.thread.set_blocked(mask);
                    } else if self.frame.registers.rip >= PRIVATE.end {
                        self.fault(Info::from_kernel(Signal::SEGMENTATION));
                    } else {
                        self.restart(interrupted);
                        return ControlFlow::Continue(());
                    }
                }
            }
        }
    }

    fn restart(&mut self, interrupted: Option<Interrupted>) {
        if let Some(call) = interrupted {
            let registers = &mut self.frame.registers;
            (registers.rax, registers.rip) = (call.number, registers.rip - SYSCALL_LENGTH);
        }
    }

    /// Takes one signal, and carries out its action unless that is a handler.
    fn next(&self) -> Next {
        let (thread, process) = (&self.thread, self.process());
        let mut state = process.state.lock();
        if state.stopped_by.is_some() {
            return Next::Park;
        }
        let Some(info) = thread.take_signal(!thread.blocked()) else { return Next::Nothing };
        let signal = info.signal();
        let action = state.actions.lock().get(signal);
        match process.disposition(&action, signal) {
            Disposition::Ignore => {}
            Disposition::Terminate => process.end_locked(&mut state, Status::Killed(signal)),
            Disposition::Stop if signal == Signal(SIGSTOP) => {
                process.begin_stop(&mut state, signal)
            }
            Disposition::Stop => {
                // The table comes first. A `SIGCONT` in between must cancel the stop.
                let continues = state.continues;
                drop(state);
                let table = table::lock();
                let mut state = process.state.lock();
                if state.continues == continues
                    && table.member(process.id).is_ok_and(|member| !table.is_orphaned(member.group))
                {
                    process.begin_stop(&mut state, signal);
                }
            }
            Disposition::Handle => {
                if action.has(SA_RESETHAND) {
                    state.actions.lock().drop_handler(signal);
                }
                return Next::Handle(info, action);
            }
        }
        Next::LookAgain
    }

    fn park(&self) {
        let process = self.process();
        process.state.lock().parked += 1;
        loop {
            table::lock().report_stop_or_continue(process);
            let mut state = process.state.lock();
            if state.stopped_by.is_none() || self.thread.is_doomed() {
                state.parked -= 1;
                return;
            }
            drop(state);
            let _ = self.thread.sleeper.sleep_through_signals(Deadline::NEVER);
        }
    }

    fn start_handler(&mut self, info: Info, action: &Action, interrupted: Option<Interrupted>) {
        self.own.resumed_deadline = None;
        self.restart(interrupted.filter(|call| match call.after_handler {
            Restart::Never => false,
            Restart::IfAsked => action.has(SA_RESTART),
            Restart::Always => true,
        }));
        let (signal, blocked) = (info.signal(), self.thread.blocked());
        let mask_to_restore = self.thread.take_saved_mask().unwrap_or(blocked);
        while self.push_frame(info, action, mask_to_restore).is_err() {
            if self.relieve_starvation() && !self.thread.is_doomed() {
                continue;
            }
            return match signal {
                Signal::SEGMENTATION => self.process().end(Status::Killed(signal)),
                _ => self.fault(Info::from_kernel(Signal::SEGMENTATION)),
            };
        }
        let own = if action.has(SA_NODEFER) { action.mask } else { action.mask | signal.set() };
        self.thread.set_blocked(blocked | own);
    }
}
