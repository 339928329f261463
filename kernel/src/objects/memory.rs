//! A Memory: pages that exist apart from any Space.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_kernel_abi::call::{Error, MAX_MEMORY_SIZE, MemoryInfo, MemoryKind, PhysicalKind};
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::{Budget, Eviction, Purpose};
use crate::arch::{self, Lock, Viewers};
use crate::pages::{Object, Page, PageTree, Physical, Ref};
use crate::{Result, Stop, require};

/// No CPU walks a Memory's tree.
static NOBODY: Viewers = Viewers::none();

pub enum Memory {
    Physical(Range<u64>, PhysicalKind),
    Paged(Paged),
}

pub struct Paged {
    kind: MemoryKind,
    budget: Ref<Budget>,
    pub(super) contents: Lock<Contents>,
}

pub(super) struct Contents {
    pub pages: PageTree,
    pub size: u64,
    /// Some Space may have a page of it.
    pub mapped: bool,
    /// Some shared mapping may show a page that a clone has too, and would not see it copied.
    lent: bool,
    /// An [`Eviction`] is under way, so no page may be handed out.
    pub fenced: bool,
}

/// What a page is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// To copy from it now.
    Read,
    /// To copy into it now.
    Fill,
    /// For a private mapping, which never writes it.
    Borrow,
    /// For a shared mapping, to read and to write.
    Share,
    Write,
}

impl Memory {
    pub fn new(budget: &Ref<Budget>, size: u64, kind: MemoryKind) -> Result<Ref<Memory>> {
        require(size <= MAX_MEMORY_SIZE, Error::OutOfRange)?;
        let contents =
            Contents { pages: PageTree::empty(), size, mapped: false, lent: false, fenced: false };
        let paged = Paged { kind, budget: budget.clone(), contents: Lock::new(contents) };
        Ref::new(budget, Memory::Paged(paged))
    }

    pub fn slice(&self, budget: &Ref<Budget>, offset: u64, size: u64) -> Result<Ref<Memory>> {
        let Memory::Physical(whole, kind) = self else { return Err(Error::WrongKind.into()) };
        require((offset | size).is_multiple_of(PAGE_SIZE), Error::BadArgument)?;
        require(offset.saturating_add(size) <= whole.end - whole.start, Error::OutOfRange)?;
        Ref::new(budget, Memory::Physical(whole.start + offset..whole.start + offset + size, *kind))
    }

    pub fn local(&self) -> Result<&Paged> {
        self.paged_as(MemoryKind::Local)
    }

    pub fn paged_as(&self, kind: MemoryKind) -> Result<&Paged> {
        match self {
            Memory::Paged(paged) if paged.kind == kind => Ok(paged),
            _ => Err(Error::WrongKind.into()),
        }
    }

    pub fn sealed_range(&self) -> Option<&Range<u64>> {
        if let Memory::Physical(range, PhysicalKind::Sealed) = self { Some(range) } else { None }
    }

    pub fn is_device(&self) -> bool {
        matches!(self, Memory::Physical(_, PhysicalKind::Device))
    }

    pub fn info(&self) -> MemoryInfo {
        match self {
            Memory::Physical(range, _) => {
                MemoryInfo { size: range.end - range.start, committed: 0 }
            }
            Memory::Paged(paged) => {
                let contents = paged.contents.lock();
                MemoryInfo { size: contents.size, committed: contents.pages.count() * PAGE_SIZE }
            }
        }
    }

    pub fn has_page(&self, index: u64) -> bool {
        match self {
            Memory::Physical(range, _) => index < (range.end - range.start) / PAGE_SIZE,
            Memory::Paged(paged) => paged.contents.lock().pages.get(index).is_some(),
        }
    }

    /// It may first set `eviction`, and ask to be called again. To `Fill`, the page may lie past the
    /// end of a local Memory.
    pub fn page(
        this: &Ref<Memory>,
        index: u64,
        intent: Intent,
        eviction: &mut Option<Eviction>,
    ) -> Result<Page> {
        let paged = match &**this {
            Memory::Paged(paged) => paged,
            Memory::Physical(range, _) => {
                let count = (range.end - range.start) / PAGE_SIZE;
                require(index < count, Error::OutOfRange)?;
                let address = range.start + arch::confine(index, count) * PAGE_SIZE;
                return Ok(Page::outside(Physical(address), this.is_device()));
            }
        };
        let contents = &mut *paged.contents.lock();
        let grows = intent == Intent::Fill && paged.kind == MemoryKind::Local;
        let size = if grows { MAX_MEMORY_SIZE } else { contents.size };
        require(index < size.div_ceil(PAGE_SIZE), Error::OutOfRange)?;
        if contents.fenced && intent != Intent::Read {
            return Err(Stop::Busy);
        }
        contents.mapped |= !matches!(intent, Intent::Read | Intent::Fill);
        match (contents.pages.get(index), intent) {
            (Some(page), _) if page.is_writable() => return Ok(page),
            (page, Intent::Read | Intent::Borrow) => return Ok(page.unwrap_or_else(Page::zeroes)),
            (Some(page), Intent::Share) => {
                contents.lent = true;
                return Ok(page);
            }
            (Some(_), _) if contents.lent => {
                *eviction = Some(Eviction::new(this, index..index + 1, Purpose::Unshare));
                return Err(Stop::Again);
            }
            _ => {}
        }
        if paged.kind == MemoryKind::Local {
            paged.budget.check_headroom()?;
        }
        paged.own(contents, index)
    }

    /// Zeroes bytes within one page, unless that is a hole.
    pub fn clear(
        this: &Ref<Memory>,
        bytes: Range<u64>,
        eviction: &mut Option<Eviction>,
    ) -> Result<()> {
        let index = bytes.start / PAGE_SIZE;
        if !bytes.is_empty() && this.local()?.contents.lock().pages.get(index).is_some() {
            Memory::page(this, index, Intent::Fill, eviction)?
                .clear(bytes.start % PAGE_SIZE, bytes.end - bytes.start);
        }
        Ok(())
    }
}

impl Paged {
    /// Makes a page this Memory's alone, and returns it.
    pub(super) fn own(&self, contents: &mut Contents, index: u64) -> Result<Page> {
        let mut leaf = contents.pages.leaf(index, &self.budget, &NOBODY)?;
        if leaf.look(index, |page| page.is_writable() || page.is_only_reference()) == Some(true) {
            leaf.allow_writing(index);
            return leaf.look(index, Page::clone).ok_or(Stop::Again);
        }
        let old = leaf.look(index, Page::clone);
        let is_new = old.is_none();
        let page = old.unwrap_or_else(Page::zeroes).copy(&self.budget)?;
        self.budget.stored.fetch_add(is_new.into(), Relaxed);
        leaf.set(index, page.clone());
        Ok(page)
    }

    pub(super) fn drop_pages(&self, contents: &mut Contents, pages: Range<u64>) -> Result<()> {
        let before = contents.pages.count();
        let result = contents.pages.remove(pages, &self.budget, &NOBODY);
        self.budget.stored.fetch_sub(before - contents.pages.count(), Relaxed);
        result
    }

    pub fn next_data(&self, offset: u64) -> u64 {
        let contents = self.contents.lock();
        let page = contents.pages.first_in(offset / PAGE_SIZE..u64::MAX);
        page.map_or(u64::MAX, |page| offset.max(page * PAGE_SIZE)).min(contents.size)
    }

    pub fn grow_to(&self, size: u64) {
        let mut contents = self.contents.lock();
        contents.size = contents.size.max(size);
    }

    /// A copy that shares every page until one of the two writes it.
    pub fn copy_on_write(&self, budget: &Ref<Budget>) -> Result<Ref<Memory>> {
        let copy = Memory::new(budget, 0, self.kind)?;
        let (mut from, mut to) = (self.contents.lock(), copy.paged_as(self.kind)?.contents.lock());
        // The copy's Spaces will start with the private mappings' pages that the original's have.
        (to.pages, to.size, to.mapped) = (from.pages.share(), from.size, from.mapped);
        budget.stored.fetch_add(to.pages.count(), Relaxed);
        // If the clone is given up, Spaces that it has not reached keep their shared pages.
        from.lent |= from.mapped;
        drop(to);
        Ok(copy)
    }
}

impl Object for Memory {
    fn dismantle(&mut self) -> Result<()> {
        let Memory::Paged(paged) = self else { return Ok(()) };
        paged.drop_pages(&mut paged.contents.lock(), 0..u64::MAX)
    }
}
