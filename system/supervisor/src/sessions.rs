//! The sessions that a running compartment is given, and the table in which it finds them.

use alloc::vec::Vec;
use core::mem::offset_of;

use bulkhead_abi::call::{Handle, MemoryKind};
use bulkhead_abi::channel::{FIRST_ENTRY_KEY, MAX_ENTRIES, SessionEntry, TABLE_CHANGED_KEY};
use bulkhead_task::{Budget, Capability, Domain, Error, Memory, Port, Result, Signal};
use zerocopy::IntoBytes;

use crate::channel::Channel;
use crate::manifest::HOST_SESSION;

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
    number: u32,
    /// The driver's, and the compartment's.
    doorbells: [Signal; 2],
    granted: [Handle; 2],
}

impl Sessions {
    pub fn new(budget: &Budget) -> Result<Self> {
        let table = Memory::new(budget, (MAX_ENTRIES * ENTRY_SIZE) as u64, MemoryKind::Shared)?;
        Ok(Sessions { port: Port::new(budget)?, table, changed: None, entries: Vec::new() })
    }

    pub fn attach(
        &mut self,
        number: u32,
        channel: &Channel,
        budget: &Budget,
        domain: &Domain,
    ) -> Result<()> {
        let index = self.entries.iter().take_while(|entry| entry.is_some()).count();
        if index == MAX_ENTRIES {
            return Err(Error::LimitReached);
        }
        if self.changed.is_none() {
            self.changed = Some(Signal::new(&self.port, budget, TABLE_CHANGED_KEY)?);
        }
        self.entries.resize_with(self.entries.len().max(index + 1), || None);
        let own_doorbell = Signal::new(&self.port, budget, FIRST_ENTRY_KEY + index as u64)?;
        let session = channel.open(number, budget, &own_doorbell, &[])?;
        let delegate = || {
            let rings = domain.grant(session.rings.handle(), HOST_SESSION[0].1)?;
            let doorbell = domain.grant(session.doorbell.handle(), HOST_SESSION[1].1)?;
            let entry = SessionEntry { name: *b"host\0\0\0\0", rings, doorbell, session: 0 };
            self.table.write((index * ENTRY_SIZE) as u64, entry.as_bytes())?;
            self.publish(index, number).and(Ok([rings, doorbell]))
        };
        let granted = delegate().or_else(|error| channel.finish(number).and(Err(error)))?;
        self.entries[index] =
            Some(Entry { number, doorbells: [session.doorbell, own_doorbell], granted });
        Ok(())
    }

    fn publish(&self, index: usize, number: u32) -> Result<()> {
        self.table
            .write((index * ENTRY_SIZE + NUMBER_OFFSET) as u64, u64::from(number).as_bytes())?;
        self.changed.as_ref().inspect(|changed| changed.raise());
        Ok(())
    }

    /// The rings stay with the compartment until it closes them, but nobody else looks at them.
    pub fn detach(&mut self, number: u32, channel: &Channel) -> Result<()> {
        for index in 0..self.entries.len() {
            if let Some(entry) = self.entries[index].take_if(|entry| entry.number == number) {
                entry.doorbells.iter().try_for_each(Signal::revoke)?;
                channel.finish(number)?;
                self.publish(index, 0)?;
            }
        }
        Ok(())
    }

    pub fn finish(self, channel: &Channel) -> Result<()> {
        self.entries.iter().flatten().try_for_each(|entry| channel.finish(entry.number))
    }

    /// The manifest's name for each handle that came with a session.
    pub fn granted(&self) -> impl Iterator<Item = (&'static str, Handle)> {
        self.entries
            .iter()
            .flatten()
            .flat_map(|entry| HOST_SESSION.map(|grant| grant.0).into_iter().zip(entry.granted))
    }
}
