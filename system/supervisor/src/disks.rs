//! A disk driver, and its sessions. The device reaches each session's buffer directly.

use bulkhead_abi::call::MemoryKind;
use bulkhead_abi::storage::{BLOCK_SIZE, BUFFER_OFFSET, DEVICE_PAGES, DiskTerms, MAX_DISKS};
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Budget, Capability, Error, Memory, Result, Signal};
use zerocopy::IntoBytes;

use crate::bay::{Bay, pin};
use crate::keeper::{Keeper, Kept};
use crate::manifest::DISK_DRIVER;
use crate::roster::{Application, Client, Roster};
use crate::system::System;

const VIRTIO_BLOCK: u32 = 2;

pub struct Disks {
    bay: Bay,
    pub roster: Roster,
}

impl Kept for Disks {
    fn keeper(&mut self) -> &mut Keeper {
        &mut self.bay.keeper
    }

    fn start_task(&mut self, system: &System) -> Result<()> {
        let [roster, closed] = self.roster.handles();
        let others = [roster, closed, system.node.handle()];
        self.bay.start(system, &DISK_DRIVER, &others, |it| self.roster.introduce_all(it))
    }
}

impl Disks {
    pub fn start(system: &System, service: Service) -> Result<Self> {
        let keeper = Keeper::new(system, service)?;
        let roster = Roster::new(system, &keeper, MAX_DISKS)?;
        let bay = Bay::new(system, keeper, (VIRTIO_BLOCK, DEVICE_PAGES), None)?;
        Disks { bay, roster }.started(system)
    }

    /// All of it is charged to `payer`. The driver takes no request before the slot is published, so
    /// the disk of a session that is refused can be given to another at once.
    pub fn open(
        &mut self,
        system: &System,
        terms: DiskTerms,
        payer: &Budget,
        doorbell: Signal,
    ) -> Result<&Client> {
        let slot = terms.slot;
        if self.roster.get(slot).is_ok() {
            return Err(Error::Occupied);
        }
        let size = BUFFER_OFFSET + u64::from(terms.buffer_blocks) * BLOCK_SIZE;
        let memory = Memory::new(payer, size, MemoryKind::Shared)?;
        let mut pages = pin(system, &memory)?.split_off((BUFFER_OFFSET / BLOCK_SIZE) as usize);
        let addresses = Memory::new(payer, size_of_val(&pages[..]) as u64, MemoryKind::Shared)?;
        // The pages must outlast the device's way to them.
        let _pages = memory.duplicate(Default::default())?;
        self.bay.expose(system, slot, payer, &mut pages)?;
        let added = addresses.write(0, pages.as_bytes()).and_then(|()| {
            let (terms, addresses) = (zerocopy::transmute!(terms), Some(addresses));
            let application = Application { terms, memory, doorbell, payer, addresses };
            self.roster.add(&self.bay.keeper, slot, application)
        });
        added.or_else(|error| self.bay.conceal(system, slot).and(Err(error)))
    }

    pub fn sweep(&mut self, system: &System) -> Result<()> {
        self.roster.sweep(|slot| self.bay.conceal(system, slot))
    }
}
