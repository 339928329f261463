use bulkhead_abi::boot::TscScale;

/// The monotonic clock.
#[inline]
pub fn nanoseconds(scale: &TscScale) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: this only reads the counter. The fence keeps it from being read early.
    unsafe {
        core::arch::asm!("lfence", "rdtsc", out("eax") low, out("edx") high, options(nostack));
    }
    let ticks = (u64::from(high) << 32 | u64::from(low)).wrapping_sub(scale.base);
    ((u128::from(ticks) * u128::from(scale.multiplier)) >> 32) as u64
}
