//! The compartments that have mounted the volume, and their calls.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use bulkhead_abi::call::{Handle, MESSAGE_HANDLES, Message};
use bulkhead_abi::fuse::MAX_MESSAGE;
use bulkhead_abi::storage::{DESK_OFFSET, EPOCH_OFFSET, READER, WRITER};
use bulkhead_disk::Session;
use bulkhead_task::{Capability, Domain, Endpoint, Error, Memory, Result, session_entries};
use bulkhead_volume::{Desk, DeskFailed, Server};
use zerocopy::IntoBytes;

/// For one call, and its reply.
pub const SPARE_HANDLES: usize = MESSAGE_HANDLES + 1;

pub struct Clients {
    pub server: Server<Session>,
    endpoint: Endpoint,
    table: Memory,
    by_number: BTreeMap<u32, Client>,
    epoch: u64,
}

/// It pays for its desk, so it is not free until this is dropped.
struct Client(Memory);

impl Desk for Client {
    fn read(&mut self, offset: usize, buffer: &mut [u8]) -> core::result::Result<(), DeskFailed> {
        self.0.read(DESK_OFFSET + offset as u64, buffer).or(Err(DeskFailed))
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> core::result::Result<(), DeskFailed> {
        self.0.write(DESK_OFFSET + offset as u64, bytes).or(Err(DeskFailed))
    }
}

impl Clients {
    pub fn new(server: Server<Session>, endpoint: Endpoint, table: Memory) -> Self {
        Clients { server, endpoint, table, by_number: BTreeMap::new(), epoch: 0 }
    }

    /// Returns whether there was one.
    pub fn answer_call(&mut self, now: u64) -> Result<bool> {
        let (message, reply) = match self.endpoint.receive(0) {
            Err(Error::TimedOut) => return Ok(false),
            received => received?,
        };
        let mut answer = Message::default();
        answer.words[0] = self.answer(&message, now).err().map_or(0, |error| error as u64);
        reply.send(&answer).and(Ok(true))
    }

    fn answer(&mut self, message: &Message, now: u64) -> Result<()> {
        // Whatever they are, they are closed unless they are kept.
        let [memory, ..] =
            message.handles.map(|it| (it != Handle::NONE).then(|| Memory::adopt(it)));
        let number = message.badge as u32;
        let Some(client) = self.by_number.get_mut(&number) else {
            return self.admit(number, memory.ok_or(Error::BadArgument)?);
        };
        let length = message.words[0].min(MAX_MESSAGE as u64) as usize;
        let served = self.server.serve(number, client, length, now);
        if served.as_ref().is_ok_and(|served| !served.has_changed) {
            return Ok(());
        }
        self.outdate_all_but(number);
        served.map(drop).or(Err(Error::NoMemory))
    }

    fn admit(&mut self, number: u32, memory: Memory) -> Result<()> {
        let entry = session_entries(&self.table).find(|entry| entry.session == number.into());
        let name = entry.map(|it| it.name).filter(|name| [WRITER, READER].contains(name));
        let is_read_only = name.ok_or(Error::Dead)? == READER;
        memory.write(EPOCH_OFFSET, self.epoch.as_bytes())?;
        Domain::reserve_handles(SPARE_HANDLES)?;
        self.server.connect(number, is_read_only);
        self.by_number.insert(number, Client(memory));
        Ok(())
    }

    fn outdate_all_but(&mut self, number: u32) {
        self.epoch += 1;
        for (_, Client(memory)) in self.by_number.iter().filter(|(other, _)| **other != number) {
            // That page has been written before.
            let _ = memory.write(EPOCH_OFFSET, self.epoch.as_bytes());
        }
    }

    pub fn dismiss_the_departed(&mut self) {
        let present: BTreeSet<u64> = session_entries(&self.table).map(|it| it.session).collect();
        let has_left = |number: &u32, _: &mut Client| !present.contains(&u64::from(*number));
        let departed: Vec<_> = self.by_number.extract_if(.., has_left).collect();
        departed.iter().for_each(|(number, _)| self.server.disconnect(*number));
        if !departed.is_empty() {
            // The failure is kept.
            let _ = self.server.commit();
        }
    }
}
