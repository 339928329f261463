//! What a thread attends to on its way back to the program: ending, stopping and signal handlers.

use core::ops::ControlFlow;

use bulkhead_abi::layout::PRIVATE;
use bulkhead_base::Deadline;
use linux_raw_sys::general::{SA_NODEFER, SA_RESETHAND, SIGSTOP};

use super::{Action, Disposition, Info, Signal};
use crate::life::Status;
use crate::{Task, table};

enum Next {
    Nothing,
    LookAgain,
    Park,
    Handle(Info, Action),
}

impl Task {
    /// Breaks if the thread must end. Otherwise the instruction pointer lies in the program's range.
    pub(crate) fn attend(&mut self) -> ControlFlow<()> {
        // A mask that was set for one call lets signals in only if they have ended that call.
        if !self.was_interrupted()
            && let Some(mask) = self.thread.take_saved_mask()
        {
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
                Next::Handle(info, action) => self.start_handler(info, &action),
                Next::Nothing => {
                    self.conclude_call(None);
                    if let Some(mask) = self.thread.take_saved_mask() {
                        self.thread.set_blocked(mask);
                    } else if self.frame.registers.rip >= PRIVATE.end {
                        self.fault(Info::from_kernel(Signal::SEGMENTATION));
                    } else {
                        return ControlFlow::Continue(());
                    }
                }
            }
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

    fn start_handler(&mut self, info: Info, action: &Action) {
        self.own.suspended_call = None;
        self.conclude_call(Some(action));
        let (signal, blocked) = (info.signal(), self.thread.blocked());
        let mask_to_restore = self.thread.take_saved_mask().unwrap_or(blocked);
        if self.persist_mut(|task| task.push_frame(info, action, mask_to_restore)).is_err() {
            return match signal {
                Signal::SEGMENTATION => self.process().end(Status::Killed(signal)),
                _ => self.fault(Info::from_kernel(Signal::SEGMENTATION)),
            };
        }
        let own = if action.has(SA_NODEFER) { action.mask } else { action.mask | signal.set() };
        self.thread.set_blocked(blocked | own);
    }
}
