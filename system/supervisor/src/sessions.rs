//! The sessions that a running compartment is given, and the table in which it finds them.

use alloc::vec::Vec;
use core::mem::offset_of;

use bulkhead_abi::call::{Handle, MemoryKind};
use bulkhead_abi::channel::{MAX_ENTRIES, SessionEntry, TABLE_CHANGED_KEY};
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Budget, Domain, Error, Memory, Port, Result, Signal};
use zerocopy::IntoBytes;

use crate::manifest::SessionGrants;
use crate::spawn::grant_all;

const ENTRY_SIZE: usize = size_of::<SessionEntry>();
const NUMBER_OFFSET: usize = offset_of!(SessionEntry, session);

/// The compartment pays for all of it, so it must be dropped before the compartment can be free.
pub struct Sessions {
    pub port: Port,
    pub table: Memory,
    changed: Option<Signal>,
    entries: Vec<Option<Entry>>,
}

struct Entry {
    tie: Tie,
    grants: &'static SessionGrants,
    granted: [Handle; 3],
}

/// What is at a session's other end, and must hear when that is over.
pub struct Tie {
    pub number: u32,
    pub to: Peer,
}

pub enum Peer {
    /// A pod's member counts as one.
    Job,
    Image,
    Folder,
    Disk {
        device: Service,
        slot: u32,
    },
    Volume {
        server: u32,
    },
    /// Of a file server, which finds out for itself.
    Client,
}

/// An entry, with the supervisor's own handles.
pub struct Offer {
    pub entry: SessionEntry,
    pub grants: &'static SessionGrants,
}

impl Sessions {
    pub fn new(budget: &Budget) -> Result<Self> {
        let table = Memory::new(budget, (MAX_ENTRIES * ENTRY_SIZE) as u64, MemoryKind::Shared)?;
        Ok(Sessions { port: Port::new(budget)?, table, changed: None, entries: Vec::new() })
    }

    /// Where the next session will go.
    pub fn free_index(&self) -> Result<usize> {
        let index = self.entries.iter().take_while(|entry| entry.is_some()).count();
        if index == MAX_ENTRIES { Err(Error::LimitReached) } else { Ok(index) }
    }

    pub fn jobs(&self) -> usize {
        self.entries.iter().flatten().filter(|it| matches!(it.tie.to, Peer::Job)).count()
    }

    /// If it fails, the tie comes back.
    pub fn add(
        &mut self,
        (domain, budget): (&Domain, &Budget),
        Offer { entry, grants }: Offer,
        tie: Tie,
    ) -> core::result::Result<(), (Error, Tie)> {
        let mut delegate = || {
            let index = self.free_index()?;
            if self.changed.is_none() {
                self.changed = Some(Signal::new(&self.port, budget, TABLE_CHANGED_KEY)?);
            }
            let granted @ [rings, doorbell, port] =
                grant_all(domain, [entry.rings, entry.doorbell, entry.port], grants)?;
            let entry = SessionEntry { rings, doorbell, port, session: 0, ..entry };
            self.table.write((index * ENTRY_SIZE) as u64, entry.as_bytes())?;
            self.publish(index, tie.number).and(Ok((index, granted)))
        };
        match delegate() {
            Ok((index, granted)) => {
                self.entries.resize_with(self.entries.len().max(index + 1), || None);
                self.entries[index] = Some(Entry { tie, grants, granted });
                Ok(())
            }
            Err(error) => Err((error, tie)),
        }
    }

    fn publish(&self, index: usize, number: u32) -> Result<()> {
        self.table
            .write((index * ENTRY_SIZE + NUMBER_OFFSET) as u64, u64::from(number).as_bytes())?;
        self.changed.as_ref().inspect(|changed| changed.raise());
        Ok(())
    }

    /// Its handles stay with the compartment until that closes them, but nobody else heeds them.
    pub fn remove(&mut self, number: u32) -> Result<Option<Tie>> {
        let is_it =
            |entry: &Option<Entry>| entry.as_ref().is_some_and(|it| it.tie.number == number);
        let Some(index) = self.entries.iter().position(is_it) else { return Ok(None) };
        self.publish(index, 0)?;
        Ok(self.entries[index].take().map(|entry| entry.tie))
    }

    pub fn into_ties(self) -> Vec<Tie> {
        self.entries.into_iter().flatten().map(|entry| entry.tie).collect()
    }

    /// The manifest's name for each handle that came with a session.
    pub fn granted(&self) -> impl Iterator<Item = (&'static str, Handle)> {
        let named =
            |entry: &Entry| entry.grants.map(|grant| grant.0).into_iter().zip(entry.granted);
        self.entries.iter().flatten().flat_map(named)
    }
}
