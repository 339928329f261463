//! Removing a range of pages from a [`PageTree`](super::PageTree).
//!
//! What a sweep takes out it keeps until it ends. Then it flushes once, and only then frees.

use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::page::{COUNTED, WRITABLE};
use super::page_tree::MAX_HEIGHT;
use super::table::{LINE, Table, slot_of, span};
use super::{Page, Ref};
use crate::arch::Viewers;
use crate::objects::Budget;
use crate::{Result, Stop};

/// How many entries and tables one sweep deals with, give or take a last line and its tables.
const EFFORT: usize = 512;
/// Marks a kept entry as a table's, in a bit that the CPU ignores.
const TABLE: u64 = 1 << 11;

/// It lies outside the `Sweep`, where the compiler would fill it with zeroes.
pub(super) type Kept = [MaybeUninit<u64>; EFFORT + LINE + 2 * MAX_HEIGHT];

pub(super) struct Sweep<'a> {
    range: Range<u64>,
    budget: &'a Ref<Budget>,
    viewers: &'a Viewers,
    effort: usize,
    removed: u64,
    /// The pages that CPUs must forget.
    stale: Range<u64>,
    kept: &'a mut Kept,
    kept_count: usize,
}

impl<'a> Sweep<'a> {
    #[inline(always)]
    pub fn new(
        range: Range<u64>,
        budget: &'a Ref<Budget>,
        viewers: &'a Viewers,
        kept: &'a mut Kept,
    ) -> Self {
        let stale = range.end..range.start;
        Sweep { range, budget, viewers, effort: 0, removed: 0, stale, kept, kept_count: 0 }
    }

    fn keep(&mut self, entry: u64) {
        self.kept[self.kept_count].write(entry);
        self.kept_count += 1;
        self.effort += 1;
    }

    fn forget(&mut self, pages: Range<u64>) {
        self.stale = self.stale.start.min(pages.start)..self.stale.end.max(pages.end);
    }

    /// Empties the entries, at level 0, of the pages from `base` on.
    #[inline]
    fn pages(&mut self, slots: &[AtomicU64], base: u64) {
        let mut removed = 0;
        for slot in slots {
            let entry = slot.load(Relaxed);
            slot.store(0, Relaxed);
            removed += u64::from(entry != 0);
            if entry & COUNTED != 0 {
                self.keep(entry);
            }
        }
        if removed > 0 {
            self.removed += removed;
            self.forget(base..base + slots.len() as u64);
        }
    }

    /// # Safety
    /// The slot must be at `level`, for the pages from `base` on, in a table that is the tree's own.
    pub unsafe fn entry(&mut self, slot: &AtomicU64, level: u8, base: u64) -> Result<()> {
        let entry = slot.load(Relaxed);
        if level == 0 || entry == 0 {
            self.pages(core::slice::from_ref(slot), base);
            return Ok(());
        }
        if self.effort >= EFFORT {
            return Err(Stop::Again);
        }
        self.effort += 1;
        let end = base + span(level);
        if entry & WRITABLE == 0 && self.range.start <= base && end <= self.range.end {
            // SAFETY: the entry owns it until `leave_to_others` succeeds.
            let shared = unsafe { Table::at(entry) };
            let pages = shared.pages();
            slot.store(0, Relaxed);
            self.viewers.flush(base..end);
            if shared.leave_to_others() {
                self.removed += pages;
                return Ok(());
            }
            slot.store(entry, Relaxed);
        }
        // SAFETY: the caller's promise, and then `own`'s.
        let table = unsafe {
            let table = Table::own(slot, base, self.budget, self.viewers)?;
            self.table(table, level, base)?;
            table
        };
        if table.lines() == 0 {
            self.keep(slot.load(Relaxed) | TABLE);
            slot.store(0, Relaxed);
            let inside = base.max(self.range.start);
            self.forget(inside..inside + 1);
        }
        Ok(())
    }

    /// # Safety
    /// The table must be at `level`, for the pages from `base` on, and the tree's own.
    pub unsafe fn table(&mut self, table: Table, level: u8, base: u64) -> Result<()> {
        let first = slot_of(self.range.start.max(base), level);
        let end = slot_of(self.range.end.min(base + span(level)) - 1, level) + 1;
        let (removed, mut result) = (self.removed, Ok(()));
        for line in table.lines_from(first).take_while(|&line| line < end) {
            let slots = line.max(first)..(line + LINE).min(end);
            let whole_line = &table.entries()[line..][..LINE];
            let mut emptied = false;
            if self.effort >= EFFORT {
                result = Err(Stop::Again);
            } else if level == 1 && slots.len() == LINE {
                self.pages(whole_line, base + line as u64);
                emptied = true;
            } else {
                result = slots
                    .filter(|&slot| table.entries()[slot].load(Relaxed) != 0)
                    .try_for_each(|slot| {
                        let base = base + slot as u64 * span(level - 1);
                        // SAFETY: the caller's promise.
                        unsafe { self.entry(&table.entries()[slot], level - 1, base) }
                    });
            }
            // Above the last level, an entry that is not counted is only borrowed.
            let owned = if level == 1 { u64::MAX } else { COUNTED };
            if emptied
                || whole_line.iter().fold(0, |all, slot| all | slot.load(Relaxed)) & owned == 0
            {
                table.set_lines(table.lines() & !(1 << (line / LINE)));
            }
            if result.is_err() {
                break;
            }
        }
        table.add_pages(-((self.removed - removed) as i64));
        result
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        if !self.stale.is_empty() {
            self.viewers.flush(self.stale.clone());
        }
        // SAFETY: that many entries were kept. Each owns a page or an empty table, now out of reach.
        unsafe {
            for &entry in self.kept[..self.kept_count].assume_init_ref() {
                if entry & TABLE != 0 {
                    Table::at(entry).release()
                } else {
                    drop(Page::from_raw(entry))
                }
            }
        }
    }
}
