//! The free pages: a list for each CPU, a common list behind those, and RAM that was never touched.
//!
//! Nothing here can fail. The root Budget's limit is the number of pages, so a caller that has been
//! charged for one is owed one.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::frame::{RECORDS, Record};
use super::{Physical, Ref};
use crate::Result;
use crate::arch::{self, Lock, PerCpu};
use crate::objects::Budget;

pub const MAX_RANGES: usize = 16;
const CACHE_LIMIT: usize = 1024;
const TRANSFER: usize = 64;
/// This many used pages are never offered to the host.
const CUSHION: usize = 1024;

/// Page tables are empty when they are freed, which saves their next owner from clearing them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wear {
    Zeroed,
    Used,
}

/// Linked through the pages' records.
struct List {
    first: Physical,
    length: usize,
}

impl List {
    const EMPTY: List = List { first: Physical(0), length: 0 };

    fn push(&mut self, page: Physical) {
        // SAFETY: only pages of ours get here.
        unsafe { page.record() }.note.store(self.first.0, Relaxed);
        *self = List { first: page, length: self.length + 1 };
    }

    fn pop(&mut self) -> Option<Physical> {
        self.length = self.length.checked_sub(1)?;
        // SAFETY: the list was not empty, so `first` was pushed.
        let next = Physical(unsafe { self.first.record() }.note.load(Relaxed));
        Some(core::mem::replace(&mut self.first, next))
    }
}

struct Common {
    used: List,
    /// Those that the host has taken back. Like the untouched ones, they are slow to use.
    bare: List,
    untouched: [Range<u64>; MAX_RANGES],
}

impl Common {
    fn pop(&mut self) -> Option<Physical> {
        self.used.pop().or_else(|| self.bare.pop()).or_else(|| {
            let range = self.untouched.iter_mut().find(|range| !range.is_empty())?;
            range.start += PAGE_SIZE;
            Some(Physical(range.start - PAGE_SIZE))
        })
    }
}

static COMMON: Lock<Common> = Lock::new(Common {
    used: List::EMPTY,
    bare: List::EMPTY,
    untouched: [const { 0..0 }; MAX_RANGES],
});

/// Indexed by [`Wear`].
static CACHES: PerCpu<Lock<[List; 2]>> = arch::per_cpu!(Lock::new([List::EMPTY; 2]));

/// Takes over the RAM in `ranges`.
///
/// # Safety
/// Call it once, with whole pages that nothing else uses.
pub unsafe fn initialise(mut ranges: [Range<u64>; MAX_RANGES]) {
    let pages = ranges.iter().map(|range| range.end / PAGE_SIZE).max().unwrap_or(0);
    let size = (pages * size_of::<Record>() as u64).next_multiple_of(PAGE_SIZE);
    let host = ranges.iter_mut().find(|range| range.end - range.start > size);
    let host = host.expect("no range of RAM can hold the page records");
    RECORDS.store(arch::pointer_to(Physical(host.start)).cast(), Relaxed);
    host.start += size;
    COMMON.lock().untouched = ranges;
}

/// A page that is never freed, taken before the root Budget counts what is left.
pub fn take_forever() -> Physical {
    let page = COMMON.lock().pop().expect("too little memory to boot");
    // SAFETY: the page is ours alone.
    unsafe { arch::zero_page(arch::pointer_to(page)) };
    page
}

pub fn untouched_pages() -> u64 {
    COMMON.lock().untouched.iter().map(|range| (range.end - range.start) / PAGE_SIZE).sum()
}

#[inline]
fn take_from(cache: &mut [List; 2], wanted: Wear) -> Option<(Physical, Wear)> {
    let other = if wanted == Wear::Used { Wear::Zeroed } else { Wear::Used };
    let mut take = |wear| Some((cache[wear as usize].pop()?, wear));
    take(wanted).or_else(|| take(other))
}

#[inline]
pub(super) fn take(wanted: Wear) -> (Physical, Wear) {
    let cached = take_from(&mut CACHES.mine().lock(), wanted);
    cached.unwrap_or_else(|| take_elsewhere(wanted))
}

#[cold]
fn take_elsewhere(wanted: Wear) -> (Physical, Wear) {
    loop {
        {
            let (mut cache, mut common) = (CACHES.mine().lock(), COMMON.lock());
            for page in core::iter::from_fn(|| common.pop()).take(TRANSFER) {
                cache[Wear::Used as usize].push(page);
            }
        }
        let mut caches = core::iter::once(CACHES.mine()).chain(CACHES.iter());
        if let Some(page) = caches.find_map(|cache| take_from(&mut cache.lock(), wanted)) {
            return page;
        }
    }
}

#[inline]
pub(super) fn give(page: Physical, wear: Wear) {
    #[cfg(test)]
    crate::tests::note_given(page);
    let list = &mut CACHES.mine().lock()[wear as usize];
    list.push(page);
    if list.length > CACHE_LIMIT {
        spill(list);
    }
}

#[cold]
fn spill(list: &mut List) {
    let mut common = COMMON.lock();
    core::iter::from_fn(|| list.pop()).take(TRANSFER).for_each(|page| common.used.push(page));
}

/// Ends the last loan, and sets some used pages aside, so that the host can discard their contents.
pub fn lend(budget: &Ref<Budget>, numbers: &mut [u32]) -> Result<usize> {
    static LOAN: Lock<(Option<Ref<Budget>>, List)> = Lock::new((None, List::EMPTY));
    let ((borrower, lent), most) = (&mut *LOAN.lock(), numbers.len() as i64);
    let returned =
        core::iter::from_fn(|| lent.pop()).map(|page| COMMON.lock().bare.push(page)).count();
    borrower.replace(budget.clone()).inspect(|old| Budget::refund(old, returned as i64));

    Budget::charge(budget, most)?;
    let mut common = COMMON.lock();
    let spare =
        core::iter::from_fn(|| (common.used.length > CUSHION).then(|| common.used.pop())?);
    for (number, page) in numbers.iter_mut().zip(spare) {
        *number = (page.0 / PAGE_SIZE) as u32;
        lent.push(page);
    }
    drop(common);
    Budget::refund(budget, most - lent.length as i64);
    Ok(lent.length)
}
