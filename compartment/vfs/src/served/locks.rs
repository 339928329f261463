//! Locks that a server keeps, because other compartments or the host's programs must see them.
// GAP: a wait for one is a poll, so it is not fair, and no deadlock is found.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::fuse::{FLOCK, Lock, Locking, Operation};
use bulkhead_base::{Deadline, Errno, Result, WaitQueue};
use linux_raw_sys::general::{F_RDLCK, F_UNLCK, F_WRLCK};

use super::{Handle, Message};
use crate::{Caller, LockKind, OpenFile, RecordLock};

/// The pause between two attempts doubles from the first to the second.
const PAUSES: (u64, u64) = (500_000, 20_000_000);

/// Cuts the pauses short for a lock that this compartment has held.
static RELEASED: WaitQueue = WaitQueue::new();

/// A lock, or with no kind its end.
pub(crate) struct Wish {
    /// `None` for flock(2).
    pub owner: Option<u64>,
    pub kind: Option<LockKind>,
    pub range: Range<u64>,
    pub process_id: Option<u32>,
}

impl OpenFile {
    #[inline]
    pub(crate) fn lock_server(&self) -> Option<&Handle> {
        self.handle().filter(|it| it.served().is_ok_and(|it| !it.connection.terms.is_program))
    }
}

impl Handle {
    fn about_lock(&self, operation: Operation, wish: &Wish) -> Result<Message<'static, 'static>> {
        let kind = match wish.kind {
            Some(LockKind::Shared) => F_RDLCK,
            Some(LockKind::Exclusive) => F_WRLCK,
            None => F_UNLCK,
        };
        let (start, end, pid) =
            (wish.range.start, wish.range.end - 1, wish.process_id.unwrap_or(0));
        let (owner, flags) = wish.owner.map_or((0, FLOCK), |owner| (owner, 0));
        let lock = Lock { start, end, kind, pid };
        let locking = Locking { handle: self.number(), owner, lock, flags, unused: 0 };
        Ok(self.served()?.message(operation).with(&locking))
    }

    pub fn try_lock(&self, wish: &Wish) -> Result<()> {
        let (served, node) = (self.served()?, &self.tap.node);
        node.has_locks.store(true, Relaxed);
        // What was stored under a lock is for its next holder to see, and the other way round.
        let is_loose = !served.connection.terms.is_coherent;
        if let (Some(mirror), None, true) = (node.mirror(), wish.kind, is_loose) {
            // The lock must go even if the disk is full.
            let _ = mirror.lock().write_back(0..u64::MAX);
        }
        served.connection.ask::<()>(self.about_lock(Operation::SetLock, wish)?)?;
        if wish.kind != Some(LockKind::Exclusive) {
            RELEASED.wake_all();
        }
        if wish.kind.is_some() && is_loose {
            served.expire();
            let _ = node.catch_up();
        }
        Ok(())
    }

    pub fn lock(&self, caller: &Caller, wish: &Wish, waits: bool) -> Result<()> {
        let mut pause = PAUSES.0;
        loop {
            let attempt =
                || Some(self.try_lock(wish)).filter(|it| !waits || *it != Err(Errno::EAGAIN));
            match RELEASED.wait_for(&caller.sleeper, Deadline::after(pause), attempt) {
                Err(Errno::ETIMEDOUT) => pause = (2 * pause).min(PAUSES.1),
                result => return result?,
            }
        }
    }

    pub fn conflicting_lock(&self, wish: &Wish) -> Result<Option<RecordLock>> {
        let Lock { start, end, kind, pid } =
            self.served()?.connection.ask(self.about_lock(Operation::GetLock, wish)?)?;
        let kind = match kind {
            F_UNLCK => return Ok(None),
            F_RDLCK => LockKind::Shared,
            _ => LockKind::Exclusive,
        };
        let end = end.saturating_add(1).min(RecordLock::END);
        Ok(Some(RecordLock {
            kind,
            range: start.min(end)..end,
            process_id: (pid != 0).then_some(pid),
        }))
    }
}
