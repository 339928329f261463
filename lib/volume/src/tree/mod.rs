//! A copy-on-write B+tree, of which a bounded part is in memory.

mod change;
mod page;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};

use bulkhead_disk::Disk;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::page::Page;
use crate::Error;
use crate::device::{Device, checksum};
use crate::error::verify;

pub type Key = u128;

pub const MAX_VALUE: usize = 1024;
const MAX_LEVEL: u16 = 12;
/// The tests' trees are small, and must lose pages all the same.
const MAX_CLEAN: usize = if cfg!(test) { 8 } else { 640 };
const ALL_KEYS: Range<Key> = 0..Key::MAX;

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Pointer {
    block: u64,
    checksum: u64,
}

/// Counts the pages in memory.
#[derive(Default)]
struct Ledger {
    clean: usize,
    dirty: usize,
    /// The old homes of pages that have changed.
    retired: Vec<u64>,
}

pub struct Tree {
    root: Box<Page>,
    ledger: Ledger,
    found: Vec<u8>,
}

fn load(
    device: &mut Device<impl Disk>,
    pointer: Pointer,
    bounds: &Range<Key>,
) -> Result<Box<Page>, Error> {
    let bytes = device.read_block(pointer.block)?;
    verify(checksum(bytes) == pointer.checksum, "a block of metadata fails its checksum")?;
    let page = Page::decode(bytes, bounds);
    let mut page = page.ok_or(Error::Damaged("a block of metadata makes no sense"))?;
    page.home = Some(pointer.block);
    Ok(Box::new(page))
}

impl Page {
    /// `bounds` are the child's.
    fn child(
        &mut self,
        device: &mut Device<impl Disk>,
        ledger: &mut Ledger,
        index: usize,
        bounds: &Range<Key>,
    ) -> Result<&mut Page, Error> {
        let child = match self.children[index].take() {
            Some(child) => child,
            None => {
                let mut pointer = Pointer::default();
                pointer.as_mut_bytes().copy_from_slice(self.value(index));
                let child = load(device, pointer, bounds)?;
                verify(child.level + 1 == self.level, "a block of metadata is out of place")?;
                ledger.clean += 1;
                child
            }
        };
        let child = self.children[index].insert(child);
        child.is_recent = true;
        Ok(child)
    }

    /// Drops the clean pages that have not been used since the last sweep.
    fn sweep(&mut self, ledger: &mut Ledger) {
        for slot in &mut self.children {
            let Some(child) = slot else { continue };
            child.sweep(ledger);
            let is_idle = !core::mem::take(&mut child.is_recent) && child.home.is_some();
            if is_idle && child.children.iter().all(Option::is_none) {
                *slot = None;
                ledger.clean -= 1;
            }
        }
    }
}

impl Tree {
    pub fn empty() -> Self {
        let ledger = Ledger { dirty: 1, ..Ledger::default() };
        Tree { root: Box::default(), ledger, found: Vec::new() }
    }

    pub fn open(device: &mut Device<impl Disk>, root: Pointer) -> Result<Self, Error> {
        let ledger = Ledger { clean: 1, ..Ledger::default() };
        Ok(Tree { root: load(device, root, &ALL_KEYS)?, ledger, found: Vec::new() })
    }

    pub fn height(&self) -> u64 {
        u64::from(self.root.level) + 1
    }

    /// Zero if the tree has changed since the last commit.
    pub fn root_block(&self) -> u64 {
        self.root.home.unwrap_or(0)
    }

    /// The blocks that a commit would take.
    pub fn dirty_pages(&self) -> usize {
        self.ledger.dirty
    }

    /// The first item among these keys.
    pub fn first(
        &mut self,
        device: &mut Device<impl Disk>,
        keys: RangeInclusive<Key>,
    ) -> Result<Option<(Key, &[u8])>, Error> {
        if self.ledger.clean > MAX_CLEAN {
            while self.ledger.clean > MAX_CLEAN * 7 / 8 {
                self.root.sweep(&mut self.ledger);
            }
        }
        let (mut from, to) = keys.into_inner();
        while from <= to {
            let (mut page, mut bounds) = (&mut *self.root, ALL_KEYS);
            while page.level > 0 {
                let index = page.route(from);
                bounds = page.bounds_of(index, &bounds);
                page = page.child(device, &mut self.ledger, index, &bounds)?;
            }
            let index = page.keys.partition_point(|&key| key < from);
            match page.keys.get(index) {
                Some(&key) if key <= to => {
                    self.found.clear();
                    self.found.extend_from_slice(page.value(index));
                    return Ok(Some((key, &self.found)));
                }
                None if bounds.end != ALL_KEYS.end => from = bounds.end,
                _ => break,
            }
        }
        Ok(None)
    }

    /// The blocks of a tree that is clean.
    #[cfg(test)]
    pub fn homes(&mut self, device: &mut Device<impl Disk>) -> Vec<u64> {
        let (mut homes, mut rest) = (Vec::new(), alloc::vec![(&mut *self.root, ALL_KEYS)]);
        while let Some((page, bounds)) = rest.pop() {
            homes.push(page.home.unwrap());
            let all: Vec<_> =
                (0..page.children.len()).map(|at| page.bounds_of(at, &bounds)).collect();
            for (index, bounds) in all.iter().enumerate() {
                page.child(device, &mut self.ledger, index, bounds).unwrap();
            }
            rest.extend(page.children.iter_mut().flatten().map(|child| &mut **child).zip(all));
        }
        assert_eq!((self.ledger.clean, self.ledger.dirty), (homes.len(), 0));
        homes
    }
}
