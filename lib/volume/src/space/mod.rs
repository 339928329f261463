//! Hands out blocks, lowest first, from those that the host has set room aside for.

mod map;

use core::ops::Range;

use bulkhead_disk::Disk;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::map::{Map, Page};
use crate::Error;
use crate::device::Device;
use crate::error::verify;

/// The blocks that one bitmap covers.
pub const GROUP: u64 = 32768;
/// The first blocks of each group are kept for the superblock and the map.
pub const FIXED: u64 = 8;
const LEAST_GRANT: u64 = 1024;
const MOST_GRANT: u64 = 4096;

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Summary {
    pub blocks: u64,
    /// The host has set aside all blocks below this, and no other is used.
    pub granted: u64,
    /// Without the fixed blocks.
    pub used: u64,
    pub map: u64,
}

/// How many of the blocks below `end` are not fixed.
pub fn usable(end: u64) -> u64 {
    end - end / GROUP * FIXED - (end % GROUP).min(FIXED)
}

/// The words of a group's bitmap that these blocks are in, each with their bits.
fn masks(blocks: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    (blocks.start / 64..blocks.end.div_ceil(64)).map(move |word| {
        let before = blocks.start.saturating_sub(word * 64);
        let after = (word * 64 + 64).saturating_sub(blocks.end);
        ((word % (GROUP / 64)) as usize, u64::MAX << before & u64::MAX >> after)
    })
}

/// The first of these blocks, all in the page's group, that is free, or that is not. What the last
/// commit uses is not free.
fn find(page: &Page, blocks: Range<u64>, is_free: bool) -> Option<u64> {
    let committed = page.committed.as_ref().unwrap_or(&page.words);
    let group_start = blocks.start - blocks.start % GROUP;
    masks(blocks).find_map(|(word, mask)| {
        let taken = page.words[word] | committed[word];
        let found = if is_free { !taken } else { taken } & mask;
        (found != 0).then(|| group_start + word as u64 * 64 + u64::from(found.trailing_zeros()))
    })
}

pub struct Space {
    summary: Summary,
    map: Map,
    /// No block below this is free.
    lowest: u64,
    /// The blocks that become free with the next commit: how many, and the lowest.
    pinned: u64,
    lowest_pinned: u64,
}

impl Space {
    pub fn new(summary: Summary) -> Self {
        let map = Map::new(summary.map, summary.blocks);
        Space { summary, map, lowest: 0, pinned: 0, lowest_pinned: u64::MAX }
    }

    pub fn summary(&self) -> Summary {
        Summary { map: self.map.root, ..self.summary }
    }

    pub fn dirty_pages(&self) -> usize {
        self.map.dirty
    }

    /// Whether these could be the blocks of an extent.
    pub fn is_plausible(&self, block: u64, count: u64) -> bool {
        block % GROUP >= FIXED
            && (1..=GROUP - block % GROUP).contains(&count)
            && block.saturating_add(count) <= self.summary.granted
    }

    /// Whether so many blocks can be had before the next commit. It asks the host if need be.
    pub fn secure(&mut self, device: &mut Device<impl Disk>, count: u64) -> bool {
        let wanted = self.summary.used + self.pinned + count;
        if wanted > usable(self.summary.blocks) {
            return false;
        }
        while usable(self.summary.granted) < wanted {
            let Summary { blocks, granted, .. } = self.summary;
            let ample = (granted / 4).clamp(LEAST_GRANT, MOST_GRANT);
            let least = (wanted - usable(granted)).min(ample);
            let mut ends = [ample, least].into_iter().map(|step| blocks.min(granted + step));
            match ends.find(|&end| device.disk.reserve(granted..end).is_ok()) {
                Some(end) => self.summary.granted = end,
                None => return false,
            }
        }
        true
    }

    fn lowest_free(&mut self, device: &mut Device<impl Disk>) -> Result<u64, Error> {
        while self.lowest < self.summary.granted {
            let group = self.lowest / GROUP;
            let full = self.map.full_groups(device, group)?;
            let rest = self.lowest..self.summary.granted.min((group + 1) * GROUP);
            if full == 0
                && let Some(block) = find(self.map.page(device, (0, group))?, rest, true)
            {
                self.lowest = block;
                return Ok(block);
            }
            self.lowest = (group + full.max(1)) * GROUP;
        }
        Err(Error::Damaged("fewer blocks are free than the superblock says"))
    }

    /// From one to `most` adjacent blocks, at `goal` if that is free. They have been secured.
    pub fn allocate(
        &mut self,
        device: &mut Device<impl Disk>,
        goal: Option<u64>,
        most: u64,
    ) -> Result<Range<u64>, Error> {
        let start = match goal.filter(|&goal| self.is_plausible(goal, 1)) {
            Some(at)
                if find(self.map.page(device, (0, at / GROUP))?, at..at + 1, true).is_some() =>
            {
                at
            }
            _ => self.lowest_free(device)?,
        };
        let limit = (start + most).min(self.summary.granted).min((start / GROUP + 1) * GROUP);
        let page = self.map.edit(device, (0, start / GROUP))?;
        let end = find(page, start..limit, false).unwrap_or(limit);
        masks(start..end).for_each(|(word, mask)| page.words[word] |= mask);
        self.summary.used += end - start;
        Ok(start..end)
    }

    pub fn verify_used(
        &mut self,
        device: &mut Device<impl Disk>,
        block: u64,
        count: u64,
    ) -> Result<(), Error> {
        verify(self.is_plausible(block, count), "a block in use is out of bounds")?;
        let page = self.map.page(device, (0, block / GROUP))?;
        let is_used =
            masks(block..block + count).all(|(word, mask)| page.words[word] & mask == mask);
        verify(is_used && count <= self.summary.used, "a block in use is marked as free")
    }

    pub fn release(
        &mut self,
        device: &mut Device<impl Disk>,
        block: u64,
        count: u64,
    ) -> Result<(), Error> {
        self.verify_used(device, block, count)?;
        let page = self.map.edit(device, (0, block / GROUP))?;
        let mut pinned = 0;
        for (word, mask) in masks(block..block + count) {
            page.words[word] &= !mask;
            let committed = page.committed.as_ref().map_or(0, |words| words[word]);
            pinned += u64::from((committed & mask).count_ones());
        }
        self.summary.used -= count;
        self.pinned += pinned;
        self.lowest_pinned = self.lowest_pinned.min(block);
        if pinned < count {
            self.lowest = self.lowest.min(block);
        }
        Ok(())
    }

    /// Adds the map to the device's batch. Nothing may be allocated until the commit is durable.
    pub fn stage(&mut self, device: &mut Device<impl Disk>) -> Result<(), Error> {
        self.lowest = self.lowest.min(self.lowest_pinned);
        (self.pinned, self.lowest_pinned) = (0, u64::MAX);
        self.map.stage(device)
    }

    #[cfg(test)]
    pub fn marked(&mut self, device: &mut Device<impl Disk>) -> u64 {
        let groups = 0..self.summary.granted.div_ceil(GROUP);
        let ones = |page: &Page| page.words.iter().map(|word| word.count_ones()).sum::<u32>();
        groups
            .map(|group| u64::from(ones(self.map.page(device, (0, group)).unwrap())) - FIXED)
            .sum()
    }
}
