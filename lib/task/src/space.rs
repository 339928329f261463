use core::ops::Range;

use bulkhead_abi::call::{
    Call, MapFlags, MapRequest, MappingInfo, PageInfo, Protection, SURVEY_PAGES, SpaceUsage,
};
use bulkhead_abi::layout::COMMON;

use crate::handle::{capability, create};
use crate::raw::{address_of, call, harmless, query};
use crate::{Budget, Capability, Memory, Result};

capability! {
    /// An address space.
    Space
}

impl Space {
    pub fn new(budget: &Budget) -> Result<Self> {
        create(Call::SpaceCreate, [budget.0])
    }

    pub fn copy_on_write(&self, budget: &Budget) -> Result<Self> {
        create(Call::SpaceClone, [self.0, budget.0])
    }

    /// Rust's own memory is in the common range, so nothing that it refers to changes.
    pub fn enter(&self) -> Result<()> {
        harmless(Call::SpaceEnter, [self.0]).map(drop)
    }

    /// # Safety
    /// No reference may point into what the mapping replaces.
    pub unsafe fn map(&self, request: &MapRequest) -> Result<u64> {
        // SAFETY: the caller's promise.
        unsafe { call(Call::SpaceMap, [self.0, address_of(request)]) }
    }

    /// Maps all of it for reading and writing, wherever there is room in the common range.
    pub fn share(&self, memory: &Memory) -> Result<u64> {
        let request = MapRequest {
            address: COMMON.end,
            size: memory.info()?.size,
            memory: memory.handle(),
            protection: Protection::READ | Protection::WRITE,
            flags: MapFlags::SHARED,
            ..MapRequest::default()
        };
        // SAFETY: the mapping replaces nothing.
        unsafe { self.map(&request) }
    }

    /// # Safety
    /// No reference may point into the range.
    pub unsafe fn unmap(&self, range: Range<u64>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.change(Call::SpaceUnmap, range, 0) }
    }

    /// # Safety
    /// No reference may point into the range.
    pub unsafe fn protect(&self, range: Range<u64>, protection: Protection) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.change(Call::SpaceProtect, range, protection.bits().into()) }
    }

    /// # Safety
    /// No reference may point into the range.
    pub unsafe fn discard(&self, range: Range<u64>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.change(Call::SpaceDiscard, range, 0) }
    }

    /// # Safety
    /// No reference may point into either range.
    pub unsafe fn move_pages(&self, range: Range<u64>, destination: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.change(Call::SpaceMove, range, destination) }
    }

    pub fn populate(&self, range: Range<u64>) -> Result<()> {
        // SAFETY: what the range reads as does not change.
        unsafe { self.change(Call::SpacePopulate, range, 0) }
    }

    unsafe fn change(&self, number: Call, range: Range<u64>, argument: u64) -> Result<()> {
        let size = range.end.wrapping_sub(range.start);
        // SAFETY: the caller's promise.
        unsafe { call(number, [self.0, range.start, size, argument]) }.map(drop)
    }

    /// The first mapping that ends above `address`.
    pub fn mapping_from(&self, address: u64) -> Option<MappingInfo> {
        query(Call::SpaceQuery, |info| [self.0, address, info]).ok().map(|(_, info)| info)
    }

    /// The range must lie within one mapping.
    pub fn tag(&self, range: Range<u64>, tag: u64) -> Result<()> {
        // SAFETY: what the range reads as does not change.
        unsafe { self.change(Call::SpaceTag, range, tag) }
    }

    pub fn usage(&self) -> Result<SpaceUsage> {
        Ok(query(Call::SpaceUsage, |usage| [self.0, usage])?.1)
    }

    /// The first address from there on that has a page.
    pub fn next_page(&self, address: u64) -> Option<u64> {
        harmless(Call::SpaceSeek, [self.0, address]).ok()
    }

    pub fn survey(&self, address: u64) -> Result<[PageInfo; SURVEY_PAGES]> {
        Ok(query(Call::SpaceSurvey, |pages| [self.0, address, pages])?.1)
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let arguments = [self.0, address, buffer.as_mut_ptr() as u64, buffer.len() as u64];
        // SAFETY: only the buffer is written.
        unsafe { call(Call::SpaceRead, arguments) }.map(drop)
    }

    /// # Safety
    /// No reference may point at what is overwritten.
    pub unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let arguments = [self.0, address, bytes.as_ptr() as u64, bytes.len() as u64];
        // SAFETY: the caller's promise.
        unsafe { call(Call::SpaceWrite, arguments) }.map(drop)
    }
}
