//! The two files that a copy or a splice joins.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result, UserPointer};
use bulkhead_vfs::{Caller, Fd, FileType, OpenFile, OpenFlags, Seeking, TransferFlags, Whence};
use linux_raw_sys::general::SEEK_SET;

use crate::io::not_negative;

pub(crate) const PLAIN: TransferFlags = TransferFlags::empty();

/// A file and where to start in it: at an offset that the program keeps, or at its own position.
pub(crate) struct Cursor<'a> {
    pub file: &'a OpenFile,
    kept_at: Option<UserPointer<i64>>,
    pub offset: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a OpenFile, pointer: UserPointer<i64>) -> Result<Self> {
        let offset = pointer.read_optional()?.map_or(Ok(file.position()), not_negative)?;
        Ok(Self { file, kept_at: pointer.optional(), offset })
    }

    pub fn at_position(file: &'a OpenFile) -> Self {
        Self { file, kept_at: None, offset: file.position() }
    }

    /// `None` for a stream.
    pub fn offset_after(&self, count: usize) -> Option<u64> {
        (self.file.seeking() != Seeking::Refused).then(|| self.offset + count as u64)
    }

    pub fn advance(self, count: usize) -> Result<()> {
        let Some(offset) = self.offset_after(count).map(|offset| offset as i64) else {
            return Ok(());
        };
        match self.kept_at {
            Some(pointer) => pointer.write(&offset),
            None => self.file.seek(offset, Whence(SEEK_SET)).map(drop),
        }
    }
}

/// The input, and then the output.
pub(crate) fn open_ends(caller: &Caller, in_fd: Fd, out_fd: Fd) -> Result<[Arc<OpenFile>; 2]> {
    let (input, output) = (caller.descriptors.get(in_fd)?, caller.descriptors.get(out_fd)?);
    if input.is_readable() && output.is_writable() {
        Ok([input, output])
    } else {
        Err(Errno::EBADF)
    }
}

/// Directories carry no bytes, nor do the files that give records, such as event counters.
pub(crate) fn check_joinable(input: &OpenFile, output: &OpenFile) -> Result<()> {
    let carries_bytes =
        |file: &OpenFile| !matches!(file.location().file_type(), None | Some(FileType::Directory));
    let appends = output.flags().contains(OpenFlags::APPEND) && !is_pipe(output);
    if appends || !carries_bytes(input) || !carries_bytes(output) {
        return Err(Errno::EINVAL);
    }
    Ok(())
}

pub(crate) fn is_pipe(file: &OpenFile) -> bool {
    file.location().file_type() == Some(FileType::Fifo)
}

/// A splice that must not wait for its pipes still waits for any other file.
pub(crate) fn flags_for(file: &OpenFile, nonblocking: bool) -> TransferFlags {
    if nonblocking && is_pipe(file) { TransferFlags::NOWAIT } else { PLAIN }
}
