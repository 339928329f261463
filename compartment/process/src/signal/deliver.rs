//! What a thread attends to on its way back to the program: ending, stopping and signal handlers.

use core::ops::ControlFlow;

use bulkhead_abi::layout::PRIVATE;
use bulkhead_base::{Deadline, MutexGuard};
use linux_raw_sys::general::{SA_NODEFER, SA_RESETHAND, SIGSTOP};

use super::{Action, Disposition, Info, Signal, SignalSet};
use crate::life::Status;
use crate::process::State;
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
        self.end_step();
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
    fn next(&mut self) -> Next {
        let is_traced = self.thread.is_traced();
        if is_traced && self.stop_if_asked() {
            return Next::LookAgain;
        }
        let state = self.thread.process.state.lock();
        // A tracer may run a thread of a process that is stopped.
        if state.stopped_by.is_some() && !(is_traced && self.own.stops_reported == state.stops) {
            return Next::Park;
        }
        let Some(info) = self.thread.take_signal(!self.thread.blocked()) else {
            return Next::Nothing;
        };
        let continues = state.continues;
        // Asked again, since attaching sends a signal under this lock.
        if !self.thread.is_traced() || info.signal() == Signal::KILL {
            return self.act_on(info, state, continues);
        }
        drop(state);
        let Some(info) = self.report_signal(info) else { return Next::LookAgain };
        self.act_on(info, self.process().state.lock(), continues)
    }

    fn act_on(&self, info: Info, mut state: MutexGuard<State>, continues: u64) -> Next {
        let (signal, process) = (info.signal(), self.process());
        let action = state.actions.lock().get(signal);
        // Not even the first process can go on past a fault.
        let disposition = match SignalSet::SYNCHRONOUS.contains(signal) && info.code > 0 {
            true => action.disposition(signal),
            false => process.disposition(&action, signal),
        };
        match disposition {
            Disposition::Ignore => {}
            Disposition::Terminate => process.end_locked(&mut state, Status::Killed(signal)),
            // A `SIGCONT` that has come since the signal was taken cancels it.
            Disposition::Stop if state.continues != continues => {}
            Disposition::Stop if signal == Signal(SIGSTOP) => {
                process.begin_stop(&mut state, signal)
            }
            Disposition::Stop => {
                // The table comes first.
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

    fn park(&mut self) {
        let process = self.process().clone();
        process.state.lock().parked += 1;
        loop {
            table::lock().report_stop_or_continue(&process);
            let state = process.state.lock();
            let Some(signal) = state.stopped_by.filter(|_| !self.thread.is_doomed()) else { break };
            self.own.stops_reported = state.stops;
            drop(state);
            if self.thread.is_traced() {
                self.report_group_stop(signal);
                break;
            }
            let _ = self.thread.sleeper.sleep_through_signals(Deadline::NEVER);
        }
        process.state.lock().parked -= 1;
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
        self.report_handler();
    }
}
