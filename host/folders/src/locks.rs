//! Record locks and flock, which are real on the host.
//!
//! Each owner has an open file description of its own for each file that it has locks on. It closes
//! with the last of them.

use std::collections::BTreeMap;
use std::fs::File;

use bulkhead_abi::fuse::{FLOCK, LOCK_END, Lock, Locking};
use rustix::fs::{self, FlockOperation, OFlags};
use rustix::io::{Errno, Result};

use crate::descriptors::Ticket;
use crate::handles::Handle;
use crate::host::{self, Identity};
use crate::ranges::{self, READ, UNLOCK, WRITE};
use crate::{Folder, sys};

const MOST_RANGES: usize = 16_384;

#[derive(Default)]
pub struct Locks {
    /// By file and owner. A lock may outlast its node.
    holders: BTreeMap<(Identity, u64), Holder>,
    ranges: usize,
}

struct Holder {
    file: File,
    ranges: Vec<Lock>,
    _ticket: Ticket,
}

impl Holder {
    /// `count` is the number of the grant's ranges.
    fn change(&mut self, lock: Lock, count: &mut usize) -> Result<()> {
        let ranges = ranges::after(&self.ranges, lock);
        let new_count = *count - self.ranges.len() + ranges.len();
        if new_count > MOST_RANGES {
            return Err(Errno::NOLCK);
        }
        sys::set_lock(&self.file, &lock)?;
        (self.ranges, *count) = (ranges, new_count);
        Ok(())
    }
}

impl Folder {
    pub(crate) fn get_lock(&mut self, request: Locking) -> Result<Lock> {
        let lock = checked(request.lock)?;
        let handle = self.handles.get(request.handle)?;
        let identity = self.nodes.get(handle.node)?.identity;
        let own = self.locks.holders.get(&(identity, request.owner));
        let found = sys::get_lock(own.map_or(&*handle.file, |holder| &holder.file), &lock)?;

        let holders = self.locks.holders.range((identity, 0)..=(identity, u64::MAX));
        let ours = holders
            .filter(|((_, owner), _)| *owner != request.owner)
            .flat_map(|(_, holder)| &holder.ranges)
            .find(|held| (held.start, held.end, held.kind) == (found.start, found.end, found.kind));
        Ok(ours.copied().unwrap_or(found))
    }

    pub(crate) fn set_lock(&mut self, request: Locking) -> Result<()> {
        let handle = self.handles.get(request.handle)?;
        if request.flags & FLOCK != 0 {
            return flock(&handle.file, request.lock.kind);
        }
        let lock = checked(request.lock)?;
        if [(READ, OFlags::WRONLY), (WRITE, OFlags::RDONLY)].contains(&(lock.kind, handle.access)) {
            return Err(Errno::BADF);
        }
        let key = (self.nodes.get(handle.node)?.identity, request.owner);
        let mut holder = match self.locks.holders.remove(&key) {
            Some(holder) => holder,
            None if lock.kind == UNLOCK => return Ok(()),
            None => self.new_holder(handle)?,
        };
        let result = holder.change(lock, &mut self.locks.ranges);
        if !holder.ranges.is_empty() {
            self.locks.holders.insert(key, holder);
        }
        result
    }

    fn new_holder(&self, handle: &Handle) -> Result<Holder> {
        let _ticket = self.allowance.take().map_err(|_| Errno::NOLCK)?;
        // The owner's next lock may be of the other kind, and come through another handle.
        let widest = if self.is_read_only { OFlags::RDONLY } else { OFlags::RDWR };
        let file = host::reopen(&handle.file, widest)
            .or_else(|_| host::reopen(&handle.file, handle.access))?;
        Ok(Holder { file, ranges: Vec::new(), _ticket })
    }
}

fn checked(lock: Lock) -> Result<Lock> {
    let is_sound = lock.start <= lock.end && lock.end <= LOCK_END;
    if is_sound && matches!(lock.kind, READ | WRITE | UNLOCK) {
        Ok(lock)
    } else {
        Err(Errno::INVAL)
    }
}

fn flock(file: &File, kind: u32) -> Result<()> {
    let operation = match kind {
        READ => FlockOperation::NonBlockingLockShared,
        WRITE => FlockOperation::NonBlockingLockExclusive,
        UNLOCK => FlockOperation::NonBlockingUnlock,
        _ => return Err(Errno::INVAL),
    };
    fs::flock(file, operation)
}
