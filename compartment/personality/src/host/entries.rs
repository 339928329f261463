//! The table of further sessions, which the supervisor keeps.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::channel::{HOST, MEMBER, SessionEntry};
use bulkhead_base::Once;
use bulkhead_task::{Budget, Capability, Memory, Signal, session_entries};

use super::{Client, Session};
use crate::place::Place;
use crate::storage::find_entry;

pub static TABLE: Once<Memory> = Once::unset();

/// Those that are for jobs, and for a pod's members.
pub struct Entries {
    first: Arc<Place>,
    /// By entry, each with the host's number for it.
    clients: Vec<Option<(u64, Client)>>,
}

impl Entries {
    pub fn new(first: Arc<Place>) -> Self {
        Entries { first, clients: Vec::new() }
    }

    pub fn clients(&mut self) -> impl Iterator<Item = &mut Client> {
        self.clients.iter_mut().flatten().map(|(_, client)| client)
    }

    pub fn answer_doorbell(&mut self, index: usize) {
        if let Some(Some((_, client))) = self.clients.get(index) {
            client.answer_doorbell();
        }
    }

    /// For a clone, whose table is a new one.
    pub fn forget(&mut self) {
        self.clients.clear();
    }

    pub fn read_again(&mut self) {
        // A job's member may come later in the table than the job.
        let mut jobs = Vec::new();
        for (index, entry) in session_entries(&TABLE).enumerate() {
            if index == self.clients.len() {
                self.clients.push(None);
            }
            let slot = &mut self.clients[index];
            if slot.as_ref().is_some_and(|(number, _)| *number == entry.session) {
                continue;
            }
            *slot = None;
            match entry.name {
                _ if entry.session == 0 => {}
                HOST => jobs.push((index, entry)),
                MEMBER => {
                    let client = Client::member(session(&entry), Budget::adopt(entry.port));
                    *slot = Some((entry.session, client));
                }
                _ => {}
            }
        }
        for (index, entry) in jobs {
            let place = match self.place_of(entry.detail) {
                Some(place) => place,
                // It came while the table was being read, which will be read again.
                None if find_entry(entry.detail as u32).is_some() => continue,
                None => Place::nowhere(),
            };
            self.clients[index] = Some((entry.session, Client::job(session(&entry), place)));
        }
    }

    fn place_of(&self, member: u64) -> Option<Arc<Place>> {
        if member == 0 {
            return Some(self.first.clone());
        }
        let found = self.clients.iter().flatten().find(|(number, _)| *number == member);
        found.map(|(_, client)| client.place().clone())
    }
}

fn session(entry: &SessionEntry) -> Arc<Session> {
    Session::new(Memory::adopt(entry.rings), Signal::adopt(entry.doorbell))
}
