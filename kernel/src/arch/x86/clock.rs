//! The monotonic clock: the time-stamp counter, measured against the interrupt controller's timer.

use core::arch::asm;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bulkhead_kernel_abi::boot::TscScale;

use super::apic;

const CALIBRATION_TIME: u32 = 1_000_000;

static BASE: AtomicU64 = AtomicU64::new(0);
static MULTIPLIER: AtomicU64 = AtomicU64::new(0);

#[inline]
fn counter() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: this only reads the counter. The fence keeps it from being read early.
    unsafe { asm!("lfence", "rdtsc", out("eax") low, out("edx") high, options(nostack)) };
    u64::from(high) << 32 | u64::from(low)
}

/// Nanoseconds since boot.
#[inline]
pub fn now() -> u64 {
    let ticks = counter().wrapping_sub(BASE.load(Relaxed));
    ((u128::from(ticks) * u128::from(MULTIPLIER.load(Relaxed))) >> 32) as u64
}

/// Both clocks at one moment. The host may pause us anywhere, so this takes the quickest of several.
fn sample() -> (u64, u32) {
    let attempts = (0..16).map(|_| {
        let (before, remaining, after) = (counter(), apic::timer_remaining(), counter());
        (after - before, (before.midpoint(after), remaining))
    });
    attempts.min().unwrap_or_default().1
}

pub fn calibrate() -> TscScale {
    loop {
        apic::set_timer(u64::MAX);
        let (base, start) = sample();
        while apic::timer_remaining() > start.saturating_sub(CALIBRATION_TIME) {}
        let (ticks, end) = sample();
        // If the timer has run out, the host paused us for seconds.
        if end != 0 {
            let multiplier = (u64::from(start - end) << 32) / (ticks - base);
            BASE.store(base, Relaxed);
            MULTIPLIER.store(multiplier, Relaxed);
            return TscScale { base, multiplier };
        }
    }
}
