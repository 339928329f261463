//! A regular file's bytes. They are read from where they lie until the first change, which copies
//! them to [`Pages`].

mod allocation;
mod mapping;
mod spilling;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use bulkhead_base::{Errno, Mutex, Pages, Result};
use bulkhead_image::PAGE_SIZE;

use super::quota::{Charge, Quota};
use crate::bytes::Bytes;
use crate::file::Stored;
use crate::spill::Extents;
use crate::{Caller, Seals, Sink, Source};

const WRITE_SEALS: Seals = Seals::WRITE.union(Seals::FUTURE_WRITE);

pub(crate) struct Contents {
    state: Mutex<State>,
    /// Changes only under the lock.
    size: AtomicU64,
    /// While it is clear, `stat` need not ask the kernel how many pages there are.
    may_have_holes: AtomicBool,
    is_enlisted: AtomicBool,
}

struct State {
    store: Store,
    seals: Seals,
    was_mapped_for_writing: bool,
    /// As that, but only since the file last had no mapping.
    may_have_writable_mapping: bool,
    /// In a file system of limited size.
    charge: Option<Box<Charge>>,
    /// Memory that was allocated beyond the end, at the same offsets. It cannot be in the store, whose
    /// size is what mappings go by. A write releases it just before it needs as much.
    spare: Option<Box<Pages>>,
    spilled: Option<Box<Extents>>,
}

#[derive(Clone)]
enum Store {
    Fixed { bytes: Bytes, image_offset: Option<u64> },
    Pages(Arc<Pages>),
}

impl State {
    /// If that takes a copy, it holds no more than the first `keep` bytes.
    // GAP: a signal does not interrupt the copy, and shared mappings of the image stay as they were.
    fn pages(&mut self, keep: u64) -> Result<&Arc<Pages>> {
        if let Store::Fixed { bytes, .. } = &self.store {
            let pages = Pages::new()?;
            pages.write(0, &bytes[..bytes.len().min(keep as usize)])?;
            self.store = Store::Pages(Arc::new(pages));
        }
        if let Store::Pages(pages) = &self.store { Ok(pages) } else { Err(Errno::EIO) }
    }

    /// Pays for the holes in a range, and returns how far it could.
    #[inline]
    fn pay_for(&mut self, range: Range<u64>, size: u64) -> Result<u64> {
        match (&mut self.charge, &self.store) {
            (Some(charge), Store::Pages(pages)) => charge.cover(pages, range, size),
            _ => Ok(range.end),
        }
    }

    /// Makes the charge exact, after pages have gone or were not written after all.
    #[inline]
    fn settle(&mut self) {
        if let (Some(charge), Store::Pages(pages)) = (&mut self.charge, &self.store) {
            charge.settle(pages.committed() + self.spare.as_deref().map_or(0, Pages::committed));
        }
    }

    #[inline]
    fn check_unsealed(&self, seals: Seals) -> Result<()> {
        if self.seals.intersects(seals) { Err(Errno::EPERM) } else { Ok(()) }
    }
}

impl Contents {
    pub fn fixed(bytes: Bytes, image_offset: Option<u64>) -> Self {
        let size = AtomicU64::new(bytes.len() as u64);
        let store = Store::Fixed { bytes, image_offset };
        let state = State {
            store,
            seals: Seals::SEAL,
            was_mapped_for_writing: false,
            may_have_writable_mapping: false,
            charge: None,
            spare: None,
            spilled: None,
        };
        Self {
            state: Mutex::new(state),
            size,
            may_have_holes: false.into(),
            is_enlisted: false.into(),
        }
    }

    pub fn empty() -> Self {
        Self::fixed(Bytes::EMPTY, None)
    }

    pub fn charged_to(quota: Option<&Arc<Quota>>) -> Self {
        let mut contents = Self::empty();
        contents.state.get_mut().charge = quota.map(|quota| Box::new(Charge::new(quota)));
        contents
    }

    pub fn sealable() -> Self {
        let mut contents = Self::empty();
        contents.state.get_mut().seals = Seals::empty();
        contents
    }

    #[inline]
    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    #[inline]
    pub fn allocated(&self) -> u64 {
        if self.may_have_holes.load(Relaxed)
            && let state @ State { store: Store::Pages(pages), spare, .. } = &*self.state.lock()
        {
            let spare = spare.as_deref().map_or(0, Pages::committed);
            return pages.committed() + spare + state.spilled_bytes();
        }
        self.size().next_multiple_of(PAGE_SIZE)
    }

    /// Reads at most `limit` bytes, and returns how many: zero only at the end.
    #[inline]
    pub fn read(&self, offset: u64, limit: usize, sink: &mut Sink) -> Result<usize> {
        let state = self.state.lock();
        let count = self.size().saturating_sub(offset).min(limit as u64) as usize;
        match &state.store {
            _ if count == 0 => Ok(0),
            Store::Pages(pages) => match &state.spilled {
                None => sink.put_pages(pages, offset, count),
                Some(spilled) => spilled.read(pages, offset..offset + count as u64, sink),
            },
            Store::Fixed { bytes, .. } => {
                // Many programs read the same image files, and need not take turns.
                let bytes = bytes.clone();
                drop(state);
                sink.put(&bytes[offset as usize..][..count])
            }
        }
    }

    /// Gives `write` at most `limit` bytes where they lie. It may sleep, since nothing stays locked.
    #[inline]
    pub fn lend<T>(
        &self,
        offset: u64,
        limit: usize,
        write: impl FnOnce(&mut Source) -> T,
    ) -> Result<T> {
        let state = self.state.lock();
        if state.spilled.is_some() {
            return Err(Errno::EINVAL);
        }
        let (store, size) = (state.store.clone(), self.size());
        drop(state);
        let offset = offset.min(size);
        let stored = match &store {
            Store::Fixed { bytes, .. } => Stored::Bytes(&bytes[offset as usize..]),
            Store::Pages(pages) => Stored::Pages(pages, offset),
        };
        Ok(write(&mut Source::stored(stored, (size - offset).min(limit as u64) as usize)))
    }

    /// Writes in one piece. To append, it first moves `offset` to the end. Stops short of `limit`,
    /// and fails with `EFBIG` if it would start there.
    #[inline]
    pub fn write(
        &self,
        caller: &Caller,
        offset: &mut u64,
        append: bool,
        limit: u64,
        source: &mut Source,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let size = self.size();
        if append {
            *offset = size;
        }
        let at = *offset;
        let end = at.saturating_add(source.remaining() as u64).min(limit).min(Pages::MAX_SIZE);
        if at >= end {
            return Err(Errno::EFBIG);
        }
        state.check_unsealed(if end > size { WRITE_SEALS | Seals::GROW } else { WRITE_SEALS })?;
        if state.spare.is_some() {
            state.release_spare(at..end)?;
        }
        let end = caller.room_until(at, end, size)?;
        state.pages(size)?;
        let end = state.pay_for(at..end, size)?;
        state.spilled.as_mut().map_or(Ok(()), |spilled| spilled.reserve())?;
        let before = source.done();
        let result = self.fill(caller, state.pages(size)?, at..end, source);
        if result.is_err() {
            state.settle();
        }
        let written = at..at + (source.done() - before) as u64;
        state.supersede(written, size).inspect_err(|_| source.abandon()).and(result)
    }

    #[inline]
    fn fill(
        &self,
        caller: &Caller,
        pages: &Pages,
        Range { start: mut at, end }: Range<u64>,
        source: &mut Source,
    ) -> Result<()> {
        let size = self.size();
        if at > size {
            self.may_have_holes.store(true, Relaxed);
        }
        loop {
            let count = ((end - at) as usize).min(Source::STRIDE);
            at += source.take_into_pages(pages, at, count)? as u64;
            self.size.store(at.max(size), Relaxed);
            if at == end {
                return Ok(());
            }
            caller.check_not_killed()?;
        }
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        let mut state = self.state.lock();
        let old_size = self.size();
        if size != old_size {
            state.check_unsealed(if size > old_size { Seals::GROW } else { Seals::SHRINK })?;
        }
        if size <= old_size {
            state.release_spare(size.next_multiple_of(PAGE_SIZE)..Pages::MAX_SIZE)?;
        }
        if size == old_size {
            return Ok(());
        }
        state.supersede(size.min(old_size)..old_size, old_size)?;
        match state.store {
            _ if size > Pages::MAX_SIZE => return Err(Errno::EFBIG),
            Store::Fixed { .. } if size == 0 => {
                state.store = Store::Fixed { bytes: Bytes::EMPTY, image_offset: None }
            }
            _ => state.pages(size)?.resize(size)?,
        }
        state.settle();
        if size > old_size || size == 0 {
            self.may_have_holes.store(size != 0, Relaxed);
        }
        self.size.store(size, Relaxed);
        Ok(())
    }

    pub(super) fn may_have_holes(&self) -> bool {
        self.may_have_holes.load(Relaxed)
    }

    /// The first offset from there on that is not in a hole, or else at least the size.
    pub(super) fn next_data(&self, offset: u64) -> u64 {
        let state = self.state.lock();
        let (Store::Pages(pages), true) = (&state.store, self.may_have_holes()) else {
            return offset;
        };
        let spilled = state.spilled.as_ref().and_then(|spilled| spilled.next(offset / PAGE_SIZE));
        pages.next_data(offset).min(spilled.map_or(u64::MAX, |page| offset.max(page * PAGE_SIZE)))
    }

    /// Where the bytes lie in the image, for as long as they are read from there.
    pub fn image_offset(&self) -> Option<u64> {
        match self.state.lock().store {
            Store::Fixed { image_offset, .. } => image_offset,
            Store::Pages(_) => None,
        }
    }

    /// For a file that nothing has written or mapped.
    pub fn take_from_image(&self, bytes: &'static [u8], offset: u64) {
        let mut state = self.state.lock();
        state.store = Store::Fixed { bytes: Bytes::Static(bytes), image_offset: Some(offset) };
        self.size.store(bytes.len() as u64, Relaxed);
    }
}
