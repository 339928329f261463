//! All sessions, and whose turn it is to send.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use bulkhead_abi::channel::{FrameHeader, FrameKind, SUPERVISOR_SESSION};
use bulkhead_task::{Budget, Roster};

use crate::notes::Notes;
use crate::serial::Serial;
use crate::session::{Congested, Session};

pub struct Sessions {
    roster: Roster,
    by_slot: Vec<Option<Session>>,
    /// By number.
    slots: BTreeMap<u32, u32>,
    /// Those that may have something to send. They take turns, but the supervisor's goes first.
    ready: VecDeque<u32>,
}

impl Sessions {
    pub fn new(roster: Roster) -> Self {
        Sessions { roster, by_slot: Vec::new(), slots: BTreeMap::new(), ready: VecDeque::new() }
    }

    pub fn payer(&self, key: u64) -> Option<&Budget> {
        Some(&self.by_slot.get(key as usize)?.as_ref()?.payer)
    }

    pub fn knows(&self, number: u32) -> bool {
        self.slots.contains_key(&number)
    }

    pub fn answer_doorbell(&mut self, slot: u32, notes: &mut Notes) {
        let Some(is_closing) = self.roster.is_closing(slot) else { return };
        self.by_slot.resize_with(self.by_slot.len().max(slot as usize + 1), || None);
        let session = self.by_slot[slot as usize].get_or_insert_with(|| {
            let session = Session::open(slot, &self.roster.entry(slot), notes);
            self.slots.insert(session.number, slot);
            session
        });
        session.finishing = is_closing;
        self.mark_ready(slot);
    }

    fn mark_ready(&mut self, slot: u32) {
        let Some(session) = self.by_slot[slot as usize].as_mut().filter(|it| !it.queued) else {
            return;
        };
        session.queued = true;
        match session.number {
            SUPERVISOR_SESSION => self.ready.push_front(slot),
            _ => self.ready.push_back(slot),
        }
    }

    pub fn accept(&mut self, header: &FrameHeader, payload: &[u8], notes: &mut Notes) {
        let Some(&slot) = self.slots.get(&header.session) else { return };
        self.by_slot[slot as usize].iter().for_each(|it| it.accept(header, payload, notes));
        if header.kind != FrameKind::Data as u16 {
            self.mark_ready(slot);
        }
    }

    /// Sends until nothing is left, or the device has no room.
    pub fn send(&mut self, serial: &mut Serial, notes: &mut Notes) {
        while let Some(slot) = self.ready.pop_front() {
            let Some(session) = &mut self.by_slot[slot as usize] else { continue };
            let Ok(more) =
                session.send_some(serial, notes).map_err(|Congested| self.ready.push_front(slot))
            else {
                return serial.flush(notes);
            };
            session.queued = false;
            if session.is_over(notes) {
                self.slots.remove(&session.number);
                self.by_slot[slot as usize] = None;
                self.roster.report_closed(slot);
            } else if more {
                self.mark_ready(slot);
            }
        }
    }
}
