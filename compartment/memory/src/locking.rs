//! `mlock` and its relatives. No page is ever taken from a process, so to lock one is only to fetch
//! it, and to count it against `RLIMIT_MEMLOCK`.

use core::ops::Range;

use bulkhead_abi::call::MappingInfo;
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::{Errno, Result};
use bulkhead_task::Error;
use bulkhead_vfs::flags;
use linux_raw_sys::general::{MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT};

use crate::space::{Layout, pages};
use crate::{AddressSpace, Allowance, Marks};

flags! { LockAllFlags { CURRENT = MCL_CURRENT, FUTURE = MCL_FUTURE, ONFAULT = MCL_ONFAULT } }

impl Allowance {
    pub(crate) fn check_may_lock(&self) -> Result<()> {
        if self.locked == 0 { Err(Errno::EPERM) } else { Ok(()) }
    }
}

/// These calls take any address, and mean the pages that the bytes lie in.
fn pages_around(address: u64, size: u64) -> Result<Range<u64>> {
    address.checked_add(size).ok_or(Errno::EINVAL)?;
    pages(address - address % PAGE_SIZE, size + address % PAGE_SIZE, Errno::ENOMEM)
}

fn locks(on_fault: bool) -> Marks {
    if on_fault { Marks::LOCKS } else { Marks::LOCKED }
}

impl AddressSpace {
    fn locked_in(&self, range: Range<u64>) -> u64 {
        let locked = self.parts(range).filter(|part| Marks::of(part).contains(Marks::LOCKED));
        locked.map(|part| part.end - part.start).sum()
    }

    /// Whether `size` more bytes may be locked, in place of those that are in `instead`.
    #[cold]
    pub(crate) fn may_lock(&self, size: u64, instead: Range<u64>, allowance: &Allowance) -> bool {
        allowance.locked == u64::MAX
            || self.locked_in(PRIVATE) - self.locked_in(instead) + size <= allowance.locked
    }

    fn set_locks(&self, layout: &mut Layout, part: &MappingInfo, locks: Marks) -> Result<()> {
        if Marks::of(part).intersects(Marks::SPECIAL) {
            return Ok(());
        }
        self.mark(layout, part, Marks::LOCKS, locks)
    }

    pub fn lock(
        &self,
        address: u64,
        size: u64,
        on_fault: bool,
        allowance: &Allowance,
    ) -> Result<()> {
        allowance.check_may_lock()?;
        let (range, layout) = (pages_around(address, size)?, &mut *self.layout.lock());
        if !self.may_lock(range.end - range.start, range.clone(), allowance) {
            return Err(Errno::ENOMEM);
        }
        self.for_each_part(range.clone(), &mut |part| {
            self.set_locks(layout, part, locks(on_fault))
        })?;
        if on_fault || range.is_empty() {
            return Ok(());
        }
        let errno = |error| if error == Error::NoMemory { Errno::EAGAIN } else { Errno::ENOMEM };
        self.space.populate(range).map_err(errno)
    }

    pub fn unlock(&self, address: u64, size: u64) -> Result<()> {
        let (range, layout) = (pages_around(address, size)?, &mut *self.layout.lock());
        self.for_each_part(range, &mut |part| self.set_locks(layout, part, Marks::empty()))
    }

    pub fn lock_all(&self, flags: LockAllFlags, allowance: &Allowance) -> Result<()> {
        if !flags
            .only(LockAllFlags::all())?
            .intersects(LockAllFlags::CURRENT | LockAllFlags::FUTURE)
        {
            return Err(Errno::EINVAL);
        }
        allowance.check_may_lock()?;
        let (locks, layout) =
            (locks(flags.contains(LockAllFlags::ONFAULT)), &mut *self.layout.lock());
        let locks_now = flags.contains(LockAllFlags::CURRENT);
        if locks_now && self.usage_in(layout).mapped > allowance.locked {
            return Err(Errno::ENOMEM);
        }
        layout.future_locks =
            if flags.contains(LockAllFlags::FUTURE) { locks } else { Marks::empty() };
        if locks_now {
            let (unreached, reached) = (layout.stack.start, self.stack_reached(layout));
            // As on Linux, no failure from here on is told.
            for part in self.parts(0..unreached).chain(self.parts(reached..PRIVATE.end)) {
                if self.set_locks(layout, &part, locks).is_ok() && locks == Marks::LOCKED {
                    let _ = self.space.populate(part.start..part.end);
                }
            }
        }
        Ok(())
    }

    pub fn unlock_all(&self) -> Result<()> {
        let layout = &mut *self.layout.lock();
        layout.future_locks = Marks::empty();
        self.parts(PRIVATE).try_for_each(|part| self.set_locks(layout, &part, Marks::empty()))
    }
}
