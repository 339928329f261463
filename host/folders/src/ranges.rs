//! The ranges that one owner has locked. They are split and merged as Linux does it, so their
//! number is the number of locks that the host's kernel keeps.

use bulkhead_abi::fuse::Lock;

pub const READ: u32 = libc::F_RDLCK as u32;
pub const WRITE: u32 = libc::F_WRLCK as u32;
pub const UNLOCK: u32 = libc::F_UNLCK as u32;

/// What is `held` after a change. No range ends beyond `LOCK_END`.
pub fn after(held: &[Lock], mut change: Lock) -> Vec<Lock> {
    let Lock { start, end, .. } = change;
    let mut ranges = Vec::with_capacity(held.len() + 2);
    for &range in held {
        if range.end + 1 < start || end + 1 < range.start {
            ranges.push(range);
        } else if range.kind == change.kind {
            change.start = change.start.min(range.start);
            change.end = change.end.max(range.end);
        } else {
            if range.start < start {
                ranges.push(Lock { end: range.end.min(start - 1), ..range });
            }
            if range.end > end {
                ranges.push(Lock { start: range.start.max(end + 1), ..range });
            }
        }
    }
    if change.kind != UNLOCK {
        ranges.push(change);
    }
    ranges
}
