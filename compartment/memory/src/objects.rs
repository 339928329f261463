//! The files and shared memory that an address space shows. It holds each for just as long as some
//! part of it is mapped.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_base::{Pages, Result};
use bulkhead_vfs::OpenFile;

use crate::SharedMemory;

#[derive(Clone)]
pub enum Object {
    /// Holding its pages tells the file that it is mapped.
    File(Arc<OpenFile>, Option<Arc<Pages>>),
    Shared {
        memory: Arc<SharedMemory>,
        is_writable: bool,
    },
}

impl Object {
    pub(crate) fn is(&self, other: &Object) -> bool {
        match (self, other) {
            (Self::File(file, own), Self::File(other, theirs)) => {
                Arc::ptr_eq(file, other) && own.is_some() == theirs.is_some()
            }
            (
                Self::Shared { memory, is_writable },
                Self::Shared { memory: other, is_writable: too },
            ) => Arc::ptr_eq(memory, other) && is_writable == too,
            _ => false,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Span {
    pub range: Range<u64>,
    pub object: Object,
}

/// From the highest address down, which is the order in which mappings are made. Shared with forks
/// until one of them changes it. Only memory bounds it, since the kernel joins mappings that stay
/// apart here.
#[derive(Clone, Default)]
pub(crate) struct Objects(Arc<Vec<Span>>);

impl Objects {
    pub fn iter(&self) -> impl Iterator<Item = &Span> {
        self.0.iter()
    }

    fn overlapping(&self, range: &Range<u64>) -> Range<usize> {
        let first = self.0.partition_point(|span| span.range.start >= range.end);
        first
            ..first + self.0[first..].iter().take_while(|span| span.range.end > range.start).count()
    }

    pub fn at(&self, address: u64) -> Option<&Object> {
        self.0[self.overlapping(&(address..address + 1))].first().map(|span| &span.object)
    }

    pub fn show_writable_file(&self, range: &Range<u64>) -> bool {
        let is_one = |span: &Span| matches!(&span.object, Object::File(it, _) if it.is_writable());
        self.0[self.overlapping(range)].iter().any(is_one)
    }

    /// Makes sure that the next `set` cannot fail.
    pub fn reserve(&mut self) -> Result<()> {
        const SPARE: usize = 2;
        if let Some(spans) = Arc::get_mut(&mut self.0) {
            return Ok(spans.try_reserve(SPARE)?);
        }
        let mut spans = Vec::new();
        spans.try_reserve(self.0.len() + SPARE)?;
        spans.extend_from_slice(&self.0);
        self.0 = Arc::new(spans);
        Ok(())
    }

    /// As `reserve`, for a range that is to show no object.
    #[inline]
    pub fn reserve_to_clear(&mut self, range: &Range<u64>) -> Result<()> {
        if self.overlapping(range).is_empty() { Ok(()) } else { self.reserve() }
    }

    /// Follows `reserve`.
    pub fn set(&mut self, range: Range<u64>, object: Option<Object>) {
        let Range { start: mut index, end: mut last } = self.overlapping(&range);
        if range.is_empty() || (index == last && object.is_none()) {
            return;
        }
        let spans = Arc::make_mut(&mut self.0);
        if index < last && spans[index].range.end > range.end {
            let above = &mut spans[index];
            if above.range.start <= range.start {
                if object.as_ref().is_some_and(|object| object.is(&above.object)) {
                    return;
                }
                let below = above.clone();
                spans.insert(index + 1, below);
                last += 1;
            }
            spans[index].range.start = range.end;
            index += 1;
        }
        if index < last && spans[last - 1].range.start < range.start {
            last -= 1;
            spans[last].range.end = range.start;
        }
        spans.drain(index..last);
        if let Some(object) = object {
            spans.insert(index, Span { range, object });
        }
    }

    /// Follows a `set` that has made a mapping longer, from `seam` on.
    pub fn join_at(&mut self, seam: u64) {
        let meeting = self.overlapping(&(seam - 1..seam + 1));
        if meeting.len() == 2 {
            let spans = Arc::make_mut(&mut self.0);
            let added = spans.remove(meeting.start);
            spans[meeting.start].range.end = added.range.end;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn number(object: &Object) -> u64 {
        if let Object::Shared { memory, .. } = object { memory.number } else { u64::MAX }
    }

    proptest! {
        #[test]
        fn each_address_shows_what_was_last_set_there(
            changes in prop::collection::vec((0..24u64, 0..8u64, any::<bool>()), 0..24),
        ) {
            let (mut objects, mut model) = (Objects::default(), [None; 32]);
            for (start, size, is_mapped) in changes {
                let memory = SharedMemory::new(0, None).unwrap();
                let object = is_mapped.then_some(Object::Shared { memory, is_writable: true });
                model[start as usize..][..size as usize].fill(object.as_ref().map(number));
                objects.set(start..start + size, object);
                for (address, expected) in (0..).zip(model) {
                    prop_assert_eq!(objects.at(address).map(number), expected);
                }
                prop_assert!(objects.iter().all(|span| !span.range.is_empty()));
            }
        }
    }
}
