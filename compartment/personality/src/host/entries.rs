//! The table of further sessions, which the supervisor keeps.

use alloc::vec::Vec;

use bulkhead_abi::channel::HOST;
use bulkhead_base::Once;
use bulkhead_task::{Capability, Memory, Signal, session_entries};

use super::{Client, Session};

pub static TABLE: Once<Memory> = Once::unset();

/// Those that are for jobs.
#[derive(Default)]
pub struct Entries {
    /// By entry, each with the host's number for it.
    clients: Vec<Option<(u64, Client)>>,
}

impl Entries {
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
        for (index, entry) in session_entries(&TABLE).enumerate() {
            if index == self.clients.len() {
                self.clients.push(None);
            }
            let slot = &mut self.clients[index];
            if slot.as_ref().is_none_or(|(number, _)| *number != entry.session) {
                *slot = (entry.session != 0 && entry.name == HOST).then(|| {
                    let (rings, doorbell) =
                        (Memory::adopt(entry.rings), Signal::adopt(entry.doorbell));
                    (entry.session, Client::further(Session::new(rings, doorbell)))
                });
            }
        }
    }
}
