//! Signals that have been sent and not yet taken.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use bulkhead_base::{Errno, Mutex, Result};
use linux_raw_sys::general::SI_USER;

use super::{Info, Signal, SignalSet};

#[derive(Default)]
pub struct Pending {
    /// Changes only with the queue locked. A signal that is here alone has lost its details.
    signals: AtomicU64,
    queue: Mutex<VecDeque<Queued>>,
}

struct Queued {
    info: Info,
    timer: Option<Arc<Overruns>>,
}

/// A POSIX timer has at most one signal pending. Its further expiries are only counted.
#[derive(Default)]
pub struct Overruns {
    /// Since a signal was last taken.
    pub expiries: AtomicU64,
    /// How many of those that signal stood for, besides its own.
    pub last: AtomicU32,
    /// Changes only with its queue locked. It saves each expiry a search of that queue.
    is_queued: AtomicBool,
}

impl Queued {
    fn is_from(&self, timer: &Arc<Overruns>) -> bool {
        self.timer.as_ref().is_some_and(|own| Arc::ptr_eq(own, timer))
    }

    fn finish(mut self) -> Info {
        if let Some(timer) = &self.timer {
            let overruns = timer.expiries.swap(0, Relaxed).saturating_sub(1).min(i32::MAX as u64);
            timer.last.store(overruns as u32, Relaxed);
            self.info.fields[0] |= overruns << 32;
        }
        self.info
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.timer.as_ref().inspect(|timer| timer.is_queued.store(false, Relaxed));
    }
}

impl Pending {
    #[inline]
    pub fn signals(&self) -> SignalSet {
        SignalSet(self.signals.load(SeqCst))
    }

    // GAP: the limit is on each queue, and not on all of a user's together.
    pub fn add(&self, info: Info, timer: Option<&Arc<Overruns>>, limit: u64) -> Result<()> {
        let (signal, mut queue) = (info.signal(), self.queue.lock());
        let is_there = match timer {
            Some(timer) => timer.is_queued.load(Relaxed),
            None => !signal.is_real_time() && self.signals().contains(signal),
        };
        if is_there {
            return Ok(());
        }
        let has_room = !signal.is_real_time() || timer.is_some() || (queue.len() as u64) < limit;
        if has_room && queue.try_reserve(1).is_ok() {
            timer.inspect(|timer| timer.is_queued.store(true, Relaxed));
            queue.push_back(Queued { info, timer: timer.cloned() });
        } else if signal.is_real_time() && info.code != SI_USER as i32 {
            return Err(Errno::EAGAIN);
        }
        self.signals.fetch_or(signal.set().0, SeqCst);
        Ok(())
    }

    pub fn take(&self, wanted: SignalSet) -> Option<Info> {
        if (self.signals() & wanted).is_empty() {
            return None;
        }
        let mut queue = self.queue.lock();
        let ready = self.signals() & wanted;
        let signal = (ready & SignalSet::SYNCHRONOUS).first().or(ready.first())?;
        let index = queue.iter().position(|queued| queued.info.signal() == signal);
        let taken = self.remove(&mut queue, index, signal);
        Some(taken.map_or(Info::sent(signal, 0, 0), Queued::finish))
    }

    pub fn peek(&self, index: usize) -> Option<Info> {
        self.queue.lock().get(index).map(|queued| queued.info)
    }

    /// Takes back the signal of a timer that has been deleted.
    pub fn withdraw(&self, timer: &Arc<Overruns>) {
        let mut queue = self.queue.lock();
        if let Some(index) = queue.iter().position(|queued| queued.is_from(timer)) {
            let signal = queue[index].info.signal();
            self.remove(&mut queue, Some(index), signal);
        }
    }

    fn remove(
        &self,
        queue: &mut VecDeque<Queued>,
        index: Option<usize>,
        signal: Signal,
    ) -> Option<Queued> {
        let removed = index.and_then(|index| queue.remove(index));
        if !queue.iter().any(|queued| queued.info.signal() == signal) {
            self.signals.fetch_and(!signal.set().0, SeqCst);
        }
        removed
    }

    pub fn discard(&self, signals: SignalSet) {
        if !(self.signals() & signals).is_empty() {
            let mut queue = self.queue.lock();
            queue.retain(|queued| !signals.contains(queued.info.signal()));
            self.signals.fetch_and(!signals.0, SeqCst);
        }
    }
}
