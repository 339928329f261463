//! The vDSO: a one-page shared object that reads the clocks without a system call.

use core::mem::offset_of;

use bulkhead_abi::boot::ClockPage;
use bulkhead_abi::call::{MapFlags, MapRequest, Protection};
use bulkhead_abi::layout::{PAGE_SIZE, PROGRAM_BASE};
use bulkhead_base::Result;
use bulkhead_task::Capability;

use crate::{AddressSpace, Marks, SOURCES};

core::arch::global_asm!(
    include_str!("vdso.s"),
    base = const offset_of!(ClockPage, scale.base),
    multiplier = const offset_of!(ClockPage, scale.multiplier),
    realtime_offset = const offset_of!(ClockPage, realtime_offset),
);

unsafe extern "C" {
    static vdso_start: u8;
}

/// Maps the clock page and then the vDSO somewhere below `top`, and returns the latter's address.
pub fn map(memory: &AddressSpace, top: u64) -> Result<u64> {
    let (size, protection) = (2 * PAGE_SIZE, Protection::READ);
    let request = MapRequest {
        address: top,
        size,
        memory: SOURCES.clock.handle(),
        offset: 0,
        protection,
        flags: MapFlags::SHARED,
        tag: Marks::CLOCK.bits(),
    };
    Ok(memory.raw_map(&MapRequest {
        address: memory.raw_map(&request)? + PAGE_SIZE,
        size: PAGE_SIZE,
        memory: SOURCES.program.handle(),
        offset: (&raw const vdso_start as u64).wrapping_sub(PROGRAM_BASE),
        protection: Protection::READ | Protection::EXECUTE,
        flags: MapFlags::REPLACE,
        tag: Marks::VDSO.bits(),
    })?)
}
