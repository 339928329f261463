//! What the boot loader hands over: `hvm_start_info`, from Xen's "x86/HVM direct boot ABI".

use core::ffi::CStr;
use core::ops::Range;

use bulkhead_kernel_abi::boot::PHYSICAL_LIMIT;
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::memory::{self, read_physical};
use crate::arch::Lock;
use crate::pages::Physical;
use crate::pages::free::MAX_RANGES;

const MAGIC: u32 = 0x336e_c578;
const USABLE: u32 = 1;

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct StartInfo {
    magic: u32,
    version: u32,
    _flags: u32,
    module_count: u32,
    modules: u64,
    command_line: u64,
    rsdp: u64,
    regions: u64,
    region_count: u32,
}

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Region {
    start: u64,
    size: u64,
    kind: u32,
}

pub struct Handover {
    pub rsdp: u64,
    pub bundle: Range<u64>,
    pub image_window: Range<u64>,
    pub free: [Range<u64>; MAX_RANGES],
}

static RAM: Lock<[Range<u64>; MAX_RANGES]> = Lock::new([const { 0..0 }; _]);

/// Whether a physical range may be given to ring 3: it is neither RAM nor the interrupt controller.
pub fn is_free_for_devices(range: Range<u64>) -> bool {
    let apart = |other: &Range<u64>| range.end <= other.start || other.end <= range.start;
    let kernel = [0..memory::kernel_end(), super::apic::REGION];
    range.end <= PHYSICAL_LIMIT && RAM.lock().iter().chain(&kernel).all(apart)
}

pub fn read(address: Physical) -> Handover {
    let info: StartInfo = read_physical(address.0);
    assert!(info.magic == MAGIC && info.version >= 1, "not started through PVH");
    assert!(info.module_count == 1, "the bundle of programs is missing");
    let [start, size]: [u64; 2] = read_physical(info.modules);
    let bundle = start..(start + size).next_multiple_of(PAGE_SIZE);

    let regions = (0..u64::from(info.region_count))
        .map(|index| read_physical::<Region>(info.regions + index * size_of::<Region>() as u64))
        .filter(|region| region.kind == USABLE)
        .map(|region| region.start..region.start + region.size);
    RAM.lock().iter_mut().zip(regions.clone()).for_each(|(place, region)| *place = region);
    let around_bundle = regions
        .flat_map(|ram| [ram.start..ram.end.min(bundle.start), ram.start.max(bundle.end)..ram.end])
        .map(|ram| ram.start.max(memory::kernel_end())..ram.end.min(PHYSICAL_LIMIT))
        .map(|ram| ram.start.next_multiple_of(PAGE_SIZE)..ram.end & !(PAGE_SIZE - 1));
    let mut ranges = around_bundle.filter(|ram| !ram.is_empty());
    let free = core::array::from_fn(|_| ranges.next().unwrap_or(0..0));

    let line: [u8; 256] = read_physical(info.command_line);
    let image_window = image_window(&line).expect("the command line lacks images=ADDRESS,SIZE");
    Handover { rsdp: info.rsdp, bundle, image_window, free }
}

fn image_window(line: &[u8]) -> Option<Range<u64>> {
    let line = CStr::from_bytes_until_nul(line).ok()?.to_str().ok()?;
    let value = line.split(' ').find_map(|word| word.strip_prefix("images="))?;
    let mut numbers = value.split(',').map(|number| u64::from_str_radix(number, 16).ok());
    let start = numbers.next()??;
    Some(start..start.checked_add(numbers.next()??)?)
}
