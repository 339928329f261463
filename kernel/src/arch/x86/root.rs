//! The root page table that a CPU has loaded, and its TLB.
//!
//! A guarded thread runs on the CPU's own *shadow* root, which has a Space's private range and not
//! its common one. The shadow is only a cache of the real root's entries, so whatever makes the TLB
//! forget an entry renews the shadow's too.

use core::arch::asm;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bulkhead_kernel_abi::layout::{COMMON, PAGE_SIZE};

use super::memory::{KERNEL_ROOT, Table, kernel_entries, pointer_to};
use crate::arch::{PerCpu, cpus_in as bits_of, per_cpu};
use crate::pages::Physical;

const SLOT_SHIFT: u32 = 39;
const COMMON_SLOT: usize = (COMMON.start >> SLOT_SHIFT) as usize;
/// The last of these ends with the common range's entry, which no shadow ever gets.
const PRIVATE_LINES: usize = (COMMON_SLOT + 1) / 8;
const _: () = assert!(COMMON_SLOT % 8 == 7);

struct Shadow {
    /// The root that it stands in for, or zero while it is not loaded.
    original: AtomicU64,
    /// One bit for each run of eight entries that may be in use.
    lines: AtomicU64,
}

static SHADOWS: PerCpu<Shadow> =
    per_cpu!(Shadow { original: AtomicU64::new(0), lines: AtomicU64::new(0) });
static TABLES: PerCpu<Table> = per_cpu!(Table::new());

fn load(root: u64) {
    // SAFETY: every root holds the kernel's half.
    unsafe { asm!("mov cr3, {}", in(reg) root, options(nostack)) };
}

/// Switches to a Space's tables, or to the kernel's own.
pub fn load_tables(root: Option<Physical>) {
    SHADOWS.mine().original.store(0, Relaxed);
    load(root.map_or_else(|| KERNEL_ROOT.load(Relaxed), |root| root.0));
}

/// Renews one run of eight entries.
#[inline]
fn renew(root: u64, line: usize) {
    // SAFETY: a Space outlives its being loaded.
    let original = unsafe { &*pointer_to(Physical(root)).cast::<Table>() };
    let (shadow, first) = (TABLES.mine(), 8 * (line % PRIVATE_LINES));
    let copy = |slot: usize| shadow.0[slot].store(original.0[slot].load(Relaxed), Relaxed);
    (0..7).for_each(|offset| copy(first + offset));
    if first + 7 != COMMON_SLOT {
        copy(first + 7);
    }
}

/// Switches to the shadow of `root`, which is loaded, and uses no entry outside `lines`.
#[inline]
pub fn guard(root: Physical, lines: u64) {
    // Only this CPU touches these, so they need no atomic exchange.
    let shadow = SHADOWS.mine();
    bits_of(lines | shadow.lines.load(Relaxed)).for_each(|line| renew(root.0, line));
    shadow.lines.store(lines, Relaxed);
    let was_loaded = shadow.original.load(Relaxed) != 0;
    shadow.original.store(root.0, Relaxed);
    if !was_loaded {
        kernel_entries()
            .into_iter()
            .for_each(|(slot, entry)| TABLES.mine().0[slot].store(entry, Relaxed));
        load(TABLES.mine().address());
    }
}

/// Goes back to the real root. False if that was loaded already.
#[inline]
pub fn unguard() -> bool {
    let original = SHADOWS.mine().original.load(Relaxed);
    if original != 0 {
        load_tables(Some(Physical(original)));
    }
    original != 0
}

pub fn forget_page(number: u64) {
    let (shadow, line) = (SHADOWS.mine(), ((number * PAGE_SIZE) >> SLOT_SHIFT) as usize / 8);
    if let original @ 1.. = shadow.original.load(Relaxed) {
        shadow.lines.fetch_or(1 << (line % PRIVATE_LINES), Relaxed);
        renew(original, line);
    }
    // SAFETY: flushing is always harmless.
    unsafe { asm!("invlpg [{}]", in(reg) number * PAGE_SIZE, options(nostack)) };
}

pub fn forget_all_pages() {
    if !unguard() {
        // SAFETY: as above.
        unsafe { asm!("mov {0}, cr3", "mov cr3, {0}", out(reg) _, options(nostack)) };
    }
}
