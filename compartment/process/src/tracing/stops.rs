//! A tracee's side: where it stops, and how it waits there.

use alloc::sync::Arc;

use bulkhead_base::{Deadline, Errno, Mutex, Result};
use linux_raw_sys::general::SIGTRAP;
use linux_raw_sys::ptrace::*;

use super::{Terms, UserRegisters};
use crate::life::Status;
use crate::machine::SavedVectors;
use crate::signal::Info;
use crate::watch::Watch;
use crate::{Signal, SignalSet, Task, table};

const TRAP: Signal = Signal(SIGTRAP);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// Before a signal takes effect.
    Signal,
    CallEntry,
    CallExit,
    /// Where its whole process stops, for a thread that was not seized.
    Group,
    /// A `PTRACE_EVENT_`, or zero at the start of a handler.
    Event(u32),
}

pub struct Stop {
    pub place: Place,
    pub info: Info,
    pub message: u64,
    pub registers: UserRegisters,
    /// An error if there was no memory for them.
    pub vectors: Result<SavedVectors>,
    pub mask: SignalSet,
    /// It stays, out of the tracer's reach, until it is interrupted or its process is continued.
    pub is_listening: bool,
    /// The signal that it was about to take, or zero. A tracer can put any number in `info`.
    pub(super) held: Signal,
    pub(super) resumed_with: Option<Signal>,
}

impl Task {
    fn terms(&self) -> Option<Terms> {
        let find = || table::lock().tracees.get(&self.thread.id()).map(|tracee| tracee.terms);
        self.thread.is_traced().then(find)?
    }

    /// `code` is what `wait` reports above its lowest byte.
    fn stop_with_code(&mut self, place: Place, code: u32, message: u64) -> Option<Info> {
        let info = Info::sent(Signal(code & 0x7f), self.thread.id(), self.credentials().user.real);
        self.stop(place, code, info.with_code(code as i32), message)
    }

    /// Returns the signal that it is to go on with.
    fn stop(&mut self, place: Place, code: u32, info: Info, message: u64) -> Option<Info> {
        let (registers, vectors) = (self.user_registers(), SavedVectors::save());
        let mask = self.thread.saved_mask().unwrap_or(self.thread.blocked());
        let (is_listening, resumed_with) = (false, None);
        let held = if place == Place::Signal { info.signal() } else { Signal(0) };
        let stop = Stop {
            place,
            info,
            message,
            registers,
            vectors,
            mask,
            is_listening,
            held,
            resumed_with,
        };
        let (stop, mut table) = (Arc::new(Mutex::new(stop)), table::lock());
        let Some(tracee) = table.tracees.get_mut(&self.thread.id()) else {
            return Some(info).filter(|_| place == Place::Signal);
        };
        if self.must_leave(place) {
            return None;
        }
        (tracee.stop, tracee.must_stop) = (Some(stop.clone()), false);
        let tracer = tracee.tracer.clone();
        table.tell_tracer(self.thread.id(), Status::Trapped(code));
        drop(table);

        let signal = self.wait_in(&stop, place);
        let stop = stop.lock();
        self.load_user_registers(&stop.registers);
        stop.vectors.iter().for_each(SavedVectors::restore);
        if stop.mask != mask {
            self.thread.take_saved_mask();
            self.thread.set_blocked(stop.mask);
        }
        match signal {
            Signal(0) => None,
            _ if signal == stop.info.signal() => Some(stop.info),
            _ => Some(Info::sent(signal, tracer.process.id, tracer.credentials().user.real)),
        }
    }

    /// Only `SIGKILL` ends the stop of a thread that is on its way out already.
    fn must_leave(&self, place: Place) -> bool {
        match place {
            Place::Event(PTRACE_EVENT_EXIT) => self.process().state.lock().was_killed,
            _ => self.thread.is_doomed(),
        }
    }

    fn wait_in(&self, stop: &Mutex<Stop>, place: Place) -> Signal {
        loop {
            let (resumed_with, is_listening, was_stopping) = {
                let stop = stop.lock();
                (stop.resumed_with, stop.is_listening, stop.info.signal() != TRAP)
            };
            if let Some(signal) = resumed_with {
                return signal;
            }
            let has_heard = is_listening && self.process().is_stopping() != was_stopping;
            if (has_heard || self.must_leave(place))
                && let Some(tracee) = table::lock().tracees.get_mut(&self.thread.id())
            {
                tracee.must_stop = has_heard;
                tracee.resume(Signal(0));
                continue;
            }
            let _ = self.thread.sleeper.sleep_through_signals(Deadline::NEVER);
        }
    }

    pub(crate) fn stop_at_call(&mut self, place: Place) {
        let is_marked =
            self.terms().is_some_and(|terms| terms.options & PTRACE_O_TRACESYSGOOD != 0);
        let message = match place {
            Place::CallEntry => PTRACE_EVENTMSG_SYSCALL_ENTRY,
            _ => PTRACE_EVENTMSG_SYSCALL_EXIT,
        };
        let code = SIGTRAP | u32::from(is_marked) << 7;
        if let Some(info) = self.stop_with_code(place, code, message.into()) {
            // Linux also drops one that does not fit in the queue.
            let _ = self.process().post(Some(&self.thread), Info::from_kernel(info.signal()));
        }
    }

    /// The tracer may let the signal through, replace it or drop it.
    pub(crate) fn report_signal(&mut self, info: Info) -> Option<Info> {
        let info = self.stop(Place::Signal, info.number, info, 0)?;
        if self.thread.blocked().contains(info.signal()) {
            // As above.
            let _ = self.process().post(Some(&self.thread), info);
            return None;
        }
        Some(info)
    }

    pub(crate) fn report_group_stop(&mut self, signal: Signal) {
        match self.terms() {
            Some(Terms { is_seized: true, .. }) => self.stop_on_request(signal),
            _ => _ = self.stop_with_code(Place::Group, signal.0, 0),
        }
    }

    fn stop_on_request(&mut self, signal: Signal) {
        self.stop_with_code(Place::Event(PTRACE_EVENT_STOP), signal.0 | PTRACE_EVENT_STOP << 8, 0);
    }

    /// Returns whether the tracer had asked for a stop.
    pub(crate) fn stop_if_asked(&mut self) -> bool {
        let id = self.thread.id();
        let is_asked = table::lock().tracees.get(&id).is_some_and(|tracee| tracee.must_stop);
        if is_asked {
            let state = self.thread.process.state.lock();
            let signal = state.stopped_by.unwrap_or(TRAP);
            self.own.stops_reported = state.stops;
            drop(state);
            self.stop_on_request(signal);
        }
        is_asked
    }

    /// A step that leads into a signal handler ends at its first instruction.
    pub(crate) fn report_handler(&mut self) {
        if self.thread.watch().contains(Watch::STEPS) {
            self.stop_with_code(Place::Event(0), SIGTRAP, 0);
        }
    }

    /// Returns whether there is a tracer that has asked for such events.
    #[inline]
    pub(crate) fn report_event(&mut self, event: u32, message: u64) -> bool {
        self.thread.is_traced() && self.report_if_asked(event, message)
    }

    fn report_if_asked(&mut self, event: u32, message: u64) -> bool {
        let is_asked = self.terms().is_some_and(|terms| terms.asks_for(event));
        if is_asked {
            // As all through a call on Linux. The call's own result comes later.
            self.frame.registers.rax = Errno::ENOSYS.in_register();
            self.stop_with_code(Place::Event(event), SIGTRAP | event << 8, message);
        }
        is_asked
    }

    pub(crate) fn report_exec(&mut self, old_id: u32) {
        if !self.report_event(PTRACE_EVENT_EXEC, old_id.into())
            && self.terms().is_some_and(|terms| !terms.is_seized)
        {
            self.caller.owner.raise(SIGTRAP);
        }
    }

    pub(crate) fn report_exit(&mut self) {
        if self.thread.is_traced() {
            let status = self.process().state.lock().status_of_thread(self.own.exit_code);
            self.report_event(PTRACE_EVENT_EXIT, status.word().into());
        }
    }
}
