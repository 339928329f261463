//! What a Space can tell of its pages.

use bulkhead_kernel_abi::call::{Error, PageFlags, PageInfo, SURVEY_PAGES, SpaceUsage};
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::Space;
use super::space::{State, page_numbers};
use crate::Result;

impl Space {
    pub fn usage(&self) -> SpaceUsage {
        let State { mappings, pages, peak_pages, .. } = &*self.state.lock();
        SpaceUsage {
            mapped: mappings.size,
            peak_mapped: mappings.peak_size,
            writable: mappings.writable_size,
            resident: pages.count() * PAGE_SIZE,
            peak_resident: pages.count().max(*peak_pages) * PAGE_SIZE,
        }
    }

    pub fn next_page(&self, address: u64) -> Result<u64> {
        let index = self.state.lock().pages.first_in(address / PAGE_SIZE..u64::MAX);
        Ok(index.ok_or(Error::Unmapped)? * PAGE_SIZE)
    }

    pub fn survey(&self, address: u64) -> Result<[PageInfo; SURVEY_PAGES]> {
        let State { mappings, pages, .. } = &*self.state.lock();
        let (mapping, mut survey) = (mappings.at(address)?, [PageInfo::default(); _]);
        let indices = address / PAGE_SIZE..page_numbers(&mapping.range).end;
        for (info, index) in survey.iter_mut().zip(indices) {
            let is_backed = mapping.source.as_ref().is_some_and(|source| {
                source.memory.has_page(source.shift.wrapping_add(index * PAGE_SIZE) / PAGE_SIZE)
            });
            info.flags.set(PageFlags::BACKED, is_backed);
            let Some(is_private) = pages.get(index).map(|page| page.is_private()) else { continue };
            info.flags.insert(PageFlags::PRESENT);
            info.flags.set(PageFlags::PRIVATE, is_private);
            // A page that is not private has its Memory for one holder.
            info.sharers = pages.holders(index).saturating_sub((!is_private).into()) as u32;
        }
        Ok(survey)
    }
}
