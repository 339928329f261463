//! A sparse array of pages that is copied in constant time. It is in the CPU's own format, so it
//! serves as a Space's page tables as well as for a Memory's contents.

use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_kernel_abi::layout::{COMMON, PAGE_SIZE};

use super::page::{ADDRESS, COUNTED, WRITABLE};
use super::sweep::Sweep;
use super::table::{LINE, Table, slot_of, span};
use super::{Frame, Leaf, Page, Physical, Ref};
use crate::arch::{self, Viewers};
use crate::objects::Budget;
use crate::{Result, Stop};

pub(super) const MAX_HEIGHT: usize = 4;
const COMMON_START: u64 = COMMON.start / PAGE_SIZE;
const COMMON_SLOT: usize = slot_of(COMMON_START, 4);

/// Pages are known by their number. A tree must be emptied before it is dropped, or it leaks.
pub struct PageTree {
    root: AtomicU64,
    /// The root entry's level. At 0 the tree is a single page.
    height: u8,
    /// The pages that a tree for the CPU can hold. Its root table never moves, and is never shared.
    fixed: Option<Range<u64>>,
}

impl PageTree {
    /// For a Memory. It grows as tall as it needs to.
    pub const fn empty() -> Self {
        PageTree { root: AtomicU64::new(0), height: 0, fixed: None }
    }

    /// For a Domain's common range.
    pub fn common(budget: &Ref<Budget>) -> Result<Self> {
        let (root, fixed) = (Table::create(budget)?.into(), COMMON_START..COMMON_START + span(3));
        Ok(PageTree { root, height: 3, fixed: Some(fixed) })
    }

    /// A whole address space, which borrows the kernel's half and `common`. The caller keeps that
    /// alive for as long as a CPU uses this.
    pub fn whole(budget: &Ref<Budget>, common: &PageTree) -> Result<Self> {
        let tree = PageTree {
            root: Table::create(budget)?.into(),
            height: 4,
            fixed: Some(0..COMMON_START),
        };
        tree.borrow(common.root.load(Relaxed) & !COUNTED);
        Ok(tree)
    }

    fn borrow(&self, common: u64) {
        self.table().entries()[COMMON_SLOT].store(common, Relaxed);
        for (slot, entry) in arch::kernel_entries() {
            self.table().entries()[slot].store(entry, Relaxed);
        }
    }

    fn table(&self) -> Table {
        assert!(self.fixed.is_some());
        // SAFETY: a fixed tree always has its root table.
        unsafe { Table::at(self.root.load(Relaxed)) }
    }

    pub fn root_address(&self) -> Physical {
        Physical(self.root.load(Relaxed) & ADDRESS)
    }

    /// One bit for each run of eight of the root's own entries that may be in use.
    pub fn root_lines(&self) -> u64 {
        self.table().lines()
    }

    /// How many pages it holds.
    pub fn count(&self) -> u64 {
        match self.root.load(Relaxed) {
            0 => 0,
            _ if self.height == 0 => 1,
            // SAFETY: the root owns it.
            root => unsafe { Table::at(root) }.pages(),
        }
    }

    /// A Memory's tree, copied on write.
    pub fn share(&mut self) -> Self {
        assert!(self.fixed.is_none());
        *self.root.get_mut() &= !WRITABLE;
        // SAFETY: an entry for a table is counted just as one for a page is.
        let root = ManuallyDrop::new(unsafe { Page::from_raw(*self.root.get_mut()) });
        PageTree { root: Page::clone(&root).into_raw().into(), height: self.height, fixed: None }
    }

    /// Makes the empty `copy` hold all of this fixed tree's pages, to be copied on write.
    pub fn share_into(&mut self, copy: &mut PageTree, viewers: &Viewers) {
        let (from, to) = (self.table(), copy.table());
        assert!(self.fixed == copy.fixed && to.lines() == 0);
        for slot in from.lines_from(0).flat_map(|first| first..first + LINE) {
            let entry = from.entries()[slot].load(Relaxed);
            if entry & COUNTED != 0 {
                from.entries()[slot].store(entry & !WRITABLE, Relaxed);
                // SAFETY: the entry owns a reference to a table.
                unsafe { Table::at(entry) }.record().references.fetch_add(1, Relaxed);
                to.entries()[slot].store(entry & !WRITABLE, Relaxed);
            }
        }
        to.set_lines(from.lines());
        to.add_pages(from.pages() as i64);
        viewers.flush(0..u64::MAX);
    }

    /// It is writable only if nothing on the way to it is shared.
    #[inline]
    pub fn get(&self, index: u64) -> Option<Page> {
        if !self.reach().contains(&index) {
            return None;
        }
        let (mut entry, mut path) = (self.root.load(Relaxed), u64::MAX);
        for level in (1..self.height + 1).rev() {
            path &= entry;
            // SAFETY: an entry above level 0 is empty or owns a table.
            let table = unsafe { Table::at((entry != 0).then_some(entry)?) };
            entry = table.entries()[slot_of(index, level)].load(Relaxed);
        }
        // SAFETY: an entry at level 0 is empty or owns a page.
        let page = ManuallyDrop::new(unsafe {
            Page::from_raw((entry != 0).then_some(entry)? & (path | !WRITABLE))
        });
        Some(Page::clone(&page))
    }

    /// At least this many trees hold the page, each by a table of its own or by sharing one of this
    /// tree's. Zero if nobody counts them.
    pub fn holders(&self, index: u64) -> u64 {
        let (mut entry, mut holders) = (self.root.load(Relaxed), 1);
        for level in (0..=self.height).rev() {
            if entry & COUNTED == 0 {
                return 0;
            }
            // SAFETY: a counted entry owns a reference, and above level 0 that is to a table.
            unsafe {
                holders += Physical(entry & ADDRESS).record().references.load(Relaxed) - 1;
                if level > 0 {
                    entry = Table::at(entry).entries()[slot_of(index, level)].load(Relaxed);
                }
            }
        }
        holders
    }

    fn reach(&self) -> Range<u64> {
        self.fixed.clone().unwrap_or(0..span(self.height))
    }

    /// The number of the first page in the range that the tree holds.
    pub fn first_in(&self, range: Range<u64>) -> Option<u64> {
        fn search(entry: u64, level: u8, base: u64, range: &Range<u64>) -> Option<u64> {
            if entry == 0 || base >= range.end || base + span(level) <= range.start {
                return None;
            }
            if level == 0 {
                return Some(base);
            }
            // SAFETY: an entry above level 0 owns a table.
            let table = unsafe { Table::at(entry) };
            // Faults that fail leave empty tables, and a tenant can make any number of those.
            if table.pages() == 0 {
                return None;
            }
            let first = slot_of(range.start.max(base), level);
            let end = slot_of(range.end.min(base + span(level)) - 1, level) + 1;
            let lines = table.lines_from(first).take_while(|&line| line < end);
            lines.flat_map(|line| line.max(first)..end.min(line + LINE)).find_map(|slot| {
                let entry = table.entries()[slot].load(Relaxed);
                search(entry, level - 1, base + slot as u64 * span(level - 1), range)
            })
        }
        let reach = self.reach();
        let range = range.start..range.end.min(reach.end);
        search(self.root.load(Relaxed), self.height, reach.start, &range)
    }

    /// Moves the charge for the pages in one more table from one Budget to the other, advances
    /// `next` past them, and returns `Stop::Again` until none is left.
    ///
    /// A table moves last, whoever has paid for it. That marks it as done, however many trees share it.
    pub fn recharge(&self, next: &mut u64, budgets: [&Ref<Budget>; 2]) -> Result<()> {
        fn visit(
            (entry, level, base): (u64, u8, u64),
            is_root: bool,
            next: &mut u64,
            budgets @ [from, to]: [&Ref<Budget>; 2],
        ) -> Result<()> {
            if entry & COUNTED == 0 || base + span(level) <= *next {
                return Ok(());
            }
            // SAFETY: a counted entry owns a reference.
            let frame = ManuallyDrop::new(unsafe { Frame::from_raw(Physical(entry & ADDRESS)) });
            if level == 0 && frame.is_charged_to(from) {
                return frame.recharge(to);
            } else if level == 0 || frame.is_charged_to(to) && !is_root {
                return Ok(());
            }
            // SAFETY: above level 0, that is to a table.
            let table = unsafe { Table::at(entry) };
            let lines = table.lines_from(slot_of(base.max(*next), level));
            for slot in lines.flat_map(|first| first..first + LINE) {
                let entry = table.entries()[slot].load(Relaxed);
                let below = (entry, level - 1, base + slot as u64 * span(level - 1));
                visit(below, false, next, budgets)?;
            }
            // One short of its end, so that a table above that ends there too is visited again.
            *next = base + span(level) - 1;
            if frame.is_charged_to(to) { Ok(()) } else { frame.recharge(to).and(Err(Stop::Again)) }
        }
        let root = (self.root.load(Relaxed), self.height, self.reach().start);
        visit(root, self.fixed.is_some(), next, budgets)
    }

    /// The last-level table for `index`, made this tree's alone.
    #[inline]
    pub fn leaf<'a>(
        &'a mut self,
        index: u64,
        budget: &Ref<Budget>,
        viewers: &'a Viewers,
    ) -> Result<Leaf<'a>> {
        while !self.reach().contains(&index) {
            self.grow(budget)?;
        }
        let (mut slots, mut slot) = (core::slice::from_ref(&self.root), 0);
        let mut path = [None; MAX_HEIGHT];
        for level in (1..self.height + 1).rev() {
            // SAFETY: the tree is borrowed, and each table above has been made its own.
            let table = unsafe { Table::own(&slots[slot], index, budget, viewers) }?;
            (slots, slot) = (table.entries(), slot_of(index, level));
            table.mark(slot);
            path[usize::from(level - 1) % MAX_HEIGHT] = Some(table);
        }
        Ok(Leaf { slots, path, added: 0, viewers })
    }

    #[cold]
    fn grow(&mut self, budget: &Ref<Budget>) -> Result<()> {
        assert!(self.fixed.is_none() && usize::from(self.height) < MAX_HEIGHT);
        if *self.root.get_mut() != 0 {
            let (count, taller) = (self.count(), Table::create(budget)?);
            // SAFETY: `taller` owns it.
            let table = unsafe { Table::at(taller) };
            table.entries()[0].store(core::mem::replace(self.root.get_mut(), taller), Relaxed);
            table.mark(0);
            table.add_pages(count as i64);
        }
        self.height += 1;
        Ok(())
    }

    /// Drops a batch of the pages in the range, and returns `Stop::Again` if some are left. It
    /// allocates only to cut through a shared table, so never for a range that holds everything.
    pub fn remove(
        &mut self,
        range: Range<u64>,
        budget: &Ref<Budget>,
        viewers: &Viewers,
    ) -> Result<()> {
        let reach = self.reach();
        let range = range.start.max(reach.start)..range.end.min(reach.end);
        if range.is_empty() {
            return Ok(());
        }
        let mut kept = [MaybeUninit::uninit(); _];
        let mut sweep = Sweep::new(range, budget, viewers, &mut kept);
        // SAFETY: the tree is borrowed, and a fixed tree's root table is its own.
        unsafe {
            match self.fixed {
                Some(_) => sweep.table(self.table(), self.height, reach.start),
                None => sweep.entry(&self.root, self.height, 0),
            }
        }
    }
}

impl Drop for PageTree {
    fn drop(&mut self) {
        if self.fixed.is_some() {
            if self.height == 4 {
                let borrowed = arch::kernel_entries().map(|(slot, _)| slot);
                for slot in borrowed.into_iter().chain([COMMON_SLOT]) {
                    self.table().entries()[slot].store(0, Relaxed);
                }
            }
            let wear = self.table().wear();
            // SAFETY: the root owns the reference.
            unsafe { Frame::from_raw(self.root_address()) }.release(|| wear);
        }
    }
}
