//! `flock`, and the record locks of `fcntl`.

use alloc::sync::Arc;
use core::ops::Range;

use bulkhead_base::container::localise;
use bulkhead_base::{Errno, Result, UserPointer};
use bulkhead_vfs::{Caller, Fd, LockKind, OpenFile, RecordLock, RecordOwner, flags};
use linux_raw_sys::general::{
    F_RDLCK, F_UNLCK, F_WRLCK, LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN, SEEK_CUR, SEEK_END, SEEK_SET,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

flags! { FlockOperation { SH = LOCK_SH, EX = LOCK_EX, NB = LOCK_NB, UN = LOCK_UN } }

pub fn flock(caller: &Caller, fd: Fd, operation: FlockOperation) -> Result<()> {
    let kind = match operation - FlockOperation::NB {
        FlockOperation::SH => Some(LockKind::Shared),
        FlockOperation::EX => Some(LockKind::Exclusive),
        FlockOperation::UN => None,
        _ => return Err(Errno::EINVAL),
    };
    caller.descriptors.get(fd)?.lock_whole(caller, kind, !operation.contains(FlockOperation::NB))
}

/// `struct flock`.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub(crate) struct Record {
    kind: u16,
    whence: u16,
    _padding: u32,
    start: i64,
    /// Zero reaches to the end of the file, and a negative length reaches backwards.
    length: i64,
    process_id: i32,
    _end_padding: u32,
}

impl Record {
    /// The kind is `None` for unlocking.
    fn decode(
        &self,
        file: &OpenFile,
        owner: RecordOwner,
    ) -> Result<(Option<LockKind>, Range<u64>)> {
        let base = match self.whence.into() {
            SEEK_SET => 0,
            SEEK_CUR => file.position(),
            SEEK_END => file.current_status()?.size,
            _ => return Err(Errno::EINVAL),
        };
        let from = (base as i64).checked_add(self.start).ok_or(Errno::EOVERFLOW)?;
        let from = u64::try_from(from).map_err(|_| Errno::EINVAL)?;
        let range = match from.checked_add_signed(self.length).ok_or(Errno::EINVAL)? {
            to if to > RecordLock::END => return Err(Errno::EOVERFLOW),
            to if to == from => from..RecordLock::END,
            to => from.min(to)..from.max(to),
        };
        if owner == RecordOwner::OpenFile && self.process_id != 0 {
            return Err(Errno::EINVAL);
        }
        Ok((decode_kind(self.kind.into())?, range))
    }
}

pub(crate) fn decode_kind(kind: u32) -> Result<Option<LockKind>> {
    match kind {
        F_RDLCK => Ok(Some(LockKind::Shared)),
        F_WRLCK => Ok(Some(LockKind::Exclusive)),
        F_UNLCK => Ok(None),
        _ => Err(Errno::EINVAL),
    }
}

pub(crate) fn encode_kind(kind: Option<LockKind>) -> u32 {
    match kind {
        Some(LockKind::Shared) => F_RDLCK,
        Some(LockKind::Exclusive) => F_WRLCK,
        None => F_UNLCK,
    }
}

pub(crate) fn test_record_lock(
    caller: &Caller,
    file: &OpenFile,
    owner: RecordOwner,
    pointer: UserPointer<Record>,
) -> Result<()> {
    let asked = pointer.read()?;
    let (kind, range) = asked.decode(file, owner)?;
    pointer.write(&match file.conflicting_record(
        caller,
        owner,
        kind.ok_or(Errno::EINVAL)?,
        range,
    )? {
        None => Record { kind: F_UNLCK as u16, ..asked },
        Some(RecordLock { kind, range, process_id }) => Record {
            kind: encode_kind(Some(kind)) as u16,
            whence: SEEK_SET as u16,
            start: range.start as i64,
            length: if range.end == RecordLock::END { 0 } else { (range.end - range.start) as i64 },
            process_id: process_id.map_or(-1, |id| localise(id) as i32),
            ..asked
        },
    })
}

pub(crate) fn set_record_lock(
    caller: &Caller,
    fd: Fd,
    file: &Arc<OpenFile>,
    owner: RecordOwner,
    pointer: UserPointer<Record>,
    waits: bool,
) -> Result<()> {
    let (kind, range) = pointer.read()?.decode(file, owner)?;
    match kind {
        None => return file.unlock_record(caller, owner, range),
        Some(LockKind::Shared) if !file.is_readable() => return Err(Errno::EBADF),
        Some(LockKind::Exclusive) if !file.is_writable() => return Err(Errno::EBADF),
        Some(kind) => file.lock_record(caller, owner, kind, range, waits)?,
    }
    // If another thread has closed the descriptor meanwhile, nothing else would release the lock.
    let is_open = caller.descriptors.get(fd).is_ok_and(|now| Arc::ptr_eq(&now, file));
    if owner == RecordOwner::Process && !is_open {
        file.unlock_record(caller, owner, 0..RecordLock::END)?;
        return Err(Errno::EBADF);
    }
    Ok(())
}
