//! Files stop growing a little before the compartment's memory is gone. Otherwise no program could
//! start, not even the one that would remove them, nor the first one after they are restored.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_image::PAGE_SIZE;
use linux_raw_sys::general::CAP_SYS_RESOURCE;

use crate::{Caller, Capacity};

/// Asking the kernel costs a call, so files grow by this much between two.
const UNASKED: u64 = 256 << 10;

#[derive(Default)]
pub(crate) struct Allowance(AtomicU64);

impl Capacity {
    pub(crate) fn for_files(self) -> Self {
        Self { free: self.free.saturating_sub((self.total / 16).min(2 << 20)), ..self }
    }
}

impl Caller {
    /// How far a write from `start` to `end` may go in a file of `size` bytes: past `start`, or it
    /// fails. As with ext4's reserved blocks, `CAP_SYS_RESOURCE` is exempt.
    #[inline]
    pub(crate) fn room_until(&self, start: u64, end: u64, size: u64) -> Result<u64> {
        let first_new = size.next_multiple_of(PAGE_SIZE).max(start - start % PAGE_SIZE);
        let wanted = end.next_multiple_of(PAGE_SIZE).saturating_sub(first_new);
        let allowance = &self.view.mounts.allowance.0;
        if wanted == 0
            || allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(wanted)).is_ok()
            || self.credentials.is_capable(CAP_SYS_RESOURCE)
        {
            return Ok(end);
        }
        let free = self.view.memory().for_files().free / PAGE_SIZE * PAGE_SIZE;
        allowance.store(free.saturating_sub(wanted).min(UNASKED), Relaxed);
        Some(end.min(first_new + free)).filter(|&end| end > start).ok_or(Errno::ENOSPC)
    }
}
