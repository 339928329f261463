//! A driver's clients, which outlive any one driver.
//!
//! The supervisor lists them in a table, and so never waits for a driver. It holds what each has paid
//! for until a driver has said that it is done with that, and only then can the client be free.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::mem::offset_of;

use bulkhead_abi::call::{Handle, MemoryKind, Rights};
use bulkhead_abi::tasks::{ClientState, RosterEntry};
use bulkhead_task::{Budget, Capability, Domain, Error, Memory, Result, Signal};
use zerocopy::IntoBytes;

use crate::CLOSED;
use crate::keeper::Keeper;
use crate::manifest::DRIVERS_CLIENT;
use crate::system::System;

const ENTRY_SIZE: u64 = size_of::<RosterEntry>() as u64;

pub struct Roster {
    table: Memory,
    closed: Signal,
    by_slot: BTreeMap<u32, Client>,
    closing: Vec<u32>,
}

pub struct Client {
    pub memory: Memory,
    /// The driver's.
    pub doorbell: Signal,
    own_doorbell: Signal,
    slot: u32,
    terms: [u64; 3],
    addresses: Option<Memory>,
    payer: Budget,
    state: ClientState,
}

/// As [`RosterEntry`] has them.
pub struct Application<'a> {
    pub terms: [u64; 3],
    pub memory: Memory,
    pub doorbell: Signal,
    pub payer: &'a Budget,
    pub addresses: Option<Memory>,
}

fn state_offset(slot: u32) -> u64 {
    u64::from(slot) * ENTRY_SIZE + offset_of!(RosterEntry, state) as u64
}

impl Roster {
    pub fn new(system: &System, keeper: &Keeper, slots: usize) -> Result<Self> {
        Ok(Roster {
            table: Memory::new(&keeper.budget, slots as u64 * ENTRY_SIZE, MemoryKind::Shared)?,
            closed: Signal::new(&system.port, &keeper.budget, CLOSED + keeper.service as u64)?,
            by_slot: BTreeMap::new(),
            closing: Vec::new(),
        })
    }

    /// What a driver is granted as `roster` and `closed`.
    pub fn handles(&self) -> [Handle; 2] {
        [self.table.handle(), self.closed.handle()]
    }

    pub fn get(&self, slot: u32) -> Result<&Client> {
        self.by_slot.get(&slot).ok_or(Error::Dead)
    }

    /// The driver takes no notice of it before [`Self::publish`].
    pub fn add(&mut self, keeper: &Keeper, slot: u32, application: Application) -> Result<&Client> {
        let Application { terms, memory, doorbell: own_doorbell, payer, addresses } = application;
        let doorbell = Signal::new(&keeper.port, payer, slot.into())?;
        let (payer, state) =
            (payer.duplicate(Rights::WRITE | Rights::DELEGATE)?, ClientState::Open);
        let client =
            Client { memory, doorbell, own_doorbell, slot, terms, addresses, payer, state };
        // This gives the entry its page, while a failure has nothing to undo.
        self.table.write(state_offset(slot), 0u64.as_bytes())?;
        match keeper.domain().map(|driver| self.introduce(driver, &client)) {
            // The next driver is told.
            None | Some(Err(Error::Dead)) => {}
            Some(introduced) => introduced?,
        }
        Ok(self.by_slot.entry(slot).or_insert(client))
    }

    fn introduce(&self, driver: &Domain, client: &Client) -> Result<()> {
        let Client { memory, own_doorbell, payer, addresses, terms, slot, .. } = client;
        let addresses = addresses.as_ref().map_or(Handle::NONE, Memory::handle);
        let mut handles = [memory.handle(), own_doorbell.handle(), payer.handle(), addresses];
        for (index, (_, rights)) in DRIVERS_CLIENT.into_iter().enumerate() {
            if handles[index] != Handle::NONE {
                // What the driver never learns of would keep the client from being freed.
                let undo =
                    |&at: &Handle| _ = driver.grant_at(at, self.closed.handle(), Rights::empty());
                let granted = driver.grant(handles[index], rights);
                handles[index] = granted.inspect_err(|_| handles[..index].iter().for_each(undo))?;
            }
        }
        let [memory, doorbell, payer, addresses] = handles;
        let entry = RosterEntry { terms: *terms, memory, doorbell, payer, addresses, state: 0 };
        self.table.write(u64::from(*slot) * ENTRY_SIZE, entry.as_bytes())
    }

    /// For a driver that has yet to run.
    pub fn introduce_all(&self, driver: &Domain) -> Result<()> {
        let tell = |client| self.introduce(driver, client).and_then(|()| self.publish(client.slot));
        self.by_slot.values().try_for_each(tell)
    }

    pub fn publish(&self, slot: u32) -> Result<()> {
        let Some(client) = self.by_slot.get(&slot) else { return Ok(()) };
        self.table.write(state_offset(slot), (client.state as u64).as_bytes())?;
        client.doorbell.raise();
        Ok(())
    }

    pub fn close(&mut self, slot: u32) -> Result<()> {
        let is_open = |client: &&mut Client| client.state == ClientState::Open;
        let Some(client) = self.by_slot.get_mut(&slot).filter(is_open) else { return Ok(()) };
        client.state = ClientState::Closing;
        // Its key may be given to another of the client's sessions.
        client.own_doorbell.revoke()?;
        self.closing.push(slot);
        self.publish(slot)
    }

    /// Lets go of those that the driver has closed, each after a call of `forget` with its slot.
    pub fn sweep(&mut self, mut forget: impl FnMut(u32) -> Result<()>) -> Result<()> {
        let is_closed = |slot: &mut u32| {
            let mut state = 0u64;
            self.table.read(state_offset(*slot), state.as_mut_bytes()).is_ok()
                && state == ClientState::Closed as u64
        };
        for slot in self.closing.extract_if(.., is_closed) {
            forget(slot)?;
            // The doorbell would ring for the slot's next owner.
            self.by_slot.remove(&slot).map_or(Ok(()), |client| client.doorbell.revoke())?;
        }
        Ok(())
    }
}
