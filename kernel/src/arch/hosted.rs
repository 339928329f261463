//! A model of the machine, for tests. Each host thread is a CPU, RAM is one large allocation, and
//! ring 3 is a test that fills in registers. `x86` documents each item.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{LazyLock, Once};
use std::time::Instant;

use bulkhead_kernel_abi::call::{Msi, Registers};

use super::{Bounce, Trap, UserFault, Vector};
use crate::pages::{Access, Page, Physical, free};

pub const RAM_SIZE: u64 = 1 << 30;

static RAM: LazyLock<usize> = LazyLock::new(|| {
    let bytes = vec![0u8; RAM_SIZE as usize + 4096].leak();
    bytes.as_mut_ptr().expose_provenance().next_multiple_of(4096)
});
static TAKEN: AtomicU64 = AtomicU64::new(0);

struct Claim(usize);

impl Drop for Claim {
    fn drop(&mut self) {
        TAKEN.fetch_and(!(1 << self.0), SeqCst);
    }
}

thread_local! {
    static CPU: Claim = {
        let claim = |taken: u64| Some(taken | 1 << taken.trailing_ones());
        Claim(TAKEN.fetch_update(SeqCst, SeqCst, claim).unwrap().trailing_ones() as usize)
    };
    static ROOT: Cell<Option<Physical>> = const { Cell::new(None) };
}

pub fn power_on() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let ranges = std::array::from_fn(|index| if index == 0 { 1 << 20..RAM_SIZE } else { 0..0 });
        // SAFETY: once, with memory that nothing else uses.
        unsafe { free::initialise(ranges) };
        Page::initialise();
    });
}

pub fn cpu() -> usize {
    CPU.with(|claim| claim.0)
}

pub fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

pub fn pointer_to(address: Physical) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(*RAM + address.0 as usize)
}

pub fn address_of(pointer: *mut u8) -> Physical {
    Physical((pointer.addr() - *RAM) as u64)
}

pub fn is_free_for_devices(range: std::ops::Range<u64>) -> bool {
    range.end <= 1 << 20
}

pub unsafe fn zero_page(page: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { page.write_bytes(0, 4096) }
}

pub unsafe fn copy_page(to: *mut u8, from: *const u8) {
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(from, 4096) }
}

pub fn kernel_entries() -> [(usize, u64); 2] {
    [(256, 1), (511, 1)]
}

pub fn load_tables(root: Option<Physical>) {
    ROOT.set(root);
}

/// Walks the loaded tables as the CPU would.
fn translate(address: u64, access: Access) -> Option<*mut u8> {
    let needed = if access == Access::Write { 0b111 } else { 0b101 };
    let mut next = ROOT.get()?;
    for shift in [39, 30, 21, 12] {
        // SAFETY: the tables are loaded, so they are not freed before this CPU answers a flush.
        let entry = unsafe {
            &*pointer_to(next).cast::<AtomicU64>().add((address >> shift) as usize % 512)
        };
        let entry = entry.load(SeqCst);
        next = (entry & needed == needed).then_some(Physical(entry & 0x000f_ffff_ffff_f000))?;
    }
    Some(pointer_to(Physical(next.0 + address % 4096)))
}

pub(super) unsafe fn copy_user(
    kernel: *mut u8,
    user: u64,
    size: usize,
    access: Access,
) -> Result<(), UserFault> {
    let mut done = 0;
    while done < size {
        let address = user + done as u64;
        let there = translate(address, access).ok_or(UserFault(address))?;
        let count = (size - done).min(4096 - address as usize % 4096);
        // SAFETY: the caller's promise for one side, and one page on the other.
        unsafe {
            let here = kernel.add(done);
            if access == Access::Write {
                there.copy_from(here, count)
            } else {
                here.copy_from(there, count)
            }
        }
        done += count;
    }
    Ok(())
}

pub fn relax() {
    std::thread::yield_now();
}

// The model has no TLB, no shadow root, no interrupts and no devices.
pub(super) fn forget_page(_: u64) {}
pub(super) fn forget_all_pages() {}
pub fn guard(_: Physical, _: u64) {}
pub fn interrupt(_: usize, _: Vector) {}
pub fn acknowledge(_: Vector) {}
pub fn set_timer(_: u64) {}
pub fn set_bounce(_: Bounce) {}
pub fn separate_domains() {}
pub fn log(_: &[u8]) {}

pub fn confine(index: u64, bound: u64) -> u64 {
    if index < bound { index } else { 0 }
}

pub fn unguard() -> bool {
    false
}

pub fn poll_interrupt() -> Option<Vector> {
    None
}

pub fn wait_for_interrupt() -> Option<Vector> {
    None
}

pub fn msi(vector: Vector) -> Msi {
    Msi { address: 0, data: vector.0.into() }
}

pub fn reset() -> ! {
    panic!("the machine was reset")
}

#[derive(Clone)]
pub struct Context {
    pub registers: Registers,
}

impl Context {
    pub fn new(rip: u64, rsp: u64, rdi: u64) -> Self {
        Context { registers: Registers { rip, rsp, rdi, ..Registers::default() } }
    }

    pub fn save(&mut self) {}
    pub fn restore(&self) {}

    pub fn enter(&mut self) -> Trap {
        #[cfg(test)]
        return crate::tests::run_ring_3(&mut self.registers);
        #[cfg(not(test))]
        unreachable!("only tests have a ring 3")
    }
}
