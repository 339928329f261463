//! One page table, and how trees come to share it and to stop sharing it.
//!
//! An entry without `WRITABLE` may lead to a table that other trees hold too. Such a table is only
//! read, except that whoever copies it takes `WRITABLE` from each entry that the copy will share.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::frame::Record;
use super::free::Wear;
use super::page::{ADDRESS, ALWAYS, COUNTED, PRESENT, WRITABLE};
use super::{Frame, Physical, Ref};
use crate::Result;
use crate::arch::{self, Viewers};
use crate::objects::Budget;

pub const ENTRIES: u64 = 512;
/// A table's record has a bit for each run of this many entries, so sparse tables are quick to scan.
pub(super) const LINE: usize = 8;

/// How many pages an entry at `level` stands for. Level 0 is a page.
pub(super) const fn span(level: u8) -> u64 {
    1 << (9 * level)
}

/// Which entry of a table at `level` leads to the page numbered `index`.
pub(super) const fn slot_of(index: u64, level: u8) -> usize {
    ((index >> (9 * (level - 1))) % ENTRIES) as usize
}

/// A view of a table, which is good while the entry that it came from is.
#[derive(Clone, Copy)]
pub(super) struct Table(Physical);

impl Table {
    /// Returns the entry that owns a new, empty table.
    pub fn create(budget: &Ref<Budget>) -> Result<u64> {
        let frame = Frame::zeroed(budget)?;
        frame.record().note.store(0, Relaxed);
        frame.record().pages.store(0, Relaxed);
        Ok(frame.into_raw().0 | PRESENT | WRITABLE | ALWAYS | COUNTED)
    }

    /// # Safety
    /// The entry must own a table, and do so for as long as the result is used.
    pub unsafe fn at(entry: u64) -> Table {
        Table(Physical(entry & ADDRESS))
    }

    pub fn entries<'a>(self) -> &'a [AtomicU64; ENTRIES as usize] {
        // SAFETY: `at`'s caller promised that this is a table.
        unsafe { &*arch::pointer_to(self.0).cast() }
    }

    pub fn record(self) -> &'static Record {
        // SAFETY: tables come from the allocator.
        unsafe { self.0.record() }
    }

    pub fn lines(self) -> u64 {
        self.record().note.load(Relaxed)
    }

    pub fn pages(self) -> u64 {
        self.record().pages.load(Relaxed)
    }

    pub fn wear(self) -> Wear {
        if self.lines() == 0 { Wear::Zeroed } else { Wear::Used }
    }

    // Only a table's sole owner changes its record, so these need no atomic update.

    pub fn set_lines(self, lines: u64) {
        self.record().note.store(lines, Relaxed);
    }

    pub fn mark(self, slot: usize) {
        self.set_lines(self.lines() | 1 << (slot / LINE));
    }

    pub fn add_pages(self, count: i64) {
        self.record().pages.store(self.pages().wrapping_add_signed(count), Relaxed);
    }

    /// The first entry of each line that may be in use, from the line of `slot` on.
    #[inline]
    pub fn lines_from(self, slot: usize) -> impl Iterator<Item = usize> {
        let mut lines = self.lines() & u64::MAX << (slot / LINE);
        core::iter::from_fn(move || {
            let line = (lines != 0).then(|| lines.trailing_zeros() as usize)?;
            lines &= lines - 1;
            Some(line * LINE % ENTRIES as usize)
        })
    }

    /// Returns the entry that owns a copy, which shares everything beneath this table.
    pub fn copy(self, budget: &Ref<Budget>) -> Result<u64> {
        let copied = Table::create(budget)?;
        // SAFETY: `copied` owns it.
        let copy = unsafe { Table::at(copied) };
        for first in self.lines_from(0) {
            let (from, to) = (&self.entries()[first..][..LINE], &copy.entries()[first..][..LINE]);
            for (from, to) in from.iter().zip(to) {
                let mut entry = from.load(Relaxed);
                if entry & COUNTED != 0 {
                    entry &= !WRITABLE;
                    from.store(entry, Relaxed);
                    // SAFETY: a counted entry owns a reference.
                    unsafe { Physical(entry & ADDRESS).record() }.references.fetch_add(1, Relaxed);
                }
                to.store(entry, Relaxed);
            }
        }
        copy.set_lines(self.lines());
        copy.add_pages(self.pages() as i64);
        Ok(copied)
    }

    /// Gives up one reference, unless it is the last.
    pub fn leave_to_others(self) -> bool {
        let one_less = |count| (count > 1).then(|| count - 1);
        self.record().references.fetch_update(AcqRel, Acquire, one_less).is_ok()
    }

    /// Gives up an entry's reference.
    ///
    /// # Safety
    /// No CPU may reach the table through that entry. Whatever the table holds, another table must
    /// hold too; so if this frees it, nothing beneath it is freed.
    pub unsafe fn release(self) {
        // SAFETY: the caller owns the reference.
        unsafe { Frame::from_raw(self.0) }.release(|| {
            for first in self.lines_from(0) {
                for entry in self.entries()[first..][..LINE].iter().map(|entry| entry.load(Relaxed))
                {
                    if entry & COUNTED != 0 {
                        // SAFETY: a counted entry owns a reference.
                        unsafe { Physical(entry & ADDRESS).record() }
                            .references
                            .fetch_sub(1, Release);
                    }
                }
            }
            self.wear()
        });
    }

    /// Makes the table behind `slot` this tree's alone, creating or copying it if need be. `index`
    /// is a page beneath it.
    ///
    /// # Safety
    /// The slot must be above level 0, in a tree that the caller has to itself down to here.
    #[inline]
    pub unsafe fn own(
        slot: &AtomicU64,
        index: u64,
        budget: &Ref<Budget>,
        viewers: &Viewers,
    ) -> Result<Table> {
        // SAFETY: the caller's promise.
        unsafe {
            if slot.load(Relaxed) & WRITABLE == 0 {
                Table::take_over(slot, index, budget, viewers)?;
            }
            Ok(Table::at(slot.load(Relaxed)))
        }
    }

    unsafe fn take_over(
        slot: &AtomicU64,
        index: u64,
        budget: &Ref<Budget>,
        viewers: &Viewers,
    ) -> Result<()> {
        let entry = slot.load(Relaxed);
        if entry == 0 {
            slot.store(Table::create(budget)?, Release);
            return Ok(());
        }
        // SAFETY: the entry owns a table.
        let shared = unsafe { Table::at(entry) };
        if shared.record().references.load(Acquire) == 1 {
            slot.store(entry | WRITABLE, Release);
            return Ok(());
        }
        slot.store(shared.copy(budget)?, Release);
        // Flushing any one page makes a CPU forget every table on the way to all the others.
        viewers.flush(index..index + 1);
        // SAFETY: flushed, and the copy holds all that it does.
        unsafe { shared.release() };
        Ok(())
    }
}
