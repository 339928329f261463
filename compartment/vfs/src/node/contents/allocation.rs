//! Taking a file's memory ahead of its use, and giving it back. See fallocate(2).

use alloc::boxed::Box;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Pages, Result};
use bulkhead_image::PAGE_SIZE;

use super::{Contents, State, WRITE_SEALS};
use crate::{Caller, Seals};

impl State {
    /// Of every page that the range touches.
    #[cold]
    pub(super) fn release_spare(&mut self, range: Range<u64>) -> Result<()> {
        let Some(spare) = &self.spare else { return Ok(()) };
        let start = range.start - range.start % PAGE_SIZE;
        spare.discard(start, range.end.next_multiple_of(PAGE_SIZE).saturating_sub(start))?;
        self.spare.take_if(|spare| spare.committed() == 0);
        self.settle();
        Ok(())
    }

    /// Gives each page of a range memory, in the store or else among the spare ones.
    fn commit(&mut self, caller: &Caller, range: Range<u64>, as_spare: bool) -> Result<()> {
        let store = self.pages(u64::MAX)?.clone();
        let is_spilled = |page| self.spilled.as_ref().is_some_and(|it| it.holds(page));
        let pages = match &mut self.spare {
            _ if !as_spare => &*store,
            Some(spare) => spare,
            none => {
                let spare = Pages::new()?;
                spare.resize(Pages::MAX_SIZE)?;
                none.insert(Box::new(spare))
            }
        };
        let first = range.start - range.start % PAGE_SIZE;
        (first..range.end)
            .step_by(PAGE_SIZE as usize)
            .filter(|&page| !is_spilled(page))
            .try_for_each(|page| {
                caller.check_not_killed()?;
                if let Some(charge) = &mut self.charge {
                    charge.cover(pages, page..page + 1, page + 1)?;
                }
                pages.commit(page)
            })
    }
}

impl Contents {
    /// Takes the memory for a range now, so that writing there cannot fail.
    pub fn allocate(&self, caller: &Caller, range: Range<u64>, keeps_size: bool) -> Result<()> {
        let (mut state, size) = (self.state.lock(), self.size());
        if range.end > Pages::MAX_SIZE {
            return Err(Errno::EFBIG);
        }
        state.check_unsealed(if range.end > size { Seals::GROW } else { Seals::empty() })?;
        let new_size = if keeps_size { size } else { size.max(range.end) };
        let boundary = new_size.next_multiple_of(PAGE_SIZE);
        let (within, beyond) =
            (range.start..range.end.min(boundary), range.start.max(boundary)..range.end);
        if !within.is_empty() {
            state.release_spare(within.clone())?;
        }
        if caller.room_until(range.start, range.end, size)? < range.end {
            return Err(Errno::ENOSPC);
        }
        if range.start > size || !beyond.is_empty() {
            self.may_have_holes.store(true, Relaxed);
        }
        let pages = state.pages(size)?.clone();
        pages.resize(new_size)?;
        let mut parts = [(within, false), (beyond.clone(), true)].into_iter();
        let result = parts.try_for_each(|(part, as_spare)| match part.is_empty() {
            true => Ok(()),
            false => state.commit(caller, part, as_spare),
        });
        match result {
            Ok(()) => self.size.store(new_size, Relaxed),
            Err(_) => pages.resize(size).and_then(|()| state.release_spare(beyond))?,
        }
        state.settle();
        result
    }

    pub fn punch_hole(&self, range: Range<u64>) -> Result<()> {
        let (mut state, size) = (self.state.lock(), self.size());
        state.check_unsealed(WRITE_SEALS)?;
        let whole_pages =
            range.start.next_multiple_of(PAGE_SIZE)..range.end - range.end % PAGE_SIZE;
        state.release_spare(whole_pages)?;
        if range.start >= size {
            return Ok(());
        }
        self.may_have_holes.store(true, Relaxed);
        state.supersede(range.start..range.end.min(size), size)?;
        state.pages(size)?.discard(range.start, range.end - range.start)?;
        state.settle();
        Ok(())
    }
}
