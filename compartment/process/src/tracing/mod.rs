//! One thread's hold on another. See ptrace(2).
//!
//! Even here nothing is done *to* a thread. A tracee that stops leaves a copy of its registers in a
//! [`Stop`], its tracer reads and changes that, and the tracee loads it when it is let go.

mod examine;
mod registers;
mod reports;
mod stops;

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Mutex, Result, Wake};
use linux_raw_sys::general::SIGSTOP;
use linux_raw_sys::ptrace::*;
pub use registers::UserRegisters;
pub use stops::{Place, Stop};

use crate::life::Status;
use crate::signal::Info;
use crate::table::Table;
use crate::watch::Watch;
use crate::{Signal, Thread};

/// The table keeps it under the thread's id, until the tracer lets go or has heard of its end.
pub struct Tracee {
    pub thread: Arc<Thread>,
    pub tracer: Arc<Thread>,
    pub terms: Terms,
    /// It is to stop with `PTRACE_EVENT_STOP`, unless it stops for something else first.
    pub must_stop: bool,
    pub stop: Option<Arc<Mutex<Stop>>>,
    /// What the tracer's `wait` has yet to collect.
    pub news: Option<Status>,
}

/// What the threads that a tracee starts are traced with too.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// `PTRACE_O_` flags.
    pub options: u32,
    pub is_seized: bool,
}

impl Terms {
    /// Each event's option has the bit of that number.
    pub fn asks_for(self, event: u32) -> bool {
        self.options >> event & 1 != 0
    }
}

impl Tracee {
    /// Lets it go on from its stop, with a signal or with zero.
    pub fn resume(&mut self, signal: Signal) {
        if let Some(stop) = self.stop.take() {
            stop.lock().resumed_with = Some(signal);
            self.news = None;
            self.thread.sleeper.wake();
        }
    }

    /// Has it stop as a thread does that has just come to be traced.
    pub fn greet(&mut self) {
        if self.terms.is_seized {
            self.must_stop = true;
        } else {
            // A plain signal is never refused.
            let _ = self.thread.pending.add(Info::sent(Signal(SIGSTOP), 0, 0), None, 0);
        }
    }
}

impl Table {
    pub(crate) fn attach(
        &mut self,
        thread: &Arc<Thread>,
        tracer: &Arc<Thread>,
        terms: Terms,
    ) -> Result<&mut Tracee> {
        if self.tracees.contains_key(&thread.id()) {
            return Err(Errno::EPERM);
        }
        thread.set_tracing(Watch::TRACED);
        let (id, thread, tracer) = (thread.id(), thread.clone(), tracer.clone());
        let tracee = Tracee { thread, tracer, terms, must_stop: false, stop: None, news: None };
        Ok(self.tracees.entry(id).or_insert(tracee))
    }

    pub(crate) fn detach(&mut self, id: u32, signal: Signal) {
        let Some(mut tracee) = self.tracees.remove(&id) else { return };
        tracee.thread.set_tracing(Watch::empty());
        tracee.resume(signal);
        // The parent hears of a process's end only after the tracer.
        if let Some(status) = tracee.news.filter(|_| id == tracee.thread.process.id) {
            self.report(&tracee.thread.process, status);
        }
    }

    /// For a thread that has ended. A signal that it had not yet heard of is delivered after all.
    pub(crate) fn release_tracees_of(&mut self, tracer: &Arc<Thread>) {
        let is_its = |tracee: &&Tracee| Arc::ptr_eq(&tracee.tracer, tracer);
        let farewell = |tracee: &Tracee| {
            if tracee.terms.options & PTRACE_O_EXITKILL != 0 {
                tracee.thread.process.end(Status::Killed(Signal::KILL));
            }
            let unheard = tracee.stop.as_ref().filter(|_| tracee.news.is_some());
            (tracee.thread.id(), unheard.map_or(Signal(0), |stop| stop.lock().held))
        };
        let released: Vec<_> = self.tracees.values().filter(is_its).map(farewell).collect();
        released.into_iter().for_each(|(id, signal)| self.detach(id, signal));
    }

    /// For a thread that is about to start. `event` is what the creator's tracer would call that.
    pub(crate) fn pass_tracer_on(
        &mut self,
        creator: &Thread,
        child: &Arc<Thread>,
        event: Option<u32>,
        insists: bool,
    ) -> Result<()> {
        let Some(Tracee { tracer, terms, .. }) = self.tracees.get(&creator.id()) else {
            return Ok(());
        };
        if insists || event.is_some_and(|event| terms.asks_for(event)) {
            self.attach(child, &tracer.clone(), *terms)?.greet();
        }
        Ok(())
    }

    /// For a thread that takes its leader's id in `execve`. Nobody hears of the old leader again.
    pub(crate) fn renumber_tracee(&mut self, old: u32, new: u32) {
        self.tracees.remove(&new).inspect(|leader| leader.tracer.process.child_changed.wake_all());
        if let Some(tracee) = self.tracees.remove(&old) {
            self.tracees.insert(new, tracee);
        }
    }

    /// The id of the thread that traces this one, and whether it holds it in a stop.
    pub fn tracer_of(&self, id: u32) -> Option<(u32, bool)> {
        self.tracees.get(&id).map(|tracee| (tracee.tracer.id(), tracee.stop.is_some()))
    }
}
