//! The names in a directory: those of the image's directory, if there is one, under those that have
//! been looked up, added, replaced or removed since.
//!
//! The slots are therefore also the record of changes. An untouched subtree has none, a removed
//! image name has a whiteout, and a node from the image has the image's number.
// GAP: a slot that only caches the image is never evicted.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::num::NonZeroU64;

use bulkhead_base::{Errno, Result};
use bulkhead_image::Directory;
use hashbrown::HashTable;

use crate::DirectoryEntry;
use crate::bytes::{Bytes, Key};
use crate::tree::{Dentry, LockedDirectory};

/// Fills a directory when it is first used.
pub(crate) type Populate = Box<dyn FnOnce(&mut LockedDirectory) -> Result<()> + Send>;

/// Added names take positions downwards from here, so that a program that adds names while it lists
/// them comes to an end. The image's names have their index as position, and no position ever changes.
const TOP_POSITION: u64 = 1 << 52;

pub(crate) struct Table {
    slots: HashTable<Slot>,
    lower: Option<Directory<'static>>,
    /// The names that the image does not have, by position.
    added: BTreeMap<u64, Bytes>,
    next_position: u64,
    whiteouts: u32,
    /// Every image name before this index has a whiteout.
    first_visible: u32,
    pub populate: Option<Populate>,
}

struct Slot {
    name: Bytes,
    /// `None` is a whiteout.
    dentry: Option<Arc<Dentry>>,
    /// `None` if the image has this name.
    position: Option<NonZeroU64>,
}

fn rehash(slot: &Slot) -> u64 {
    Key::new(&slot.name).hash
}

impl Table {
    pub fn over(lower: Option<Directory<'static>>) -> Self {
        Self {
            slots: HashTable::new(),
            lower,
            added: BTreeMap::new(),
            next_position: TOP_POSITION,
            whiteouts: 0,
            first_visible: 0,
            populate: None,
        }
    }

    /// `None` if the name has no slot, so that the image decides. `Some(None)` for a whiteout.
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Option<&Arc<Dentry>>> {
        let key = Key::new(name);
        self.slots.find(key.hash, |slot| key.is(&slot.name)).map(|slot| slot.dentry.as_ref())
    }

    #[inline]
    pub fn get_lower(&self, name: &[u8]) -> Option<bulkhead_image::Entry<'static>> {
        self.lower?.lookup(name)
    }

    /// Makes room for one `cache` or `set`, which then cannot fail.
    pub fn reserve(&mut self) -> Result<()> {
        self.reserve_for(1)
    }

    #[inline]
    pub fn reserve_for(&mut self, count: usize) -> Result<()> {
        self.slots.try_reserve(count, rehash).map_err(|_| Errno::ENOMEM)
    }

    /// For an image name that has no slot.
    pub fn cache(&mut self, name: &'static [u8], dentry: Arc<Dentry>) {
        let slot = Slot { name: Bytes::Static(name), dentry: Some(dentry), position: None };
        self.slots.insert_unique(Key::new(name).hash, slot, rehash);
    }

    /// The name must have been looked up, so that it has a slot if the image has it.
    pub fn set(&mut self, name: Bytes, dentry: Arc<Dentry>) {
        let key = Key::new(&name);
        if let Some(slot) = self.slots.find_mut(key.hash, |slot| key.is(&slot.name)) {
            if slot.dentry.replace(dentry).is_none() {
                self.whiteouts -= 1;
                self.first_visible = 0;
            }
            return;
        }
        self.next_position -= 1;
        self.added.insert(self.next_position, name.clone());
        let (hash, position) = (key.hash, NonZeroU64::new(self.next_position));
        self.slots.insert_unique(hash, Slot { name, dentry: Some(dentry), position }, rehash);
    }

    /// The name must have been looked up.
    pub fn remove(&mut self, name: &[u8]) {
        const SMALL_CAPACITY: usize = 64;
        let key = Key::new(name);
        let Ok(mut entry) = self.slots.find_entry(key.hash, |slot| key.is(&slot.name)) else {
            return;
        };
        if let Some(position) = entry.get().position {
            entry.remove();
            self.added.remove(&position.get());
        } else if entry.get_mut().dentry.take().is_some() {
            self.whiteouts += 1;
        }
        if self.slots.is_empty() && self.slots.capacity() > SMALL_CAPACITY {
            self.slots = HashTable::new();
        }
    }

    /// Forgets every name, the image's too, and returns the dentries that it held.
    pub fn clear(&mut self) -> impl Iterator<Item = Arc<Dentry>> + use<> {
        core::mem::replace(self, Self::over(None)).slots.into_iter().filter_map(|slot| slot.dentry)
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.whiteouts >= self.lower.map_or(0, |lower| lower.entry_count())
    }

    /// The first name at or after a position, with its own position. Those with whiteouts count, and
    /// with `slots_only` those that nothing has looked up do not.
    pub fn next_name(&self, from: u64, slots_only: bool) -> Option<(u64, Bytes)> {
        let skips_image = slots_only && self.slots.len() == self.added.len();
        let mut index = u32::try_from(from).unwrap_or(u32::MAX);
        while !skips_image && let Some(lower) = self.lower.and_then(|lower| lower.entry(index)) {
            if !slots_only || self.get(lower.name).is_some() {
                return Some((index.into(), Bytes::Static(lower.name)));
            }
            index += 1;
        }
        self.added.range(from..).next().map(|(&position, name)| (position, name.clone()))
    }

    /// Offers `emit` each entry at or after a position, with its own position, until it declines.
    pub fn list(&mut self, from: u64, mut emit: impl FnMut(u64, DirectoryEntry) -> bool) {
        let mut index = u32::try_from(from).unwrap_or(u32::MAX).max(self.first_visible);
        while let Some(lower) = self.lower.and_then(|lower| lower.entry(index)) {
            let (name, number) = (lower.name, lower.inode.0.into());
            let entry = match self.get(name) {
                None => Some(DirectoryEntry { name, number, file_type: Some(lower.file_type) }),
                Some(dentry) => dentry.map(|dentry| dentry.listed_as(name)),
            };
            match entry {
                Some(entry) if !emit(index.into(), entry) => return,
                None if index == self.first_visible => self.first_visible += 1,
                _ => {}
            }
            index += 1;
        }
        for (&position, name) in self.added.range(from..) {
            if let Some(Some(dentry)) = self.get(name)
                && !emit(position, dentry.listed_as(name))
            {
                return;
            }
        }
    }
}
