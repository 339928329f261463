//! Signals that have been sent and not yet taken.

use alloc::collections::VecDeque;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::{Errno, Mutex, Result};
use linux_raw_sys::general::SI_USER;

use super::{Info, SignalSet};

#[derive(Default)]
pub struct Pending {
    /// Changes only with the queue locked. A signal that is here alone has lost its details.
    signals: AtomicU64,
    queue: Mutex<VecDeque<Info>>,
}

impl Pending {
    #[inline]
    pub fn signals(&self) -> SignalSet {
        SignalSet(self.signals.load(SeqCst))
    }

    pub fn add(&self, info: Info, limit: u64) -> Result<()> {
        let (signal, mut queue) = (info.signal(), self.queue.lock());
        if !signal.is_real_time() && self.signals().contains(signal) {
            return Ok(());
        }
        let has_room = !signal.is_real_time() || (queue.len() as u64) < limit;
        if has_room && queue.try_reserve(1).is_ok() {
            queue.push_back(info);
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
        let is_it = |info: &Info| info.signal() == signal;
        let info = queue.iter().position(is_it).and_then(|index| queue.remove(index));
        if !queue.iter().any(is_it) {
            self.signals.fetch_and(!signal.set().0, SeqCst);
        }
        Some(info.unwrap_or(Info::sent(signal, 0, 0)))
    }

    pub fn discard(&self, signals: SignalSet) {
        if !(self.signals() & signals).is_empty() {
            let mut queue = self.queue.lock();
            queue.retain(|info| !signals.contains(info.signal()));
            self.signals.fetch_and(!signals.0, SeqCst);
        }
    }
}
