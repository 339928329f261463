//! Telling a parent what has become of its child.

use bulkhead_base::clock::SECOND;
use linux_raw_sys::general::{
    CLD_CONTINUED, CLD_EXITED, CLD_KILLED, CLD_STOPPED, CLD_TRAPPED, SA_NOCLDSTOP, SA_NOCLDWAIT,
};

use crate::signal::Info;
use crate::table::Table;
use crate::{Process, Role, Signal, Thread};

/// The unit of a `clock_t`.
pub const TICK: u64 = SECOND / 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(u8),
    Killed(Signal),
    Stopped(Signal),
    Continued,
    /// A tracee's stop: a signal's number, below an event's.
    Trapped(u32),
}

impl Status {
    pub fn is_final(self) -> bool {
        matches!(self, Status::Exited(_) | Status::Killed(_))
    }

    /// As `wait4` gives it.
    pub fn word(self) -> u32 {
        match self {
            Status::Exited(code) => u32::from(code) << 8,
            Status::Killed(signal) => signal.0,
            Status::Stopped(signal) => signal.0 << 8 | 0x7f,
            Status::Continued => 0xffff,
            Status::Trapped(code) => code << 8 | 0x7f,
        }
    }

    pub fn info(self, signal: Signal, child: &Thread) -> Info {
        let (code, value) = match self {
            Status::Exited(code) => (CLD_EXITED, code.into()),
            Status::Killed(signal) => (CLD_KILLED, signal.0),
            Status::Stopped(signal) => (CLD_STOPPED, signal.0),
            Status::Continued => (CLD_CONTINUED, Signal::CONTINUE.0),
            Status::Trapped(code) => (CLD_TRAPPED, code),
        };
        let mut info = Info::sent(signal, child.id(), child.credentials().user.real);
        let [user_time, system_time] = child.process.usage().ticks();
        info.fields[1..].copy_from_slice(&[value.into(), user_time, system_time]);
        info.with_code(code as i32)
    }
}

impl Table {
    /// Goes by the process's state as it is now, so it does not matter who gets here first.
    pub(crate) fn report_stop_or_continue(&mut self, process: &Process) {
        let state = process.state.lock();
        let (stop, runs) = (state.stop(), state.stopped_by.is_none() && state.ending.is_none());
        drop(state);
        let Ok(member) = self.member_mut(process.id) else { return };
        let status = match stop {
            _ if member.is_zombie() => return,
            Some(signal) if !member.is_stopped => Status::Stopped(signal),
            None if runs && member.is_stopped => Status::Continued,
            _ => return,
        };
        member.is_stopped = stop.is_some();
        self.report(process, status);
    }

    pub(crate) fn report(&mut self, process: &Process, status: Status) {
        let Ok(member) = self.member_mut(process.id) else { return };
        member.news = Some(status);
        let signal = if status.is_final() { member.exit_signal } else { Some(Signal::CHILD) };
        let info = signal.map(|signal| status.info(signal, &member.leader));
        if status.is_final() && self.tell_tracer(process.id, status) {
            return;
        }
        let parent = self.member_mut(process.parent()).ok();
        let Some(parent) = parent.filter(|parent| parent.process().role != Role::Init) else {
            // Nobody will wait for it.
            if status.is_final() {
                self.reap(process.id);
            }
            return;
        };
        parent.children_with_news.insert(process.id);
        let parent = parent.process().clone();

        let action = parent.state.lock().actions.lock().get(Signal::CHILD);
        let is_usual = signal == Some(Signal::CHILD);
        let is_unwanted = is_usual
            && (action.is_set_to_ignore() || (!status.is_final() && action.has(SA_NOCLDSTOP)));
        if is_usual && status.is_final() && (action.is_set_to_ignore() || action.has(SA_NOCLDWAIT))
        {
            self.reap(process.id);
        }
        if let Some(info) = info.filter(|_| !is_unwanted) {
            // Linux also drops one that does not fit in the queue.
            let _ = self.send(&parent, None, info);
        }
        parent.child_changed.wake_all();
    }
}
