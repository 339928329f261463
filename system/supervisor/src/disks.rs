//! The disk driver's sessions, which outlive any one driver.
//!
//! The device reaches a session's buffer directly. So its pages are held here, and the compartment
//! is not free, until a driver has said that nothing is in flight.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::mem::offset_of;

use bulkhead_abi::call::{MemoryKind, Rights};
use bulkhead_abi::storage::{
    BLOCK_SIZE, BUFFER_OFFSET, DEVICE_PAGES, DiskEntry, DiskState, DiskTerms, MAX_DISKS,
};
use bulkhead_task::{Budget, Capability, Error, Memory, Result, Signal};
use zerocopy::IntoBytes;

use crate::driver::Bay;
use crate::keeper::Keeper;
use crate::manifest::{DISK_CLIENT, DISK_DRIVER, RESTARTABLE_BUDGET};
use crate::spawn::grant_all;
use crate::system::System;
use crate::{DISK_CLOSED, DISK_DRIVER_ENDED};

const VIRTIO_BLOCK: u32 = 0x1042_1af4;
const ENTRY_SIZE: u64 = size_of::<DiskEntry>() as u64;
const STATE_OFFSET: usize = offset_of!(DiskEntry, state);

pub struct Disks {
    pub keeper: Keeper,
    closed: Signal,
    /// Each driver has a new one, since the handles in it are its own.
    table: Memory,
    by_slot: BTreeMap<u32, Disk>,
}

pub struct Disk {
    pub memory: Memory,
    /// The driver's.
    pub doorbell: Signal,
    terms: DiskTerms,
    addresses: Memory,
    client_doorbell: Signal,
    payer: Budget,
    state: DiskState,
}

fn new_table(bay: &Bay) -> Result<Memory> {
    Memory::new(&bay.budget, MAX_DISKS as u64 * ENTRY_SIZE, MemoryKind::Shared)
}

fn state_offset(slot: u32) -> u64 {
    u64::from(slot) * ENTRY_SIZE + STATE_OFFSET as u64
}

impl Disks {
    pub fn start(system: &System) -> Result<Self> {
        let bay = Bay::new(system, VIRTIO_BLOCK, DEVICE_PAGES as u64, &RESTARTABLE_BUDGET)?;
        let (closed, table) =
            (Signal::new(&system.port, &bay.budget, DISK_CLOSED)?, new_table(&bay)?);
        let keeper = Keeper::new("disk", DISK_DRIVER_ENDED, bay);
        let mut disks = Disks { keeper, closed, table, by_slot: BTreeMap::new() };
        disks.start_driver(system).and(Ok(disks))
    }

    pub fn start_driver(&mut self, system: &System) -> Result<()> {
        self.table = new_table(&self.keeper.bay)?;
        let others = [self.table.handle(), self.closed.handle(), system.node.handle()];
        self.keeper.start(system, &DISK_DRIVER, &others)?;
        self.by_slot
            .values()
            .try_for_each(|disk| self.introduce(disk).and_then(|()| self.publish(disk)))
    }

    /// All of it is charged to `budget`. The driver takes no request before [`Self::admit`], so the
    /// slot of a session that is refused can be given to another at once.
    pub fn open(
        &mut self,
        system: &System,
        terms: DiskTerms,
        budget: &Budget,
        client_doorbell: Signal,
    ) -> Result<&Disk> {
        if self.by_slot.contains_key(&terms.slot) {
            return Err(Error::Occupied);
        }
        let size = BUFFER_OFFSET + u64::from(terms.buffer_blocks) * BLOCK_SIZE;
        let memory = Memory::new(budget, size, MemoryKind::Shared)?;
        // This gives each page its memory, the ring's too.
        let pages = (0..size).step_by(BLOCK_SIZE as usize);
        let pages: Vec<_> =
            pages.map(|page| system.node.physical_address(&memory, page)).collect::<Result<_>>()?;
        let buffer = pages[(BUFFER_OFFSET / BLOCK_SIZE) as usize..].as_bytes();
        let addresses = Memory::new(budget, buffer.len() as u64, MemoryKind::Shared)?;
        addresses.write(0, buffer)?;
        let disk = Disk {
            memory,
            doorbell: Signal::new(&self.keeper.bay.port, budget, terms.slot.into())?,
            terms,
            addresses,
            client_doorbell,
            payer: budget.duplicate(Rights::WRITE | Rights::DELEGATE)?,
            state: DiskState::Open,
        };
        self.introduce(&disk)?;
        Ok(self.by_slot.entry(terms.slot).or_insert(disk))
    }

    /// If there is no driver, or it has just ended, the next one is told.
    fn introduce(&self, disk: &Disk) -> Result<()> {
        let Some(driver) = self.keeper.domain() else { return Ok(()) };
        let Disk { memory, addresses, client_doorbell, payer, terms, .. } = disk;
        let own = [memory.handle(), addresses.handle(), client_doorbell.handle(), payer.handle()];
        let [memory, addresses, doorbell, payer] = match grant_all(driver, own, &DISK_CLIENT) {
            Err(Error::Dead) => return Ok(()),
            granted => granted?,
        };
        let entry = DiskEntry { terms: *terms, memory, addresses, doorbell, payer, state: 0 };
        self.table.write(u64::from(terms.slot) * ENTRY_SIZE, entry.as_bytes())
    }

    fn publish(&self, disk: &Disk) -> Result<()> {
        self.table.write(state_offset(disk.terms.slot), (disk.state as u64).as_bytes())?;
        disk.doorbell.raise();
        Ok(())
    }

    pub fn admit(&self, slot: u32) -> Result<()> {
        self.by_slot.get(&slot).map_or(Ok(()), |disk| self.publish(disk))
    }

    pub fn close(&mut self, slot: u32) -> Result<()> {
        self.by_slot.entry(slot).and_modify(|disk| disk.state = DiskState::Closing);
        self.admit(slot)
    }

    pub fn forget_closed(&mut self) {
        let is_closed = |&slot: &u32, disk: &mut Disk| {
            let mut state = 0u64;
            disk.state == DiskState::Closing
                && self.table.read(state_offset(slot), state.as_mut_bytes()).is_ok()
                && state == DiskState::Closed as u64
        };
        // The doorbell would ring for the slot's next owner.
        self.by_slot.extract_if(.., is_closed).for_each(|(_, disk)| _ = disk.doorbell.revoke());
    }
}
