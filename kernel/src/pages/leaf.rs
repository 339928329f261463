//! Changing single pages of a [`PageTree`](super::PageTree).

use core::mem::ManuallyDrop;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use bulkhead_kernel_abi::call::Protection;
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::Page;
use super::page::{self, COUNTED, WRITABLE};
use super::page_tree::MAX_HEIGHT;
use super::table::{ENTRIES, LINE, Table, slot_of};
use crate::arch::Viewers;

/// A last-level table that may be changed. Indices must lie within it.
pub struct Leaf<'a> {
    pub(super) slots: &'a [AtomicU64],
    /// From this table up to the root.
    pub(super) path: [Option<Table>; MAX_HEIGHT],
    pub(super) added: i64,
    pub(super) viewers: &'a Viewers,
}

impl Leaf<'_> {
    /// The pages that share a table with `index`.
    pub fn around(index: u64) -> Range<u64> {
        index & !(ENTRIES - 1)..(index | (ENTRIES - 1)) + 1
    }

    fn slot(&self, index: u64) -> &AtomicU64 {
        &self.slots[(index % ENTRIES) as usize]
    }

    /// Looks at a page without counting a reference to it.
    #[inline]
    pub fn look<T>(&self, index: u64, look: impl FnOnce(&Page) -> T) -> Option<T> {
        let entry = self.slot(index).load(Relaxed);
        // SAFETY: the entry owns a page, and cannot change while the leaf is borrowed.
        (entry != 0).then(|| look(&ManuallyDrop::new(unsafe { Page::from_raw(entry) })))
    }

    /// A page that this replaces is dropped, once no CPU can reach it.
    #[inline]
    pub fn set(&mut self, index: u64, page: Page) {
        let old = self.slot(index).load(Relaxed);
        // No CPU may write the new page while another can still read the old one.
        self.slot(index).store(0, Relaxed);
        if old == 0 {
            self.added += 1;
            self.path[0].inspect(|table| table.mark(slot_of(index, 1)));
        } else {
            self.viewers.flush(index..index + 1);
            // SAFETY: the entry owned it.
            drop(unsafe { Page::from_raw(old) });
        }
        self.slot(index).store(page.into_raw(), Release);
    }

    /// Fills the empty places in the range with consecutive pages, starting from `first`.
    pub fn fill(&mut self, range: Range<u64>, first: Page) {
        let mut entry = first.into_raw();
        assert!(entry & COUNTED == 0 && !range.is_empty());
        let slots = slot_of(range.start, 1)..slot_of(range.end - 1, 1) + 1;
        let lines = u64::MAX << (slots.start / LINE) & u64::MAX >> (63 - (slots.end - 1) / LINE);
        self.path[0].inspect(|table| table.set_lines(table.lines() | lines));
        for slot in &self.slots[slots] {
            if slot.load(Relaxed) == 0 {
                slot.store(entry, Relaxed);
                self.added += 1;
            }
            entry += PAGE_SIZE;
        }
    }

    /// Lets a page be written. A CPU that remembers otherwise only takes a needless fault.
    pub fn allow_writing(&mut self, index: u64) {
        self.slot(index).store(self.slot(index).load(Relaxed) | WRITABLE, Release);
    }

    /// Applies [`Page::limited_to`] to each page in the range.
    pub fn limit(&mut self, range: Range<u64>, protection: Protection) {
        for slot in range.clone().map(|index| self.slot(index)) {
            if slot.load(Relaxed) != 0 {
                slot.store(page::limit(slot.load(Relaxed), protection), Relaxed);
            }
        }
        self.viewers.flush(range);
    }

    /// Takes a page out. No CPU can reach it afterwards.
    pub fn take(&mut self, index: u64) -> Option<Page> {
        let entry = self.slot(index).swap(0, Relaxed);
        (entry != 0).then(|| {
            self.added -= 1;
            self.viewers.flush(index..index + 1);
            // SAFETY: the entry owned it.
            unsafe { Page::from_raw(entry) }
        })
    }
}

impl Drop for Leaf<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.added != 0 {
            self.path.iter().flatten().for_each(|table| table.add_pages(self.added));
        }
    }
}
