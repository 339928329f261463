//! Blocks of files, for small transfers. What is here is never older than what the disk has.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_disk::Disk;

use crate::Error;
use crate::device::Device;

const CAPACITY: usize = if cfg!(test) { 128 } else { 768 };
/// One transfer more may be dirty, which still leaves slots that are not.
const MAX_DIRTY: usize = CAPACITY / 3;

struct Slot {
    block: Option<u64>,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Cache {
    slots: Vec<Slot>,
    places: BTreeMap<u64, usize>,
    dirty: BTreeSet<u64>,
    /// Slots are taken in turn.
    hand: usize,
}

impl Cache {
    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    pub fn is_crowded(&self) -> bool {
        self.dirty.len() >= MAX_DIRTY
    }

    pub fn within(&self, blocks: Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        self.places.range(blocks).map(|(&block, &slot)| (block, &self.slots[slot].bytes[..]))
    }

    pub fn has_all(&self, blocks: Range<u64>) -> bool {
        self.within(blocks.clone()).count() as u64 == blocks.end - blocks.start
    }

    fn vacate(&mut self) -> usize {
        if self.slots.len() < CAPACITY {
            self.slots.push(Slot { block: None, bytes: Vec::new() });
            return self.slots.len() - 1;
        }
        loop {
            self.hand = (self.hand + 1) % CAPACITY;
            match self.slots[self.hand].block {
                Some(block) if self.dirty.contains(&block) => continue,
                Some(block) => _ = self.places.remove(&block),
                None => {}
            }
            return self.hand;
        }
    }

    /// Notes what a block holds.
    pub fn keep(&mut self, block: u64, bytes: &[u8]) {
        let place = self.places.get(&block).copied().unwrap_or_else(|| self.vacate());
        self.places.insert(block, place);
        let slot = &mut self.slots[place];
        slot.block = Some(block);
        slot.bytes.clear();
        slot.bytes.extend_from_slice(bytes);
    }

    pub fn write(&mut self, block: u64, bytes: &[u8]) {
        self.keep(block, bytes);
        self.dirty.insert(block);
    }

    pub fn forget(&mut self, blocks: Range<u64>) {
        for (block, slot) in self.places.extract_if(blocks, |_, _| true) {
            self.slots[slot].block = None;
            self.dirty.remove(&block);
        }
    }

    /// Adds the dirty blocks to the device's batch. They stay dirty until [`Cache::settle`].
    pub fn stage(&self, device: &mut Device<impl Disk>) -> Result<(), Error> {
        for block in &self.dirty {
            device.stage(*block)?.copy_from_slice(&self.slots[self.places[block]].bytes);
        }
        Ok(())
    }

    pub fn settle(&mut self) {
        self.dirty.clear();
    }
}
