//! The size of a tmpfs. As on Linux it counts the pages of regular files, and not their holes.
// GAP: a store through a mapping fills a hole unasked, where Linux sends `SIGBUS` if there is no
// room. The page counts only once the file is resized.

use alloc::sync::Arc;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Pages, Result};
use bulkhead_image::PAGE_SIZE;

use crate::Capacity;

pub(crate) struct Quota {
    size: u64,
    used: AtomicU64,
}

impl Quota {
    pub fn new(size: u64) -> Arc<Self> {
        let size = size.min(i64::MAX as u64).next_multiple_of(PAGE_SIZE);
        Arc::new(Self { size, used: 0.into() })
    }

    pub fn capacity(&self) -> Capacity {
        Capacity { total: self.size, free: self.size.saturating_sub(self.used.load(Relaxed)) }
    }

    /// Returns how much of it there was.
    fn take(&self, wanted: u64) -> u64 {
        let granted = |used: u64| wanted.min(self.size.saturating_sub(used));
        let (Ok(used) | Err(used)) =
            self.used.fetch_update(Relaxed, Relaxed, |used| Some(used + granted(used)));
        granted(used)
    }
}

/// One file's part of a quota.
pub(super) struct Charge {
    quota: Arc<Quota>,
    bytes: u64,
}

impl Charge {
    pub fn new(quota: &Arc<Quota>) -> Self {
        Self { quota: quota.clone(), bytes: 0 }
    }

    /// Pays for the holes in a range, and returns how far it could: past the start, or it fails.
    pub fn cover(&mut self, pages: &Pages, range: Range<u64>, size: u64) -> Result<u64> {
        let mut at = range.start - range.start % PAGE_SIZE;
        while at < range.end {
            let data = Some(at).filter(|&at| at < size).map(|at| pages.next_data(at));
            let hole_end = data.filter(|&data| data < size).unwrap_or(u64::MAX).min(range.end);
            let wanted = hole_end.next_multiple_of(PAGE_SIZE) - at;
            let granted = self.quota.take(wanted);
            self.bytes += granted;
            if granted < wanted {
                return Some(at + granted).filter(|&end| end > range.start).ok_or(Errno::ENOSPC);
            }
            at += wanted + PAGE_SIZE;
        }
        Ok(range.end)
    }

    pub fn settle(&mut self, bytes: u64) {
        self.quota.used.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.settle(0);
    }
}
