//! The table of further sessions, which the supervisor keeps.

use alloc::vec::Vec;

use bulkhead_abi::channel::{MAX_ENTRIES, SessionEntry};
use bulkhead_task::{Capability, Grants, Memory, Signal};
use zerocopy::{FromZeros, IntoBytes};

use super::{Client, Session};

const HOST: [u8; 8] = *b"host\0\0\0\0";

pub struct Entries {
    grants: Grants,
    table: Option<Memory>,
    /// By entry, each with the host's number for it.
    clients: Vec<Option<(u64, Client)>>,
}

impl Entries {
    pub fn new(grants: Grants) -> Self {
        Entries { grants, table: None, clients: Vec::new() }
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
        let table = &*self.table.get_or_insert_with(|| self.grants.take("sessions"));
        for (index, entry) in (0..MAX_ENTRIES).map_while(|index| read(table, index)).enumerate() {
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

/// `None` past the last entry that was ever used.
fn read(table: &Memory, index: usize) -> Option<SessionEntry> {
    let copy = || {
        let mut entry = SessionEntry::new_zeroed();
        let offset = (index * size_of::<SessionEntry>()) as u64;
        table.read(offset, entry.as_mut_bytes()).ok().map(|()| entry)
    };
    // The supervisor may be writing it. A number is never reused, so the handles that were read
    // between two sights of one are its own.
    let mut entry = copy()?;
    loop {
        let again = copy()?;
        if again.as_bytes() == entry.as_bytes() {
            return Some(entry).filter(|entry| entry.name[0] != 0);
        }
        entry = again;
    }
}
