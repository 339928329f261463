//! Keeping one Domain's speculation from steering or sampling another's, as far as the CPU can.
//!
//! SDM 4 has the registers, and AMD's manual (volume 2, section 3.2.9) its own way of listing them.

use core::arch::asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::instructions::{EFER, PLAIN_EFER, write_msr};

const SPEC_CTRL: u32 = 0x48;
const PRED_CMD: u32 = 0x49;

static HAS_BARRIER: AtomicBool = AtomicBool::new(false);
static CLEARS_BUFFERS: AtomicBool = AtomicBool::new(false);

/// Turns on what can stay on: predictions that ring 3 or a sibling cannot train, and no speculative
/// bypass of stores.
pub fn restrict() {
    let amds = |leaf| (__cpuid(0x8000_0000).eax >= leaf).then(|| __cpuid(leaf));
    let (intel, amd) = (__cpuid_count(7, 0).edx, amds(0x8000_0008).map_or(0, |it| it.ebx));
    let has = |intels: u32, amds: u32| (intel >> intels | amd >> amds) & 1 != 0;
    HAS_BARRIER.store(has(26, 12), Relaxed);
    CLEARS_BUFFERS.store(intel >> 10 & 1 != 0, Relaxed);
    let is_automatic = amds(0x8000_0021).is_some_and(|it| it.eax >> 8 & 1 != 0);
    // IBRS, STIBP and SSBD; and BHI_DIS_S.
    let control = u64::from(has(26, 14) && !is_automatic)
        | u64::from(has(27, 15)) << 1
        | u64::from(has(31, 24)) << 2
        | u64::from(__cpuid_count(7, 0).eax >= 2 && __cpuid_count(7, 2).edx >> 4 & 1 != 0) << 10;
    // SAFETY: the CPU has each of these.
    unsafe {
        write_msr(EFER, PLAIN_EFER | u64::from(is_automatic) << 21);
        if control != 0 {
            write_msr(SPEC_CTRL, control);
        }
    }
}

/// For a CPU that goes from one Domain to another. It forgets the targets of branches and returns,
/// and what its buffers held.
pub fn separate_domains() {
    if HAS_BARRIER.load(Relaxed) {
        // SAFETY: the CPU has that register. The calls' return addresses are taken off the stack.
        unsafe {
            write_msr(PRED_CMD, 1);
            asm!(".rept 32", "call 2f", "int3", "2:", ".endr", "add rsp, 256", "lfence");
        }
    }
    if CLEARS_BUFFERS.load(Relaxed) {
        // SAFETY: it only reads the selector of a writable segment.
        unsafe {
            asm!("verw [{}]", in(reg) &(super::descriptors::KERNEL_DATA as u16), options(nostack))
        };
    }
}

/// Gives `index` if it is below `bound`, and otherwise zero, even under speculation.
#[inline]
pub fn confine(mut index: u64, bound: u64) -> u64 {
    // SAFETY: it only computes.
    unsafe {
        asm!(
            "cmp {index}, {bound}", "cmovae {index}, {zero}",
            index = inout(reg) index, bound = in(reg) bound, zero = in(reg) 0u64, options(pure, nomem, nostack),
        );
    }
    index
}
