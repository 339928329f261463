//! What is mapped, and which of it has pages.

use core::ops::Range;

use bulkhead_abi::call::{MapFlags, PageFlags, PageInfo, Protection, SURVEY_PAGES, SpaceUsage};
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::{Errno, Result, UserAddress};

use crate::space::{Layout, pages};
use crate::{AddressSpace, Marks, Object};

const SURVEY_SIZE: u64 = SURVEY_PAGES as u64 * PAGE_SIZE;

pub struct Mapping<'a> {
    pub range: Range<u64>,
    pub offset: u64,
    pub protection: Protection,
    pub is_shared: bool,
    pub marks: Marks,
    pub object: Option<&'a Object>,
    pub label: Option<&'a [u8]>,
}

/// The pages that a process has, in bytes. Each is of one of the first three kinds.
#[derive(Clone, Copy, Default)]
pub struct Census {
    /// The image's. They are the host's own, and cost the compartment nothing.
    pub sealed: u64,
    /// Those of files that were written, and of shared memory.
    pub stored: u64,
    pub anonymous: u64,
    /// Of the last two kinds: those that no other process has.
    pub exclusive: u64,
    /// With each anonymous or stored page divided among those that have it.
    pub anonymous_share: u64,
    pub stored_share: u64,
}

impl Census {
    pub fn resident(&self) -> u64 {
        self.sealed + self.stored + self.anonymous
    }

    fn count(&mut self, page: &PageInfo) {
        if !page.flags.contains(PageFlags::PRESENT) {
            return;
        }
        let Some(share) = PAGE_SIZE.checked_div(page.sharers.into()) else {
            // Without a Memory behind it, this is the page of zeroes.
            self.sealed += if page.flags.contains(PageFlags::BACKED) { PAGE_SIZE } else { 0 };
            return;
        };
        let (total, shares) = match page.flags.contains(PageFlags::PRIVATE) {
            true => (&mut self.anonymous, &mut self.anonymous_share),
            false => (&mut self.stored, &mut self.stored_share),
        };
        *total += PAGE_SIZE;
        *shares += share;
        self.exclusive += if page.sharers == 1 { PAGE_SIZE } else { 0 };
    }
}

impl AddressSpace {
    pub fn resident(&self) -> u64 {
        self.space.usage().unwrap_or_default().resident
    }

    pub fn peak_resident(&self) -> u64 {
        self.space.usage().unwrap_or_default().peak_resident
    }

    /// The stack counts only as far as it has been reached, and not as writable.
    pub fn usage(&self) -> SpaceUsage {
        self.usage_in(&self.layout.lock())
    }

    pub(crate) fn usage_in(&self, layout: &Layout) -> SpaceUsage {
        let (usage, stack) = (self.space.usage().unwrap_or_default(), &layout.stack);
        let unreached = self.stack_reached(layout) - stack.start;
        SpaceUsage {
            mapped: usage.mapped.saturating_sub(unreached),
            peak_mapped: usage.peak_mapped.saturating_sub(unreached),
            writable: usage.writable.saturating_sub(stack.end - stack.start),
            ..usage
        }
    }

    /// Calls `visit` for each mapping from an address on, for as long as it returns true.
    pub fn visit_mappings(
        &self,
        from: u64,
        visit: &mut dyn FnMut(Mapping) -> Result<bool>,
    ) -> Result<()> {
        let layout = self.layout.lock();
        let unreached = layout.stack.start..self.stack_reached(&layout);
        for mut info in self.parts(from..PRIVATE.end) {
            let (marks, object) = (Marks::of(&info), layout.object_of(&info));
            if marks.contains(Marks::STACK) && info.start == unreached.start {
                info.start = unreached.end;
            }
            let mapping = Mapping {
                range: info.start..info.end,
                offset: if object.is_some() { info.offset } else { 0 },
                protection: info.protection,
                is_shared: info.flags.contains(MapFlags::SHARED) && object.is_some(),
                marks,
                object,
                label: layout.labels.of(marks),
            };
            if !mapping.range.is_empty() && !visit(mapping)? {
                break;
            }
        }
        Ok(())
    }

    /// Adds one mapping's pages. It takes no time for the parts that have none.
    pub fn count_pages(&self, mapping: &Mapping, census: &mut Census) {
        let mut from = mapping.range.start;
        while let Some(next) = self.space.next_page(from).filter(|&next| next < mapping.range.end) {
            self.space.survey(next).iter().flatten().for_each(|page| census.count(page));
            from = next + SURVEY_SIZE;
        }
    }

    /// `None` if nothing is mapped there.
    pub fn page_at(&self, address: u64) -> Option<PageFlags> {
        self.space.survey(address).ok().map(|pages| pages[0].flags)
    }

    /// As `mincore`.
    pub fn write_residency(&self, address: u64, size: u64, vector: UserAddress) -> Result<()> {
        let range = pages(address, size, Errno::ENOMEM)?;
        let mut vector = vector.slice(((range.end - range.start) / PAGE_SIZE) as usize)?;
        let mut next = range.start;
        while next < range.end {
            let end = self.mapping_at(next).ok_or(Errno::ENOMEM)?.end.min(next + SURVEY_SIZE);
            let bytes = self.space.survey(next)?.map(|page| u8::from(!page.flags.is_empty()));
            vector = vector.skip(vector.write(&bytes[..((end - next) / PAGE_SIZE) as usize])?);
            next = end;
        }
        Ok(())
    }
}
