//! The kernel's half of every address space, and moving bytes about.
//!
//! | Address | Holds |
//! |---|---|
//! | `DIRECT` | all physical memory; never executable, and read-only where it shows the kernel's code |
//! | `BASE` | the local APIC's page, and from 1 MiB the kernel, none of it writable and executable |
//! | `STACKS` | each CPU's stacks, with an unmapped page below each |

use core::arch::asm;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bulkhead_bytes::try_copy;
use bulkhead_kernel_abi::boot::MAX_CPUS;
use bulkhead_kernel_abi::layout::{COMMON, PAGE_SIZE};

use super::instructions::fault_address;
use crate::arch::UserFault;
use crate::pages::{Access, Physical, free};

const DIRECT: u64 = 0xffff_8000_0000_0000;
pub const BASE: u64 = 0xffff_ffff_8000_0000;
pub const STACKS: u64 = BASE + (2 << 20);
/// From the bottom: a guard, the stack for fatal traps, a guard, the debug trap's stack, a guard,
/// and the main stack.
pub const STACK_STRIDE: u64 = 16 * PAGE_SIZE;
const GUARDS: [u64; 3] = [0, 4, 6];

/// Present, accessed, dirty and global.
const CODE: u64 = 0x161;
const READ_ONLY: u64 = CODE | 1 << 63;
const DATA: u64 = READ_ONLY | 0b10;
const UNCACHED: u64 = 0b11000;
const LARGE: u64 = 1 << 7;
const TABLE: u64 = 0x23;

#[repr(align(4096))]
pub struct Table(pub [AtomicU64; 512]);

impl Table {
    pub const fn new() -> Self {
        Table([const { AtomicU64::new(0) }; 512])
    }

    /// Of a table that is a `static`.
    pub fn address(&self) -> u64 {
        self as *const Table as u64 - BASE
    }

    fn entry(&self) -> u64 {
        self.address() | TABLE
    }

    fn fill(&self, entry: impl Fn(u64) -> u64) {
        self.0.iter().zip(0..).for_each(|(slot, index)| slot.store(entry(index), Relaxed));
    }
}

static TOP: Table = Table::new();
/// Each holds the tables for 512 GiB, the first GiB of that, and the first 2 MiB of that.
static DIRECT_TABLES: [Table; 3] = [const { Table::new() }; 3];
static KERNEL_TABLES: [Table; 3] = [const { Table::new() }; 3];
static STACK_TABLES: [Table; ((MAX_CPUS as u64 * STACK_STRIDE) >> 21) as usize] =
    [const { Table::new() }; _];
pub static KERNEL_ROOT: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    static __text_start: u8;
    static __rodata_start: u8;
    static __data_start: u8;
    static __kernel_end: u8;
}

pub fn kernel_end() -> u64 {
    &raw const __kernel_end as u64 - BASE
}

pub fn map_kernel() {
    let [text, rodata, data] =
        [&raw const __text_start, &raw const __rodata_start, &raw const __data_start]
            .map(|symbol| symbol as u64 - BASE);

    let [gigabytes, megabytes, pages] = &DIRECT_TABLES;
    gigabytes.fill(|index| if index == 0 { megabytes.entry() } else { index << 30 | DATA | LARGE });
    megabytes.fill(|index| if index == 0 { pages.entry() } else { index << 21 | DATA | LARGE });
    pages.fill(|index| {
        index << 12 | if (text..data).contains(&(index << 12)) { READ_ONLY } else { DATA }
    });

    let [gigabytes, megabytes, pages] = &KERNEL_TABLES;
    gigabytes.0[510].store(megabytes.entry(), Relaxed);
    for (slot, table) in megabytes.0.iter().zip([pages].into_iter().chain(&STACK_TABLES)) {
        slot.store(table.entry(), Relaxed);
    }
    pages.fill(|index| match index << 12 {
        0 => super::apic::REGION.start | DATA | UNCACHED,
        page if page < text || page >= kernel_end() => 0,
        page if page < rodata => page | CODE,
        page if page < data => page | READ_ONLY,
        page => page | DATA,
    });

    kernel_entries().into_iter().for_each(|(slot, entry)| TOP.0[slot].store(entry, Relaxed));
    KERNEL_ROOT.store(TOP.entry() & !TABLE, Relaxed);
    super::load_tables(None);
}

pub fn map_stacks(cpu: usize) {
    for page in (0..STACK_STRIDE / PAGE_SIZE).filter(|page| !GUARDS.contains(page)) {
        let index = (cpu as u64 * STACK_STRIDE / PAGE_SIZE + page) as usize;
        STACK_TABLES[index / 512].0[index % 512].store(free::take_forever().0 | DATA, Relaxed);
    }
}

pub fn stack_top(cpu: usize) -> u64 {
    STACKS + (cpu as u64 + 1) * STACK_STRIDE
}

/// The tops of the stacks for fatal traps and for the debug trap.
pub fn trap_stack_tops(cpu: usize) -> [u64; 2] {
    [GUARDS[1], GUARDS[2]].map(|page| stack_top(cpu) - STACK_STRIDE + page * PAGE_SIZE)
}

/// The top-level entries that every address space borrows.
#[inline]
pub fn kernel_entries() -> [(usize, u64); 2] {
    [(256, DIRECT_TABLES[0].entry()), (511, KERNEL_TABLES[0].entry())]
}

#[inline]
pub fn pointer_to(address: Physical) -> *mut u8 {
    (DIRECT + address.0) as *mut u8
}

#[inline]
pub fn address_of(pointer: *mut u8) -> Physical {
    Physical(pointer as u64 - DIRECT)
}

/// For what the firmware and the boot loader have left.
pub fn read_physical<T: zerocopy::FromBytes>(address: u64) -> T {
    // SAFETY: all physical memory is mapped, and any bytes are a `T`.
    unsafe { pointer_to(Physical(address)).cast::<T>().read_unaligned() }
}

/// # Safety
/// The page must be the caller's to overwrite.
pub unsafe fn zero_page(page: *mut u8) {
    // SAFETY: the caller's promise. Under emulation, plain stores beat `rep stosq` several times.
    unsafe {
        asm!(
            "2:",
            ".set at, -128", ".rept 64", "mov [{page} + at], {zero}", ".set at, at + 8", ".endr",
            "add {page}, 512",
            "dec {rounds:e}",
            "jnz 2b",
            page = inout(reg) page.add(128) => _,
            rounds = inout(reg) 8 => _,
            zero = in(reg) 0u64,
            options(nostack),
        );
    }
}

/// # Safety
/// `to` must be a page that is the caller's to overwrite, and `from` a page.
pub unsafe fn copy_page(to: *mut u8, from: *const u8) {
    // SAFETY: the caller's promise.
    unsafe {
        asm!("rep movsq", inout("rdi") to => _, inout("rsi") from => _, inout("rcx") 512u64 => _, options(nostack));
    }
}

/// # Safety
/// `kernel` must be good for `size` bytes, and `user` the start of that many in the lower half.
#[inline]
pub unsafe fn copy_user(
    kernel: *mut u8,
    user: u64,
    size: usize,
    access: Access,
) -> Result<(), UserFault> {
    // This keeps the address in ring 3's half under speculation too, where some of AMD's CPUs
    // overlook the top 16 bits.
    let user = super::confine(user, COMMON.end) as *mut u8;
    let (to, from) = if access == Access::Write { (user, kernel) } else { (kernel, user) };
    // SAFETY: the caller's promise. A fault makes `try_copy` return.
    let result = unsafe {
        asm!("stac", options(nostack));
        let result = try_copy(to, from, size);
        asm!("clac", options(nostack));
        result
    };
    if result < 0 { Err(UserFault(fault_address())) } else { Ok(()) }
}
