//! The mappings of one Space, in order of address. Every operation takes logarithmic time, the
//! search for a free range included.

use core::ops::Range;

use bulkhead_kernel_abi::call::{Error, MAX_MAPPINGS, Protection};

use super::{Budget, Memory};
use crate::pages::Ref;
use crate::tree::{Item, Node, Tree};
use crate::{Result, in_batches, require};

#[derive(Clone, PartialEq)]
pub struct Source {
    pub memory: Ref<Memory>,
    /// Added to an address, modulo 2^64, this gives the offset in the Memory.
    pub shift: u64,
    pub shared: bool,
    pub inherited: bool,
}

#[derive(Clone)]
pub struct Mapping {
    pub range: Range<u64>,
    /// Without one it starts as zeroes.
    pub source: Option<Source>,
    pub protection: Protection,
    /// The most that the Memory's handle allowed.
    pub allowed: Protection,
    pub tag: u64,
}

impl Mapping {
    /// Its size, and that again if writing it makes private pages.
    fn sizes(&self) -> (u64, u64) {
        let size = self.range.end - self.range.start;
        let is_shared = self.source.as_ref().is_some_and(|source| source.shared);
        (size, if self.protection.contains(Protection::WRITE) && !is_shared { size } else { 0 })
    }

    fn continues(&self, before: &Mapping) -> bool {
        let nature = |mapping: &Mapping| (mapping.protection, mapping.allowed, mapping.tag);
        before.range.end == self.range.start
            && nature(self) == nature(before)
            && self.source == before.source
    }
}

pub struct Entry {
    mapping: Mapping,
    /// From the lowest address in this subtree to the highest, and the widest hole in between.
    extent: Range<u64>,
    widest_gap: u64,
}

impl Item for Entry {
    type Key = u64;

    fn key(&self) -> u64 {
        self.mapping.range.start
    }

    fn summarise(&mut self, left: Option<&Self>, right: Option<&Self>) -> bool {
        let before = (self.extent.clone(), self.widest_gap);
        let Range { start, end } = self.mapping.range;
        self.extent = left.map_or(start, |left| left.extent.start)
            ..right.map_or(end, |right| right.extent.end);
        let below = left.map_or(0, |left| left.widest_gap.max(start - left.extent.end));
        let above = right.map_or(0, |right| right.widest_gap.max(right.extent.start - end));
        self.widest_gap = below.max(above);
        before != (self.extent.clone(), self.widest_gap)
    }
}

pub struct Mappings {
    entries: Tree<Entry>,
    count: usize,
    pub size: u64,
    pub peak_size: u64,
    pub writable_size: u64,
}

impl Mappings {
    pub const EMPTY: Mappings =
        Mappings { entries: Tree::new(), count: 0, size: 0, peak_size: 0, writable_size: 0 };

    /// The first mapping that ends above `address`.
    #[inline]
    pub fn first_from(&self, address: u64) -> Option<&Mapping> {
        self.entries
            .first_where(|entry| entry.mapping.range.end > address)
            .map(|entry| &entry.mapping)
    }

    pub fn first_in(&self, range: &Range<u64>) -> Option<&Mapping> {
        self.first_from(range.start).filter(|mapping| mapping.range.start < range.end)
    }

    #[inline]
    pub fn at(&self, address: u64) -> Result<&Mapping> {
        self.first_from(address)
            .filter(|mapping| mapping.range.start <= address)
            .ok_or(Error::Unmapped.into())
    }

    /// The start of the highest free range of `size` bytes within `bounds`.
    pub fn find_room(&self, bounds: Range<u64>, size: u64) -> Option<u64> {
        fn search(node: Option<&Node<Entry>>, bounds: Range<u64>, size: u64) -> Option<u64> {
            let highest = bounds.end.checked_sub(size).filter(|&start| start >= bounds.start)?;
            let Some(node) = node else { return Some(highest) };
            let at_edge = node.extent.start >= bounds.start + size || node.extent.end <= highest;
            if node.widest_gap < size && !at_edge {
                return None;
            }
            let Range { start, end } = node.mapping.range;
            search(node.right(), bounds.start.max(end)..bounds.end, size)
                .or_else(|| search(node.left(), bounds.start..bounds.end.min(start), size))
        }
        search(self.entries.root(), bounds, size)
    }

    pub fn prepare(&self, mapping: Mapping, budget: &Ref<Budget>) -> Result<Node<Entry>> {
        require(self.count < MAX_MAPPINGS, Error::LimitReached)?;
        Node::new(budget, Entry { mapping, extent: 0..0, widest_gap: 0 })
    }

    pub fn put(&mut self, node: Node<Entry>) {
        let (size, writable) = node.mapping.sizes();
        self.count += 1;
        self.size += size;
        self.writable_size += writable;
        self.peak_size = self.peak_size.max(self.size);
        self.entries.insert(node);
    }

    fn take(&mut self, start: u64) -> Option<Node<Entry>> {
        let node = self.entries.remove(start)?;
        let (size, writable) = node.mapping.sizes();
        self.count -= 1;
        self.size -= size;
        self.writable_size -= writable;
        Some(node)
    }

    /// Adds a mapping in a free range, and joins it to neighbours that it continues.
    pub fn insert(&mut self, mut node: Node<Entry>) {
        let Range { start, end } = node.mapping.range;
        let before = self.first_from(start - 1).filter(|before| node.mapping.continues(before));
        if let Some(before) = before.map(|before| before.range.start) {
            node.mapping.range.start = before;
            self.take(before);
        }
        let after = self.first_from(end).filter(|after| after.continues(&node.mapping));
        if let Some(after) = after.map(|after| after.range.end) {
            node.mapping.range.end = after;
            self.take(end);
        }
        self.put(node);
    }

    /// Makes both ends of the range boundaries between mappings. That changes nothing that can be
    /// seen, so it needs no undoing.
    pub fn split_around(&mut self, range: &Range<u64>, budget: &Ref<Budget>) -> Result<()> {
        for address in [range.start, range.end] {
            let Some(whole) = self.at(address).ok().filter(|whole| whole.range.start != address)
            else {
                continue;
            };
            let start = whole.range.start;
            let upper =
                self.prepare(Mapping { range: address..whole.range.end, ..whole.clone() }, budget)?;
            // The upper part lands beneath the lower, whose summary is mended on the way back up.
            self.edit(start, |lower| lower.range.end = address);
            self.put(upper);
        }
        Ok(())
    }

    /// Removes a batch of the mappings in a range that has been split around.
    pub fn remove(&mut self, range: &Range<u64>) -> Result<()> {
        in_batches(|| {
            let start = self.first_in(range).map(|mapping| mapping.range.start);
            Ok(start.and_then(|start| self.take(start)).is_some())
        })
    }

    /// Leaves the summaries as they are.
    fn edit(&mut self, start: u64, change: impl FnOnce(&mut Mapping)) {
        let Some(Entry { mapping, .. }) = self.entries.get_mut(start) else { return };
        let (size, writable) = mapping.sizes();
        change(mapping);
        self.size = self.size - size + mapping.sizes().0;
        self.writable_size = self.writable_size - writable + mapping.sizes().1;
    }

    /// `change` must leave the range alone.
    pub fn change(&mut self, start: u64, change: impl FnOnce(&mut Mapping)) {
        self.edit(start, change);
        let Ok(changed) = self.at(start) else { return };
        let can_join = self.first_from(start - 1).is_some_and(|before| changed.continues(before))
            || self.first_from(changed.range.end).is_some_and(|after| after.continues(changed));
        if can_join && let Some(node) = self.take(start) {
            self.insert(node);
        }
    }

    pub fn dismantle(&mut self) -> Result<()> {
        self.entries.dismantle()
    }
}
