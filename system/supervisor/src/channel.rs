//! The host channel's driver, and its sessions.

use alloc::collections::{BTreeMap, BTreeSet};

use bulkhead_abi::call::MemoryKind;
use bulkhead_abi::channel::{
    DEVICE_PAGES, Lane, MARK_KEY, MAX_SESSIONS, NOTES_SIZE, RingHeader, SESSION_SIZE,
};
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Budget, Capability, Error, Memory, Result, Signal};
use zerocopy::IntoBytes;

use crate::bay::Bay;
use crate::keeper::{Keeper, Kept};
use crate::manifest::CHANNEL_DRIVER;
use crate::roster::{Application, Client, Roster};
use crate::system::System;

const VIRTIO_CONSOLE: u32 = 3;

pub struct Channel {
    bay: Bay,
    roster: Roster,
    notes: Memory,
    mark: Signal,
    /// By the number of each session that has not been finished.
    slots: BTreeMap<u32, u32>,
    /// Those below `used` that are free again. The lowest goes first, so the tables stay small.
    free: BTreeSet<u32>,
    used: u32,
}

impl Kept for Channel {
    fn keeper(&mut self) -> &mut Keeper {
        &mut self.bay.keeper
    }

    fn start_task(&mut self, system: &System) -> Result<()> {
        assert!(!self.bay.keeper.is_in_crash_loop(), "the channel to the host is lost");
        let [roster, closed] = self.roster.handles();
        let others =
            [roster, closed, self.notes.handle(), self.mark.handle(), system.node.handle()];
        self.bay.start(system, &CHANNEL_DRIVER, &others, |it| self.roster.introduce_all(it))
    }
}

impl Channel {
    pub fn start(system: &System) -> Result<Self> {
        let keeper = Keeper::new(system, Service::Channel)?;
        let channel = Channel {
            roster: Roster::new(system, &keeper, MAX_SESSIONS)?,
            notes: Memory::new(&keeper.budget, NOTES_SIZE, MemoryKind::Shared)?,
            mark: Signal::new(&keeper.port, &keeper.budget, MARK_KEY)?,
            bay: Bay::new(system, keeper, (VIRTIO_CONSOLE, DEVICE_PAGES), None)?,
            slots: BTreeMap::new(),
            free: BTreeSet::new(),
            used: 0,
        };
        channel.started(system)
    }

    /// The session's memory, and the driver's doorbell for it, are charged to `payer`.
    pub fn open(
        &mut self,
        number: u32,
        payer: &Budget,
        doorbell: Signal,
        orders: &[u8],
    ) -> Result<&Client> {
        self.open_quietly(number, payer, doorbell, orders)?;
        self.announce(number)
    }

    /// Wakes the driver, which takes no notice of the session until then.
    pub fn announce(&self, number: u32) -> Result<&Client> {
        let slot = *self.slots.get(&number).ok_or(Error::BadHandle)?;
        self.roster.publish(slot).and(self.roster.get(slot))
    }

    pub fn open_quietly(
        &mut self,
        number: u32,
        payer: &Budget,
        doorbell: Signal,
        orders: &[u8],
    ) -> Result<&Client> {
        let slot = self.free.first().copied().unwrap_or(self.used);
        if slot as usize == MAX_SESSIONS {
            return Err(Error::LimitReached);
        }
        // The driver always wants to hear of a change.
        let mut headers = Lane::ALL.map(|lane| {
            let mut header = RingHeader::default();
            (if lane.to_host() { &mut header.consumer } else { &mut header.producer }).waiting = 1;
            header
        });
        headers[0].producer.position = orders.len() as u32;
        let memory = Memory::new(payer, SESSION_SIZE, MemoryKind::Shared)?;
        memory.write(0, headers.as_bytes())?;
        memory.write(Lane::ControlIn.data_offset(), orders)?;

        let terms = [number.into(), orders.len() as u64, 0];
        let application = Application { terms, memory, doorbell, payer, addresses: None };
        self.roster.add(&self.bay.keeper, slot, application)?;
        self.used += u32::from(!self.free.remove(&slot));
        self.slots.insert(number, slot);
        self.roster.get(slot)
    }

    /// The driver sends what the session has left, and then forgets it.
    pub fn finish(&mut self, number: u32) -> Result<()> {
        self.slots.remove(&number).map_or(Ok(()), |slot| self.roster.close(slot))
    }

    pub fn sweep(&mut self) -> Result<()> {
        self.roster.sweep(|slot| {
            self.free.insert(slot);
            Ok(())
        })
    }
}
