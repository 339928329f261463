//! The pages of a file that have [spilled](crate::spill). For those, the disk is right, whatever the
//! store may have.

use alloc::sync::Arc;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Pages, Result};
use bulkhead_image::PAGE_SIZE;

use super::{Contents, State, Store};
use crate::Sink;
use crate::spill::{Extents, Stretch, with_scratch};

impl Extents {
    pub(super) fn holds(&self, offset: u64) -> bool {
        self.at(offset / PAGE_SIZE).block.is_some()
    }

    /// Copies the bytes of a range that are on the disk to the store, and leaves them on the disk too.
    fn copy_back(&self, pages: &Pages, Range { start: mut at, end }: Range<u64>) -> Result<()> {
        while let Some(page) =
            self.next(at / PAGE_SIZE).filter(|page| at.max(page * PAGE_SIZE) < end)
        {
            at = at.max(page * PAGE_SIZE);
            at += self.with_bytes(at, end, |bytes| pages.write(at, bytes).map(|()| bytes.len()))?
                as u64;
        }
        Ok(())
    }

    /// Lends `take` some of the bytes from `at`, which is on the disk, up to `end`.
    fn with_bytes(
        &self,
        at: u64,
        end: u64,
        take: impl FnOnce(&[u8]) -> Result<usize>,
    ) -> Result<usize> {
        let (Stretch { block, count }, skipped) = (self.at(at / PAGE_SIZE), at % PAGE_SIZE);
        let most = (end - at).min(count * PAGE_SIZE - skipped) as usize;
        with_scratch(|scratch| {
            let bytes = &scratch.fetch(block.ok_or(Errno::EIO)?)?[skipped as usize..];
            take(&bytes[..bytes.len().min(most)])
        })
    }

    /// The range must lie within the file.
    pub(super) fn read(&self, pages: &Pages, range: Range<u64>, sink: &mut Sink) -> Result<usize> {
        let mut at = range.start;
        while at < range.end && sink.remaining() > 0 {
            let copied = match self.at(at / PAGE_SIZE) {
                Stretch { block: Some(_), .. } => {
                    self.with_bytes(at, range.end, |bytes| sink.put(bytes))
                }
                Stretch { count, .. } => {
                    let end = (at / PAGE_SIZE + count).saturating_mul(PAGE_SIZE).min(range.end);
                    sink.put_pages(pages, at, (end - at) as usize)
                }
            };
            match copied? {
                0 => break,
                count => at += count as u64,
            }
        }
        Ok((at - range.start) as usize)
    }
}

impl State {
    /// Takes a range off the disk, because the store has it now or is to lose it. The rest of its
    /// first and last page come back.
    #[inline]
    pub(super) fn supersede(&mut self, range: Range<u64>, size: u64) -> Result<()> {
        if self.spilled.is_none() || range.is_empty() {
            Ok(())
        } else {
            self.supersede_spilled(range, size)
        }
    }

    fn supersede_spilled(&mut self, range: Range<u64>, size: u64) -> Result<()> {
        let (Some(spilled), Store::Pages(pages)) = (&mut self.spilled, &self.store) else {
            return Ok(());
        };
        let (first, last) = (range.start / PAGE_SIZE, range.end.div_ceil(PAGE_SIZE));
        spilled.reserve()?;
        spilled.copy_back(pages, first * PAGE_SIZE..range.start.min(size))?;
        spilled.copy_back(pages, range.end..last.saturating_mul(PAGE_SIZE).min(size))?;
        spilled.remove(first..last);
        self.spilled.take_if(|spilled| spilled.count() == 0);
        Ok(())
    }

    /// For a mapping.
    pub(super) fn recall_all(&mut self, size: u64) -> Result<()> {
        const STEP: u64 = 256;
        while let (Some(spilled), Store::Pages(pages)) = (&mut self.spilled, &self.store) {
            let Some(page) = spilled.next(0) else { break };
            spilled.copy_back(pages, page * PAGE_SIZE..((page + STEP) * PAGE_SIZE).min(size))?;
            spilled.remove(0..page + STEP);
        }
        self.spilled = None;
        Ok(())
    }

    pub(super) fn spilled_bytes(&self) -> u64 {
        self.spilled.as_ref().map_or(0, |spilled| spilled.count() * PAGE_SIZE)
    }
}

impl Contents {
    /// Returns whether it was not on the list of files that may spill, which the caller must then see to.
    #[inline]
    pub fn enlist(&self) -> bool {
        !self.is_enlisted() && !self.is_enlisted.swap(true, Relaxed)
    }

    pub fn delist(&self) {
        self.is_enlisted.store(false, Relaxed);
    }

    #[inline]
    pub fn is_enlisted(&self) -> bool {
        self.is_enlisted.load(Relaxed)
    }

    /// Moves about so many bytes to the disk, which `request` sees to, and returns how many. It is off
    /// the list once none is left. Fails with `EBUSY` while it is mapped.
    pub fn spill(&self, wanted: u64, request: impl FnOnce() -> Result<()>) -> Result<u64> {
        let mut state = self.state.lock();
        let (State { store, spilled, .. }, size) = (&mut *state, self.size());
        let pages = match store {
            Store::Pages(pages) if Arc::strong_count(pages) > 1 => return Err(Errno::EBUSY),
            Store::Pages(pages) if pages.next_data(0) < size => pages,
            _ => return Ok(0).inspect(|_| self.delist()),
        };
        request()?;
        let (spilled, mut freed, mut at) = (spilled.get_or_insert_default(), 0, 0);
        while freed < wanted {
            at = pages.next_data(at);
            if at >= size {
                self.delist();
                break;
            }
            match spill_run(pages, spilled, at, size) {
                Ok(count) => (freed, at) = (freed + count, at + count),
                Err(errno) if freed == 0 => return Err(errno),
                Err(_) => break,
            }
        }
        Ok(freed)
    }
}

/// Frees some adjacent pages of the store from `at` on, and returns how many bytes those are.
fn spill_run(pages: &Pages, spilled: &mut Extents, at: u64, size: u64) -> Result<u64> {
    let Stretch { block, count } = spilled.at(at / PAGE_SIZE);
    // A write that has failed has left it there.
    if block.is_some() {
        return pages.discard(at, PAGE_SIZE).map(|()| PAGE_SIZE);
    }
    spilled.reserve()?;
    let blocks = with_scratch(|scratch| {
        let following = (1..count.min(scratch.most_at_once())).map(|page| at + page * PAGE_SIZE);
        let count =
            1 + following.take_while(|&next| next < size && pages.next_data(next) == next).count();
        scratch.store(count as u64, |buffer| {
            let (bytes, rest) = buffer.split_at_mut(buffer.len().min((size - at) as usize));
            rest.fill(0);
            pages.read(at, bytes)
        })
    })?;
    let bytes = (blocks.end - blocks.start) * PAGE_SIZE;
    spilled.add(at / PAGE_SIZE, blocks);
    pages.discard(at, bytes).map(|()| bytes)
}
