//! The map of blocks in use: a bitmap for each group, under up to two levels of index.
//!
//! Each page has two fixed homes, and a commit writes the one that the last commit does not use. So
//! the map never needs room for itself.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use bulkhead_disk::Disk;
use zerocopy::IntoBytes;

use super::{FIXED, GROUP};
use crate::Error;
use crate::device::{Device, checksum};
use crate::error::verify;

const WORDS: u64 = 512;
const MAX_CLEAN: usize = 64;

// An index is made of pointers. Each is a checksum with these in its low bits, or zero for a page
// that was never written.
const SECOND_HOME: u64 = 1;
const FULL: u64 = 2;
const WRITTEN: u64 = 4;
const FLAGS: u64 = 7;

/// A level, and an index within it. Bitmaps are level 0.
type Place = (u32, u64);

pub struct Page {
    pub words: Vec<u64>,
    /// The words as of the last commit, if they have changed since.
    pub committed: Option<Vec<u64>>,
}

pub struct Map {
    pub root: u64,
    pub dirty: usize,
    top: u32,
    pages: BTreeMap<Place, Page>,
}

fn home((level, index): Place, pointer: u64) -> u64 {
    index * WORDS.pow(level) * GROUP + 2 + 2 * u64::from(level) + (pointer & SECOND_HOME)
}

impl Map {
    pub fn new(root: u64, blocks: u64) -> Self {
        let top = u32::from(blocks > GROUP) + u32::from(blocks > GROUP * WORDS);
        Map { root, dirty: 0, top, pages: BTreeMap::new() }
    }

    fn pointer(&mut self, device: &mut Device<impl Disk>, place: Place) -> Result<u64, Error> {
        let (level, index) = place;
        if level == self.top {
            return Ok(self.root);
        }
        Ok(self.page(device, (level + 1, index / WORDS))?.words[(index % WORDS) as usize])
    }

    pub fn page(
        &mut self,
        device: &mut Device<impl Disk>,
        place: Place,
    ) -> Result<&mut Page, Error> {
        let mut words = Vec::new();
        if !self.pages.contains_key(&place) {
            words = self.load(device, place)?;
            if self.pages.len() >= self.dirty + MAX_CLEAN {
                self.pages.retain(|_, page| page.committed.is_some());
            }
        }
        Ok(self.pages.entry(place).or_insert(Page { words, committed: None }))
    }

    fn load(&mut self, device: &mut Device<impl Disk>, place: Place) -> Result<Vec<u64>, Error> {
        let pointer = self.pointer(device, place)?;
        let mut words = vec![0; WORDS as usize];
        if pointer != 0 {
            let bytes = device.read_block(home(place, pointer))?;
            let is_intact = (checksum(bytes) ^ pointer) & !FLAGS == 0;
            verify(is_intact, "the map of free blocks fails its checksum")?;
            words.as_mut_bytes().copy_from_slice(bytes);
        }
        if place.0 == 0 {
            words[0] |= (1 << FIXED) - 1;
        }
        Ok(words)
    }

    pub fn edit(
        &mut self,
        device: &mut Device<impl Disk>,
        place: Place,
    ) -> Result<&mut Page, Error> {
        let page = self.page(device, place)?;
        if page.committed.is_none() {
            page.committed = Some(page.words.clone());
            self.dirty += 1;
        }
        self.page(device, place)
    }

    /// How many groups, from this one on, are known to have been full at the last commit.
    pub fn full_groups(
        &mut self,
        device: &mut Device<impl Disk>,
        group: u64,
    ) -> Result<u64, Error> {
        for level in (0..=self.top).rev() {
            let span = WORDS.pow(level);
            if self.pointer(device, (level, group / span))? & FULL != 0 {
                return Ok(span - group % span);
            }
        }
        Ok(0)
    }

    /// Adds what has changed to the device's batch.
    pub fn stage(&mut self, device: &mut Device<impl Disk>) -> Result<(), Error> {
        // Pages sort by level, so each comes after all that it points to.
        while let Some((&place, _)) = self.pages.iter().find(|(_, page)| page.committed.is_some()) {
            let (level, index) = place;
            let side = !self.pointer(device, place)? & SECOND_HOME;
            let page = self.page(device, place)?;
            let bytes = page.words.as_bytes();
            device.stage(home(place, side))?.copy_from_slice(bytes);
            let full = if level == 0 { u64::MAX } else { FULL };
            let is_full = page.words.iter().all(|word| word & full == full);
            let pointer =
                checksum(bytes) & !FLAGS | WRITTEN | side | if is_full { FULL } else { 0 };
            page.committed = None;
            self.dirty -= 1;
            if level == self.top {
                self.root = pointer;
            } else {
                let parent = self.edit(device, (level + 1, index / WORDS))?;
                parent.words[(index % WORDS) as usize] = pointer;
            }
        }
        Ok(())
    }
}
