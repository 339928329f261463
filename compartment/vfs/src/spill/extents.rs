//! Which of a file's pages are on the disk, and where.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_base::Result;

use super::with_scratch;

/// In the order of their pages. Dropping it frees the blocks.
#[derive(Default)]
pub(crate) struct Extents {
    all: Vec<Extent>,
    count: u64,
}

#[derive(Clone, Copy)]
struct Extent {
    page: u64,
    block: u64,
    count: u64,
}

/// The pages from some page on that are all alike.
pub(crate) struct Stretch {
    /// `None` if they are not on the disk.
    pub block: Option<u64>,
    pub count: u64,
}

impl Extent {
    fn end(&self) -> u64 {
        self.page + self.count
    }

    /// It must overlap those pages.
    fn within(&self, pages: &Range<u64>) -> Self {
        let (page, end) = (self.page.max(pages.start), self.end().min(pages.end));
        Extent { page, block: self.block + (page - self.page), count: end - page }
    }
}

impl Extents {
    /// How many pages there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    fn first_ending_after(&self, page: u64) -> usize {
        self.all.partition_point(|extent| extent.end() <= page)
    }

    pub fn at(&self, page: u64) -> Stretch {
        match self.all.get(self.first_ending_after(page)) {
            Some(it) if it.page <= page => {
                Stretch { block: Some(it.block + (page - it.page)), count: it.end() - page }
            }
            next => Stretch { block: None, count: next.map_or(u64::MAX, |it| it.page) - page },
        }
    }

    /// The first page from there on that is on the disk.
    pub fn next(&self, page: u64) -> Option<u64> {
        self.all.get(self.first_ending_after(page)).map(|extent| extent.page.max(page))
    }

    /// Makes sure that the next `add` or `remove` cannot fail.
    pub fn reserve(&mut self) -> Result<()> {
        // Most files have one extent, and there may be very many files.
        Ok(if self.all.is_empty() {
            self.all.try_reserve_exact(1)
        } else {
            self.all.try_reserve(1)
        }?)
    }

    /// None of those pages may be on the disk yet.
    pub fn add(&mut self, page: u64, blocks: Range<u64>) {
        let (index, count) = (self.first_ending_after(page), blocks.end - blocks.start);
        self.count += count;
        match self.all[..index].last_mut() {
            Some(last) if last.end() == page && last.block + last.count == blocks.start => {
                last.count += count
            }
            _ => self.all.insert(index, Extent { page, block: blocks.start, count }),
        }
    }

    pub fn remove(&mut self, pages: Range<u64>) {
        let first = self.first_ending_after(pages.start);
        let last = self.all.partition_point(|extent| extent.page < pages.end);
        if pages.is_empty() || first >= last {
            return;
        }
        let (low, high) = (self.all[first], self.all[last - 1]);
        let before = (low.page < pages.start).then(|| low.within(&(0..pages.start)));
        let after = (high.end() > pages.end).then(|| high.within(&(pages.end..u64::MAX)));
        let _ = with_scratch(|scratch| {
            for Extent { block, count, .. } in
                self.all[first..last].iter().map(|it| it.within(&pages))
            {
                scratch.release(block..block + count);
                self.count -= count;
            }
            Ok(())
        });
        self.all.splice(first..last, before.into_iter().chain(after));
    }
}

impl Drop for Extents {
    fn drop(&mut self) {
        self.remove(0..u64::MAX);
    }
}
