//! Taking pages of a local Memory out of every Space, so that the Memory can drop or replace them.
//!
//! A Memory does not know who maps it, and Spaces lock before Memories. So an eviction fences the
//! Memory, visits each Space of its Domain, and only then makes its change. Meanwhile a fault on that
//! Memory waits, as does anything that would carry pages to a place that has been visited already.

use core::ops::Range;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::{Memory, Space};
use crate::pages::Ref;
use crate::{Result, Stop, in_batches};

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Drops the pages, and sets the size.
    Shrink(u64),
    Discard,
    /// Replaces one page, which a clone has too, by a copy.
    Unshare,
}

pub struct Eviction {
    memory: Ref<Memory>,
    pages: Range<u64>,
    purpose: Purpose,
    /// The Domain's common Space, once the fence is up.
    fenced: Option<Ref<Space>>,
    /// The Space being visited, as a key in the family or zero for the common one, and where in it.
    next: Option<(u64, u64)>,
}

impl Eviction {
    pub fn new(memory: &Ref<Memory>, pages: Range<u64>, purpose: Purpose) -> Self {
        Eviction { memory: memory.clone(), pages, purpose, fenced: None, next: None }
    }

    /// `common` is of the Memory's own Domain.
    pub fn advance(&mut self, common: &Ref<Space>) -> Result<()> {
        let memory = self.memory.clone();
        let paged = memory.local()?;
        if self.fenced.is_none() {
            let mut contents = paged.contents.lock();
            if core::mem::replace(&mut contents.fenced, true) {
                return Err(Stop::Busy);
            }
            common.evictions.fetch_add(1, SeqCst);
            (self.fenced, self.next) = (Some(common.clone()), contents.mapped.then_some((0, 0)));
        }
        in_batches(|| self.visit_next(common))?;

        let contents = &mut *paged.contents.lock();
        match self.purpose {
            Purpose::Unshare => paged.own(contents, self.pages.start).map(drop),
            Purpose::Discard => paged.drop_pages(contents, self.pages.clone()),
            Purpose::Shrink(size) => {
                paged.drop_pages(contents, self.pages.clone()).inspect(|_| contents.size = size)
            }
        }
    }

    /// Deals with one mapping. False once there are no more.
    fn visit_next(&mut self, common: &Ref<Space>) -> Result<bool> {
        let Some((key, address)) = self.next else { return Ok(false) };
        let found = match key {
            0 => Some((0, Some(common.clone()))),
            _ => common.next_in_family(key),
        };
        self.next = match found {
            None => None,
            Some((found, None)) => Some((found + 1, 0)),
            Some((found, Some(space))) => {
                let end = self.evict_from(&space, if found == key { address } else { 0 })?;
                Some(end.map_or((found + 1, 0), |end| (found, end)))
            }
        };
        Ok(true)
    }

    /// Returns the end of the first mapping from `address` on, which it has dealt with.
    fn evict_from(&self, space: &Space, address: u64) -> Result<Option<u64>> {
        let state = &mut *space.state.lock();
        let Some(mapping) = state.mappings.first_from(address) else { return Ok(None) };
        let Range { start, end } = mapping.range;
        let concerned = mapping.source.as_ref().filter(|source| {
            source.memory == self.memory
                && (source.shared || !matches!(self.purpose, Purpose::Unshare))
        });
        if let Some(source) = concerned {
            let first = source.shift.wrapping_add(start);
            let address_of = |page: u64| {
                start + page.saturating_mul(PAGE_SIZE).saturating_sub(first).min(end - start)
            };
            space.drop_pages(state, &(address_of(self.pages.start)..address_of(self.pages.end)))?;
        }
        Ok(Some(end))
    }
}

impl Drop for Eviction {
    fn drop(&mut self) {
        if let (Some(common), Ok(paged)) = (&self.fenced, self.memory.local()) {
            paged.contents.lock().fenced = false;
            common.evictions.fetch_sub(1, SeqCst);
        }
    }
}

impl Space {
    /// Call it with the Spaces in question locked, so that a later eviction waits for those locks.
    pub(super) fn wait_for_evictions(&self) -> Result<()> {
        if self.common_space().evictions.load(SeqCst) == 0 { Ok(()) } else { Err(Stop::Busy) }
    }
}
