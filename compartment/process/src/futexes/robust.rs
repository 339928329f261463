//! The futexes that are woken when a thread ends. See get_robust_list(2) and set_tid_address(2).

use bulkhead_abi::call::WaitFlags;
use bulkhead_base::{Result, UserAddress};
use linux_raw_sys::general::{FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS, ROBUST_LIST_LIMIT};
use zerocopy::FromBytes;

use super::{ANY, Futex};

#[repr(C)]
#[derive(FromBytes)]
pub struct RobustHead {
    first: UserAddress,
    /// From an entry to its futex.
    offset: i64,
    /// An entry that is being added or removed.
    pending: UserAddress,
}

fn wake_one(address: UserAddress) -> Result<()> {
    Futex::new(address, WaitFlags::SHARED)?.wake(1, ANY).map(drop)
}

/// As on Linux, a bad address is ignored.
pub fn wake_id_waiter(address: UserAddress) {
    let _ = address.cast().write(&0u32).and_then(|()| wake_one(address));
}

/// As on Linux, a list that is broken is followed only that far.
pub fn release_robust_futexes(head: UserAddress, id: u32) {
    if !head.is_null() {
        let _ = release_list(head, id);
    }
}

fn release_list(start: UserAddress, id: u32) -> Result<()> {
    // The lowest bit of a link marks priority inheritance.
    let target = |link: UserAddress| UserAddress(link.0 & !1);
    let head: RobustHead = start.cast().read()?;
    let (mut entry, pending) = (target(head.first), target(head.pending));
    for _ in 0..ROBUST_LIST_LIMIT {
        if entry == start {
            break;
        }
        // Once it is released, the entry is someone else's.
        let next = entry.cast().read();
        if entry != pending {
            release(entry.offset(head.offset), id)?;
        }
        entry = target(next?);
    }
    // The thread may have let go of this one, and not yet have woken the next in line.
    if !pending.is_null() && release(pending.offset(head.offset), id)? & FUTEX_TID_MASK == 0 {
        wake_one(pending.offset(head.offset))?;
    }
    Ok(())
}

/// Returns the word's old value.
fn release(address: UserAddress, id: u32) -> Result<u32> {
    Futex::new(address, WaitFlags::SHARED)?;
    let is_held = |word: u32| word & FUTEX_TID_MASK == id;
    let old = address
        .cast::<u32>()
        .update(|old| is_held(old).then_some(old & FUTEX_WAITERS | FUTEX_OWNER_DIED))?;
    if is_held(old) && old & FUTEX_WAITERS != 0 {
        wake_one(address)?;
    }
    Ok(old)
}
