//! What Rust needs in order to run here, and the memory that is mapped for good.

use core::alloc::{GlobalAlloc, Layout};
use core::mem::{ManuallyDrop, offset_of};
use core::sync::atomic::AtomicU64;

use bulkhead_abi::boot::ClockPage;
use bulkhead_abi::call::{Handle, MapFlags, MapRequest, Protection};
use bulkhead_abi::layout::{COMMON, PAGE_SIZE};
use bulkhead_base::platform::{PLATFORM, Platform};
use bulkhead_base::{Mutex, Result};
use bulkhead_memory::{SOURCES, Sources};
use bulkhead_task::{Capability, Grants, Heap, Memory, Space};
use bulkhead_vfs::ImageNumber;

/// In a guard of the first stack slot, where it needs no page table of its own.
const CLOCK_PAGE: u64 = COMMON.start;

struct Allocator(Mutex<Heap>);

#[cfg_attr(target_os = "none", global_allocator)]
static ALLOCATOR: Allocator = Allocator(Mutex::new(Heap::EMPTY));

// SAFETY: the heap hands out blocks that fit their layouts, and do not overlap.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.lock().allocate(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.0.lock().free(block, layout) }
    }
}

#[cfg(target_os = "none")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    use core::fmt::Write;

    use bulkhead_abi::launch::OutcomeKind;

    // Stable Rust reports a failed allocation in no other way.
    let mut text = crate::last_words::LastWords::default();
    let _ = writeln!(text, "{}", info.message());
    if text.starts_with("memory allocation of") {
        bulkhead_process::end_compartment(OutcomeKind::OutOfMemory, 0);
    }
    let _ = info.location().map(|place| writeln!(text, "  in {place}"));
    let _ = bulkhead_task::write_backtrace(&mut text, "personality");
    text.send();
    bulkhead_process::end_compartment(OutcomeKind::Crashed, 0)
}

/// Returns the address: `address` itself with `EXACT`, or else some place below it.
fn map_for_good(
    common: &Space,
    memory: &Memory,
    size: u64,
    address: u64,
    flags: MapFlags,
) -> Result<u64> {
    let (size, memory, flags) =
        (size.next_multiple_of(PAGE_SIZE), memory.handle(), flags | MapFlags::SHARED);
    let request = MapRequest {
        address,
        size,
        memory,
        protection: Protection::READ,
        flags,
        ..MapRequest::default()
    };
    // SAFETY: the mapping replaces nothing.
    Ok(unsafe { common.map(&request) }?)
}

fn map_image(common: &Space, memory: &Memory, size: u64) -> Result<&'static [u8]> {
    let address = map_for_good(common, memory, size, COMMON.end, MapFlags::empty())?;
    // SAFETY: it stays mapped, and never changes.
    Ok(unsafe { core::slice::from_raw_parts(address as *const u8, size as usize) })
}

/// If it fails, the handle stays open, so that it can be tried again.
pub fn add_image(number: ImageNumber, handle: Handle) -> Result<&'static [u8]> {
    let memory = ManuallyDrop::new(Memory::adopt(handle));
    let image = map_image(&PLATFORM.common, &memory, memory.info()?.size)?;
    SOURCES.further_images.lock().insert(number, ManuallyDrop::into_inner(memory));
    Ok(image)
}

pub struct Images {
    pub root: &'static [u8],
    /// A function's.
    pub code: Option<&'static [u8]>,
}

pub fn start(grants: Grants) -> Result<Images> {
    let (common, budget): (Space, _) = (grants.take("space"), grants.take("budget"));
    ALLOCATOR.0.lock().start(&common);
    SOURCES.set(Sources {
        image: grants.take("image"),
        further_images: Mutex::default(),
        program: grants.take("program"),
        clock: grants.take("clock"),
        node_memory: grants.value("node memory"),
    });
    let clock = map_for_good(&common, &SOURCES.clock, PAGE_SIZE, CLOCK_PAGE, MapFlags::EXACT)?;
    // SAFETY: it stays mapped. Only its offset ever changes, and in one aligned store.
    let (scale, realtime_offset) = unsafe {
        let offset = (clock + offset_of!(ClockPage, realtime_offset) as u64) as *const AtomicU64;
        ((*(clock as *const ClockPage)).scale, &*offset)
    };
    let root = map_image(&common, &SOURCES.image, grants.value("image size"))?;
    let cpu_set = grants.value("cpu set");
    PLATFORM.set(Platform {
        budget,
        common,
        event_bell: grants.take("bell"),
        cpus: cpu_set.count_ones(),
        cpu_set,
        scale,
        realtime_offset,
    });
    let code = grants.find("code").map(ManuallyDrop::<Memory>::new);
    let code = code.map(|code| add_image(ImageNumber::CODE, code.handle()));
    Ok(Images { root, code: code.transpose()? })
}
