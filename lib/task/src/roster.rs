//! A driver's side of the table in which the supervisor lists its clients.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bulkhead_abi::tasks::{ClientState, RosterEntry};

use crate::{Grants, Memory, Result, Signal, Space};

type Words = [AtomicU64; size_of::<RosterEntry>() / 8];

pub struct Roster {
    entries: &'static [Words],
    supervisor: Signal,
}

impl Roster {
    pub fn open(grants: Grants, space: &Space) -> Result<Self> {
        let table: Memory = grants.take("roster");
        let (address, size) = (space.share(&table)?, table.info()?.size as usize);
        // SAFETY: it stays mapped, and is reached only through atomics.
        let entries =
            unsafe { core::slice::from_raw_parts(address as *const _, size / size_of::<Words>()) };
        Ok(Roster { entries, supervisor: grants.take("closed") })
    }

    /// `None` if the slot has no client.
    #[inline]
    pub fn is_closing(&self, slot: u32) -> Option<bool> {
        let [.., state] = &self.entries[slot as usize];
        match ClientState::from_number(state.load(Acquire))? {
            ClientState::Closed => None,
            state => Some(state == ClientState::Closing),
        }
    }

    /// It is whole once `is_closing` has found a client there.
    pub fn entry(&self, slot: u32) -> RosterEntry {
        zerocopy::transmute!(self.entries[slot as usize].each_ref().map(|word| word.load(Relaxed)))
    }

    pub fn report_closed(&self, slot: u32) {
        let [.., state] = &self.entries[slot as usize];
        state.store(ClientState::Closed as u64, Release);
        self.supervisor.raise();
    }
}
