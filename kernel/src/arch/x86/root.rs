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

fn renew(root: u64, slots: impl Iterator<Item = usize>) {
    // SAFETY: a Space outlives its being loaded.
    let (original, shadow) =
        (unsafe { &*pointer_to(Physical(root)).cast::<Table>() }, TABLES.mine());
    for slot in slots.filter(|&slot| slot < COMMON_SLOT) {
        shadow.0[slot].store(original.0[slot].load(Relaxed), Relaxed);
    }
}

/// Switches to the shadow of `root`, which is loaded, and uses no entry outside `lines`.
pub fn guard(root: Physical, lines: u64) {
    let shadow = SHADOWS.mine();
    let stale = lines | shadow.lines.swap(lines, Relaxed);
    renew(root.0, bits_of(stale).flat_map(|line| 8 * line..8 * line + 8));
    if shadow.original.swap(root.0, Relaxed) == 0 {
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
    let (shadow, slot) = (SHADOWS.mine(), ((number * PAGE_SIZE) >> SLOT_SHIFT) as usize % 512);
    if let original @ 1.. = shadow.original.load(Relaxed) {
        shadow.lines.fetch_or(1 << (slot / 8), Relaxed);
        renew(original, [slot].into_iter());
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
