//! One block of the tree, as it is in memory.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_disk::{BLOCK_SIZE, Block};
use zerocopy::IntoBytes;

use super::{Key, MAX_LEVEL, MAX_VALUE, Pointer};

const HEADER_SIZE: usize = 4;
const SLOT_SIZE: usize = size_of::<Key>() + size_of::<u16>();

/// Above level 0, each value is a [`Pointer`] to the child that has the keys from its own up to the
/// next, and the first key is zero.
#[derive(Default)]
pub struct Page {
    pub level: u16,
    pub keys: Vec<Key>,
    /// Where each value ends.
    ends: Vec<u16>,
    values: Vec<u8>,
    /// Above level 0: for each key, the child if that is in memory.
    pub children: Vec<Option<Box<Page>>>,
    /// None if it has changed since the last commit, in which case its parent has too.
    pub home: Option<u64>,
    pub is_recent: bool,
}

impl Page {
    pub fn above(child: Box<Page>) -> Self {
        let mut page = Page { level: child.level + 1, ..Page::default() };
        page.insert_child(0, 0, child);
        page
    }

    /// Since keys must be within `bounds`, no page can be in two places, and no walk can loop.
    pub fn decode(bytes: &Block, bounds: &Range<Key>) -> Option<Self> {
        let level = u16::from_le_bytes([bytes[0], bytes[1]]);
        let count = usize::from(u16::from_le_bytes([bytes[2], bytes[3]]));
        let (slots, rest) = bytes[HEADER_SIZE..].split_at_checked(count * SLOT_SIZE)?;
        let (mut keys, mut ends) = (vec![0; count], vec![0u16; count]);
        let (key_bytes, end_bytes) = slots.split_at(count * size_of::<Key>());
        keys.as_mut_bytes().copy_from_slice(key_bytes);
        ends.as_mut_bytes().copy_from_slice(end_bytes);
        let values = rest.get(..usize::from(*ends.last()?))?.to_vec();

        let sizes =
            if level == 0 { 0..=MAX_VALUE } else { size_of::<Pointer>()..=size_of::<Pointer>() };
        ends.iter().try_fold(0, |start, &end| {
            sizes.contains(&usize::from(end.checked_sub(start)?)).then_some(end)
        })?;
        let bounded = &keys[usize::from(level > 0)..];
        let is_sound = level <= MAX_LEVEL
            && (level == 0 || keys[0] == 0)
            && keys.is_sorted_by(|left, right| left < right)
            && [bounded.first(), bounded.last()]
                .into_iter()
                .flatten()
                .all(|key| bounds.contains(key));
        let mut children = Vec::new();
        children.resize_with(if level == 0 { 0 } else { count }, || None);
        is_sound.then_some(Page {
            level,
            keys,
            ends,
            values,
            children,
            home: None,
            is_recent: true,
        })
    }

    pub fn encode(&self, bytes: &mut Block) {
        let header = [self.level, self.keys.len() as u16];
        let mut at = 0;
        for part in [header.as_bytes(), self.keys.as_bytes(), self.ends.as_bytes(), &self.values] {
            bytes[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        bytes[at..].fill(0);
    }

    pub fn size(&self) -> usize {
        self.size_before(self.keys.len())
    }

    fn size_before(&self, index: usize) -> usize {
        HEADER_SIZE + index * SLOT_SIZE + self.start(index)
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before].into())
    }

    fn span(&self, index: usize) -> Range<usize> {
        self.start(index)..self.ends[index].into()
    }

    pub fn value(&self, index: usize) -> &[u8] {
        &self.values[self.span(index)]
    }

    /// The child that `key` belongs in.
    pub fn route(&self, key: Key) -> usize {
        self.keys.partition_point(|&other| other <= key) - 1
    }

    pub fn bounds_of(&self, index: usize, own: &Range<Key>) -> Range<Key> {
        self.keys[index].max(own.start)..self.keys.get(index + 1).copied().unwrap_or(own.end)
    }

    pub fn replace(&mut self, index: usize, value: &[u8]) {
        let (old, old_total) = (self.span(index), self.values.len());
        let end = old.start + value.len();
        if end != old.end {
            let total = old_total - old.len() + value.len();
            self.values.resize(total.max(old_total), 0);
            self.values.copy_within(old.end..old_total, end);
            self.values.truncate(total);
            let change = (end as u16).wrapping_sub(old.end as u16);
            self.ends[index..].iter_mut().for_each(|end| *end = end.wrapping_add(change));
        }
        self.values[old.start..end].copy_from_slice(value);
    }

    pub fn insert(&mut self, index: usize, key: Key, value: &[u8]) {
        self.keys.insert(index, key);
        self.ends.insert(index, self.start(index) as u16);
        self.replace(index, value);
    }

    pub fn insert_child(&mut self, index: usize, key: Key, child: Box<Page>) {
        self.insert(index, key, Pointer::default().as_bytes());
        self.children.insert(index, Some(child));
    }

    /// Gives back the child, if there is one in memory.
    pub fn remove(&mut self, index: usize) -> Option<Box<Page>> {
        self.replace(index, &[]);
        self.keys.remove(index);
        self.ends.remove(index);
        if self.level == 0 {
            return None;
        }
        if let Some(first) = self.keys.first_mut() {
            *first = 0;
        }
        self.children.remove(index)
    }

    pub fn is_overfull(&self) -> bool {
        self.size() > BLOCK_SIZE
    }

    /// Gives up the upper part, and its least key. A page that grows at its end is left full.
    pub fn split(&mut self, grown: usize) -> (Key, Box<Page>) {
        let last = self.keys.len() - 1;
        let middle = (1..last).find(|&index| self.size_before(index) >= self.size() / 2);
        let at = middle.filter(|_| grown != last).unwrap_or(last);
        let start = self.start(at);
        let mut upper = Box::new(Page {
            level: self.level,
            keys: self.keys.split_off(at),
            ends: self.ends.drain(at..).map(|end| end - start as u16).collect(),
            values: self.values.split_off(start),
            children: self.children.split_off(at.min(self.children.len())),
            home: None,
            is_recent: true,
        });
        self.keys.shrink_to_fit();
        self.values.shrink_to_fit();
        let least = upper.keys[0];
        if self.level > 0 {
            upper.keys[0] = 0;
        }
        (least, upper)
    }

    /// Takes all of the next page, whose keys start at `least`.
    pub fn absorb(&mut self, least: Key, mut upper: Page) {
        if self.level > 0 {
            upper.keys[0] = least;
        }
        let start = self.values.len() as u16;
        self.keys.append(&mut upper.keys);
        self.ends.extend(upper.ends.iter().map(|end| end + start));
        self.values.append(&mut upper.values);
        self.children.append(&mut upper.children);
    }
}
