//! Keeps the stack, which grows at a peer's wish, out of the memory that the personality holds back
//! for itself.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::call::HEADROOM;
use bulkhead_base::Container;
use bulkhead_base::{Errno, Result};

/// How much may be taken between two looks at the Budget.
const STRIDE: usize = 32 << 10;

/// Changed only under the stack's lock.
static LEFT: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn claim(bytes: usize) -> Result<()> {
    let left = LEFT.load(Relaxed).checked_sub(bytes).map_or_else(|| renew(bytes), Ok)?;
    LEFT.store(left, Relaxed);
    Ok(())
}

fn renew(bytes: usize) -> Result<usize> {
    let usage = Container::FIRST.usage();
    let wanted = usage.memory + (bytes + STRIDE) as u64 + HEADROOM;
    if wanted <= usage.limit { Ok(STRIDE) } else { Err(Errno::ENOBUFS) }
}
