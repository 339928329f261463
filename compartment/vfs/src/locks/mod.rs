//! Advisory file locks: those of flock(2), and the two kinds of record lock in fcntl(2).
//!
//! One table holds all but a folder's or a volume's, since a deadlock can span files. A node says whether it has any, so
//! that closing a file seldom looks here.

mod leases;
mod table;

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::container::qualify;
use bulkhead_base::{Deadline, Errno, Mutex, Result, WaitQueue};

pub use self::leases::LEASE_BREAK_SECONDS;
pub(crate) use self::leases::break_leases;
use self::table::{Holder, Lock, Table};
use crate::node::Node;
use crate::served::Wish;
use crate::{Caller, Descriptors, Device, OpenFile};

static TABLE: Mutex<Table> = Mutex::new(Table::new());
static RELEASED: WaitQueue = WaitQueue::new();

const WHOLE_FILE: Range<u64> = 0..RecordLock::END;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordOwner {
    /// A POSIX lock. Closing any descriptor of the file releases it.
    Process,
    OpenFile,
}

/// A lock that stands in the way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordLock {
    pub kind: LockKind,
    pub range: Range<u64>,
    /// `None` if an open file owns it.
    /// [Qualified](qualify).
    pub process_id: Option<u32>,
}

impl RecordLock {
    /// Where a lock ends that reaches to the end of the file, however that grows.
    pub const END: u64 = 1 << 63;
}

impl OpenFile {
    /// As `flock`. A change of kind gives up the old lock first.
    pub fn lock_whole(&self, caller: &Caller, kind: Option<LockKind>, waits: bool) -> Result<()> {
        let holder = Holder::Flock(self.address());
        if let Some(server) = self.lock_server() {
            return server.lock(caller, &holder.wish(kind, WHOLE_FILE, None), waits);
        }
        if kind.is_some() && TABLE.lock().kind_held(self.node(), holder) == kind {
            return Ok(());
        }
        release_all(self, holder);
        let (process_id, file) = (Some(qualify(caller.owner.process_id())), self.identity());
        let lock = kind.map(|kind| Lock { holder, kind, range: WHOLE_FILE, process_id, file });
        lock.map_or(Ok(()), |lock| acquire(caller, self.node(), lock, waits))
    }

    pub fn lock_record(
        &self,
        caller: &Caller,
        owner: RecordOwner,
        kind: LockKind,
        range: Range<u64>,
        waits: bool,
    ) -> Result<()> {
        let lock = self.record(caller, owner, kind, range);
        match self.lock_server() {
            Some(server) => server.lock(caller, &lock.into(), waits),
            None => acquire(caller, self.node(), lock, waits),
        }
    }

    pub fn unlock_record(
        &self,
        caller: &Caller,
        owner: RecordOwner,
        range: Range<u64>,
    ) -> Result<()> {
        let holder = self.holder(caller, owner);
        if let Some(server) = self.lock_server() {
            return server.try_lock(&holder.wish(None, range, None));
        }
        TABLE.lock().release(self.node(), holder, range)?;
        RELEASED.wake_all();
        Ok(())
    }

    pub fn conflicting_record(
        &self,
        caller: &Caller,
        owner: RecordOwner,
        kind: LockKind,
        range: Range<u64>,
    ) -> Result<Option<RecordLock>> {
        let wanted = self.record(caller, owner, kind, range);
        if let Some(server) = self.lock_server() {
            return server.conflicting_lock(&wanted.into());
        }
        let found = TABLE.lock().conflict(self.node(), &wanted).cloned();
        Ok(found.map(|Lock { kind, range, process_id, .. }| RecordLock { kind, range, process_id }))
    }

    fn record(
        &self,
        caller: &Caller,
        owner: RecordOwner,
        kind: LockKind,
        range: Range<u64>,
    ) -> Lock {
        let process_id =
            (owner == RecordOwner::Process).then(|| qualify(caller.owner.process_id()));
        Lock { holder: self.holder(caller, owner), kind, range, process_id, file: self.identity() }
    }

    fn identity(&self) -> (Device, u64) {
        (self.location().mount.file_system.device, self.node().number)
    }

    fn holder(&self, caller: &Caller, owner: RecordOwner) -> Holder {
        match owner {
            RecordOwner::Process => Holder::Process(caller.descriptors.id),
            RecordOwner::OpenFile => Holder::OpenFile(self.address()),
        }
    }

    fn address(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }
}

impl Holder {
    fn wish(self, kind: Option<LockKind>, range: Range<u64>, process_id: Option<u32>) -> Wish {
        // An open file's address is even.
        let owner = match self {
            Holder::Process(table) => Some(table << 1 | 1),
            Holder::OpenFile(address) => Some(address as u64),
            Holder::Flock(_) => None,
        };
        Wish { owner, kind, range, process_id }
    }
}

impl From<Lock> for Wish {
    fn from(lock: Lock) -> Self {
        lock.holder.wish(Some(lock.kind), lock.range, lock.process_id)
    }
}

/// Offers `visit` each lock that is held, with the name of its sort and its file's device and number.
// GAP: leases, and the locks that are waited for, are left out.
pub fn visit_locks(
    mut visit: impl FnMut(&str, RecordLock, (Device, u64)) -> Result<()>,
) -> Result<()> {
    TABLE.lock().locks().cloned().try_for_each(|Lock { holder, kind, range, process_id, file }| {
        let sort = match holder {
            Holder::Process(_) => "POSIX",
            Holder::OpenFile(_) => "OFDLCK",
            Holder::Flock(_) => "FLOCK",
        };
        visit(sort, RecordLock { kind, range, process_id }, file)
    })
}

fn acquire(caller: &Caller, node: &Node, lock: Lock, waits: bool) -> Result<()> {
    let thread = qualify(caller.owner.thread_id());
    let result = RELEASED.wait_for(&caller.sleeper, Deadline::NEVER, || {
        let mut table = TABLE.lock();
        table.stop_waiting(thread);
        match table.acquire(node, &lock) {
            Err(Errno::EAGAIN) if waits => table.start_waiting(thread, node, &lock).err().map(Err),
            result => Some(result),
        }
    });
    match result {
        // A shared lock may have replaced an exclusive one.
        Ok(Ok(())) if lock.kind == LockKind::Shared => RELEASED.wake_all(),
        Ok(_) => {}
        Err(_) => TABLE.lock().stop_waiting(thread),
    }
    result?
}

#[inline(never)]
fn release_all(file: &OpenFile, holder: Holder) {
    match file.lock_server() {
        // It goes with the handle.
        Some(_) if matches!(holder, Holder::Flock(_)) => {}
        Some(server) => _ = server.try_lock(&holder.wish(None, WHOLE_FILE, None)),
        None if TABLE.lock().release_all(file.node(), holder) => RELEASED.wake_all(),
        None => {}
    }
}

#[inline]
pub(crate) fn descriptor_closed(descriptors: &Descriptors, file: &OpenFile) {
    if file.node().has_locks.load(Relaxed) && !file.is_path_only() {
        release_all(file, Holder::Process(descriptors.id));
    }
}

#[inline]
pub(crate) fn file_closed(file: &OpenFile) {
    if file.node().has_locks.load(Relaxed) {
        release_all(file, Holder::OpenFile(file.address()));
        release_all(file, Holder::Flock(file.address()));
    }
}
