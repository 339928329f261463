//! Sending a signal, and finding a thread to take it.
//!
//! A sender adds to a pending set and then reads the masks; a thread changes its mask and then reads
//! the pending sets. So one of them always sees the other.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bulkhead_base::{Container, Result, WaitQueue};
use bulkhead_vfs::Caller;
use linux_raw_sys::general::{SIGPROF, SIGSTOP, SIGVTALRM};

use super::{Action, Disposition, Info, Overruns, Signal, SignalSet};
use crate::life::Status;
use crate::process::State;
use crate::table::{self, Table};
use crate::{Process, Resource, Role, Thread};

/// Woken whenever a signal becomes pending anywhere.
pub static POSTED: WaitQueue = WaitQueue::new();

impl Table {
    /// As [`Process::post`], for any signal.
    pub(crate) fn send(
        &mut self,
        process: &Process,
        thread: Option<&Thread>,
        info: Info,
    ) -> Result<()> {
        if process.role == Role::Init {
            return self.send_to_init(info);
        }
        let result = process.post(thread, info);
        if info.signal() == Signal::CONTINUE {
            self.report_stop_or_continue(process);
        }
        result
    }
}

impl Process {
    /// The host can kill and stop even the first process.
    pub fn signal_from_host(&self, signal: Signal) -> Result<()> {
        match signal.checked()? {
            Signal::KILL => self.end(Status::Killed(signal)),
            Signal(SIGSTOP) => self.begin_stop(&mut self.state.lock(), signal),
            _ => table::lock_of(self.container).send(self, None, Info::sent(signal, 0, 0))?,
        }
        Ok(())
    }

    /// For a signal that the process asked for, which therefore takes no permission.
    pub fn signal_with_value(&self, signal: Signal, code: i32, cause: &Caller, value: u64) {
        let is_seen = Container::current().numbering == self.container.numbering;
        let sender = if is_seen { cause.owner.process_id() } else { 0 };
        let mut info = Info::sent(signal, sender, cause.credentials.user.real);
        info.fields[1] = value;
        // Linux also drops one that does not fit in the queue.
        let _ = table::lock_of(self.container).send(self, None, info.with_code(code));
    }

    /// The first process has no default actions.
    pub(super) fn disposition(&self, action: &Action, signal: Signal) -> Disposition {
        match action.disposition(signal) {
            Disposition::Stop | Disposition::Terminate if self.id == Self::FIRST => {
                Disposition::Ignore
            }
            other => other,
        }
    }

    /// Leaves a signal for one thread, or for any. This does not tell the parent of a `SIGCONT`.
    pub(crate) fn post(&self, thread: Option<&Thread>, info: Info) -> Result<()> {
        self.post_from(None, thread, info)
    }

    pub(crate) fn post_from(
        &self,
        timer: Option<&Arc<Overruns>>,
        thread: Option<&Thread>,
        info: Info,
    ) -> Result<()> {
        let (signal, state) = (info.signal(), &mut *self.state.lock());
        if state.ending.is_some() || state.threads.is_empty() {
            if signal == Signal::KILL {
                self.end_locked(state, Status::Killed(signal));
            }
            return Ok(());
        }
        if signal == Signal::CONTINUE {
            self.discard_pending(state, SignalSet::STOPPING);
            state.continues += 1;
            if state.stopped_by.take().is_some() {
                state.threads.iter().for_each(|thread| thread.interrupt());
            }
        } else if SignalSet::STOPPING.contains(signal) {
            self.discard_pending(state, Signal::CONTINUE.set());
        }

        let disposition = self.disposition(&state.actions.lock().get(signal), signal);
        // The action may change before a signal that is held back is taken.
        if disposition == Disposition::Ignore
            && !thread.unwrap_or(&state.threads[0]).holds_back(signal)
        {
            return Ok(());
        }
        thread.map_or(&self.pending, |thread| &thread.pending).add(
            info,
            timer,
            self.limits.get(Resource::PENDING_SIGNALS).soft,
        )?;
        POSTED.wake_all();
        let wants_it = |thread: &&Thread| !thread.blocked().contains(signal) && !thread.is_doomed();
        let taker = match thread {
            Some(thread) => Some(thread).filter(wants_it),
            None => {
                let mut takers = state.threads.iter().map(|thread| &**thread).filter(wants_it);
                // A profiler wants to see a thread that uses the CPU.
                let is_sample = matches!(signal.0, SIGPROF | SIGVTALRM);
                takers.clone().find(|thread| !(is_sample && thread.is_asleep())).or(takers.next())
            }
        };
        let can_run = state.stopped_by.is_none() || signal == Signal::KILL;
        match taker {
            Some(taker)
                if disposition == Disposition::Terminate
                    && can_run
                    && !taker.holds_back(signal) =>
            {
                self.end_locked(state, Status::Killed(signal))
            }
            Some(taker) => taker.interrupt(),
            None => {}
        }
        Ok(())
    }

    pub(crate) fn discard_pending(&self, state: &State, signals: SignalSet) {
        self.pending.discard(signals);
        state.threads.iter().for_each(|thread| thread.pending.discard(signals));
    }

    pub(super) fn begin_stop(&self, state: &mut State, signal: Signal) {
        if state.ending.is_none() {
            (state.stopped_by, state.stops) = (state.stopped_by.or(Some(signal)), state.stops + 1);
            state.threads.iter().for_each(|thread| thread.interrupt());
        }
    }

    /// For shared signals that one thread may have been picked for, and will not take after all.
    pub(crate) fn hand_on(&self, state: &State, signals: SignalSet) {
        let mut left = self.pending.signals() & signals;
        for thread in &state.threads {
            if left.is_empty() {
                break;
            }
            if !thread.is_doomed() && !(left & !thread.blocked()).is_empty() {
                thread.interrupt();
                left = left & thread.blocked();
            }
        }
    }

    pub fn pending_signals(&self) -> SignalSet {
        self.pending.signals()
    }
}

impl Thread {
    #[inline]
    pub fn blocked(&self) -> SignalSet {
        SignalSet(self.blocked.load(SeqCst))
    }

    pub fn pending_signals(&self) -> SignalSet {
        self.pending.signals()
    }

    /// Whether the signal is blocked, `sigtimedwait` has unblocked it only to take it, or a tracer
    /// must see it first.
    fn holds_back(&self, signal: Signal) -> bool {
        (self.blocked() | SignalSet(self.awaited.load(SeqCst))).contains(signal)
            || (self.is_traced() && signal != Signal::KILL)
    }

    /// Only for the calling thread.
    #[inline]
    pub(crate) fn set_blocked(&self, signals: SignalSet) {
        let signals = signals & !SignalSet::UNBLOCKABLE;
        let old = SignalSet(self.blocked.swap(signals.0, SeqCst));
        let shared = self.process.pending.signals();
        if !(shared & signals & !old).is_empty() {
            self.process.hand_on(&self.process.state.lock(), signals & !old);
        }
        if !((shared | self.pending.signals()) & !signals).is_empty() {
            self.sleeper.set_interrupted(true);
        }
    }

    /// The mask that the program had before the current call replaced it.
    pub(crate) fn saved_mask(&self) -> Option<SignalSet> {
        self.has_saved_mask.load(Relaxed).then(|| SignalSet(self.saved_mask.load(Relaxed)))
    }

    pub(crate) fn take_saved_mask(&self) -> Option<SignalSet> {
        self.saved_mask().inspect(|_| self.has_saved_mask.store(false, Relaxed))
    }

    pub(crate) fn take_signal(&self, wanted: SignalSet) -> Option<Info> {
        self.pending.take(wanted).or_else(|| self.process.pending.take(wanted))
    }
}
