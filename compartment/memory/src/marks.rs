//! What a mapping's tag holds. The kernel joins neighbours only if their tags are equal.

use core::ops::Range;

use bulkhead_abi::call::MappingInfo;
use bulkhead_base::{Errno, Result};

use crate::AddressSpace;
use crate::space::Layout;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct Marks: u64 {
        /// It shows an [`Object`](crate::Object).
        const OBJECT = 1 << 0;
        const HEAP = 1 << 1;
        const STACK = 1 << 2;
        const VDSO = 1 << 3;
        const CLOCK = 1 << 4;
        const GROWS_DOWN = 1 << 5;
        const LOCKED = 1 << 6;
        /// With `LOCKED`: it gets its pages only as they are used.
        const ON_FAULT = 1 << 7;
        const DONT_FORK = 1 << 8;
        const WIPE_ON_FORK = 1 << 9;
        // Hints, which change nothing but what `smaps` says.
        const DONT_DUMP = 1 << 10;
        const SEQUENTIAL = 1 << 11;
        const RANDOM = 1 << 12;
        const HUGE = 1 << 13;
        const NOT_HUGE = 1 << 14;
        const MERGEABLE = 1 << 15;
        /// Holds the number of a name that the program has given it.
        const LABEL = 0xffff << 16;
        /// Holds a [`Policy`](crate::Policy).
        const POLICY = 0xffff_ffff << 32;
    }
}

impl Marks {
    pub(crate) const LOCKS: Self = Self::LOCKED.union(Self::ON_FAULT);
    /// The personality's own pages, which can be neither locked nor made to grow.
    pub(crate) const SPECIAL: Self = Self::VDSO.union(Self::CLOCK);

    pub(crate) fn of(mapping: &MappingInfo) -> Self {
        Self::from_bits_retain(mapping.tag)
    }
}

impl AddressSpace {
    pub(crate) fn mapping_at(&self, address: u64) -> Option<MappingInfo> {
        self.space.mapping_from(address).filter(|mapping| mapping.start <= address)
    }

    /// The parts of mappings that lie in a range.
    pub(crate) fn parts(&self, mut range: Range<u64>) -> impl Iterator<Item = MappingInfo> {
        core::iter::from_fn(move || {
            let whole = (!range.is_empty()).then(|| self.space.mapping_from(range.start))??;
            let (start, end) = (whole.start.max(range.start), whole.end.min(range.end));
            let offset = whole.offset + (start - whole.start);
            range.start = end;
            (start < end).then_some(MappingInfo { start, end, offset, ..whole })
        })
    }

    /// Acts on each part, and only then fails with `ENOMEM` if there were holes between them.
    pub(crate) fn for_each_part(
        &self,
        range: Range<u64>,
        act: &mut dyn FnMut(&MappingInfo) -> Result<()>,
    ) -> Result<()> {
        let mut unmapped = range.end - range.start;
        for part in self.parts(range) {
            act(&part)?;
            unmapped -= part.end - part.start;
        }
        if unmapped == 0 { Ok(()) } else { Err(Errno::ENOMEM) }
    }

    pub(crate) fn mark(
        &self,
        layout: &mut Layout,
        part: &MappingInfo,
        remove: Marks,
        add: Marks,
    ) -> Result<()> {
        let marks = (Marks::of(part) - remove) | add;
        layout.marks_used |= add;
        if marks != Marks::of(part) {
            self.space.tag(part.start..part.end, marks.bits())?;
        }
        Ok(())
    }
}
