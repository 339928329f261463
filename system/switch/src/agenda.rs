//! Which port is served next, and which must be looked at later. Only `make_room` allocates.

use alloc::collections::{BinaryHeap, TryReserveError, VecDeque};
use alloc::vec::Vec;
use core::cmp::Reverse;

use bulkhead_abi::call::NEVER;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alarm {
    /// It has rung, but its rings could not be mapped.
    Connect,
    /// Its rate lets it send again.
    Send,
    /// Its rate lets it receive again.
    Publish,
    /// Its senders may have waited long enough.
    Patience,
}

const ALARMS: usize = 4;

/// A port is in each queue at most once.
#[derive(Clone, Copy, Default)]
struct Listed {
    ready: bool,
    alarms: [bool; ALARMS],
}

#[derive(Default)]
pub struct Agenda {
    ready: VecDeque<usize>,
    alarms: BinaryHeap<Reverse<(u64, u32, Alarm)>>,
    listed: Vec<Listed>,
}

impl Agenda {
    pub fn make_room(&mut self, number: usize) -> Result<(), TryReserveError> {
        let count = self.listed.len().max(number + 1);
        self.ready.try_reserve(count - self.ready.len())?;
        self.alarms.try_reserve(ALARMS * count - self.alarms.len())?;
        self.listed.try_reserve(count - self.listed.len())?;
        self.listed.resize(count, Listed::default());
        Ok(())
    }

    pub fn forget(&mut self, number: usize) {
        self.ready.retain(|&other| other != number);
        self.alarms.retain(|alarm| alarm.0.1 as usize != number);
        self.listed[number] = Listed::default();
    }

    #[inline]
    pub fn make_ready(&mut self, number: usize) {
        if !core::mem::replace(&mut self.listed[number].ready, true) {
            self.ready.push_back(number);
        }
    }

    #[inline]
    pub fn take_ready(&mut self) -> Option<usize> {
        self.ready.pop_front().inspect(|&number| self.listed[number].ready = false)
    }

    /// One that is set already stays as it is: no alarm is ever wanted sooner than before.
    pub fn set_alarm(&mut self, number: usize, alarm: Alarm, moment: u64) {
        if !core::mem::replace(&mut self.listed[number].alarms[alarm as usize], true) {
            self.alarms.push(Reverse((moment, number as u32, alarm)));
        }
    }

    #[inline]
    pub fn take_alarm(&mut self, now: u64) -> Option<(usize, Alarm)> {
        self.alarms.peek().filter(|first| first.0.0 <= now)?;
        let Reverse((_, number, alarm)) = self.alarms.pop()?;
        self.listed[number as usize].alarms[alarm as usize] = false;
        Some((number as usize, alarm))
    }

    #[inline]
    pub fn next_moment(&self) -> u64 {
        if self.ready.is_empty() { self.alarms.peek().map_or(NEVER, |first| first.0.0) } else { 0 }
    }
}
