//! All sessions, and whose turn it is to send.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};

use bulkhead_abi::channel::{FrameHeader, FrameKind, SUPERVISOR_SESSION};
use bulkhead_task::Budget;

use crate::serial::Serial;
use crate::session::{Congested, Session};

#[derive(Default)]
pub struct Sessions {
    by_number: BTreeMap<u32, Box<Session>>,
    /// Those that may have something to send. They take turns, but the supervisor's goes first.
    ready: VecDeque<u32>,
}

impl Sessions {
    pub fn insert(&mut self, number: u32, session: Session) -> &Session {
        self.by_number.entry(number).insert_entry(Box::new(session)).into_mut()
    }

    pub fn payer(&self, key: u64) -> Option<&Budget> {
        Some(&self.by_number.get(&key.try_into().ok()?)?.payer)
    }

    pub fn mark_ready(&mut self, number: u32) {
        let Some(session) = self.by_number.get_mut(&number).filter(|session| !session.queued)
        else {
            return;
        };
        session.queued = true;
        if number == SUPERVISOR_SESSION {
            self.ready.push_front(number)
        } else {
            self.ready.push_back(number)
        }
    }

    pub fn finish(&mut self, number: u32) {
        if let Some(session) = self.by_number.get_mut(&number) {
            session.finishing = true;
            self.mark_ready(number);
        }
    }

    pub fn accept(&mut self, header: &FrameHeader, payload: &[u8]) {
        if let Some(session) = self.by_number.get_mut(&header.session) {
            session.accept(header, payload);
            if header.kind != FrameKind::Data as u16 {
                self.mark_ready(header.session);
            }
        }
    }

    /// Sends until nothing is left, or the device has no room.
    pub fn send(&mut self, serial: &mut Serial) {
        while let Some(number) = self.ready.pop_front() {
            let Some(session) = self.by_number.get_mut(&number) else { continue };
            let Ok(more) =
                session.send_some(serial).map_err(|Congested| self.ready.push_front(number))
            else {
                return serial.flush();
            };
            session.queued = false;
            if session.is_over() {
                self.by_number.remove(&number);
            } else if more {
                self.mark_ready(number);
            }
        }
    }
}
