//! The bytes of open files.

use std::io::IoSlice;

use bulkhead_abi::fuse::{Allocate, Count, DATA_ONLY, MAX_DATA, Seek, Synchronise, Transfer};
use rustix::fs::{self, FallocateFlags, OFlags, SeekFrom};
use rustix::io::{self, Errno, ReadWriteFlags, Result};

use crate::message::Body;
use crate::{Folder, host};

impl Folder {
    pub(crate) fn read(&mut self, transfer: Transfer, reply: &mut Vec<u8>) -> Result<()> {
        let file = &*self.handles.get(transfer.handle)?.file;
        let (offset, size) = extent(&transfer)?;
        let start = reply.len();
        reply.resize(start + size, 0);
        let mut done = 0;
        while done < size {
            match io::pread(file, &mut reply[start + done..], offset + done as u64) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(Errno::INTR) => {}
                Err(error) => return Err(error),
            }
        }
        reply.truncate(start + done);
        Ok(())
    }

    /// One system call, so that an append is atomic. A disk that fills makes it short.
    pub(crate) fn write(&mut self, transfer: Transfer, body: Body) -> Result<Count> {
        let data = body.data(transfer.size)?;
        let (offset, _) = extent(&transfer)?;
        let file = self.handles.for_writing(transfer.handle)?;
        let count = io::retry_on_intr(|| match transfer.flags & OFlags::APPEND.bits() {
            0 => io::pwrite(file, data, offset),
            _ => io::pwritev2(file, &[IoSlice::new(data)], 0, ReadWriteFlags::APPEND),
        })?;
        Ok(Count { count: count as u32, unused: 0 })
    }

    pub(crate) fn allocate(&mut self, allocate: Allocate) -> Result<()> {
        let mode = FallocateFlags::from_bits(allocate.mode).ok_or(Errno::OPNOTSUPP)?;
        let file = self.handles.for_writing(allocate.handle)?;
        fs::fallocate(file, mode, allocate.offset, allocate.length)
    }

    pub(crate) fn seek(&mut self, seek: Seek) -> Result<u64> {
        let from = match seek.whence as i32 {
            libc::SEEK_DATA => SeekFrom::Data(seek.offset),
            libc::SEEK_HOLE => SeekFrom::Hole(seek.offset),
            _ => return Err(Errno::INVAL),
        };
        fs::seek(&*self.handles.get(seek.handle)?.file, from)
    }

    pub(crate) fn synchronise(&mut self, request: Synchronise) -> Result<()> {
        let file = &*self.handles.get(request.handle)?.file;
        if request.flags & DATA_ONLY == 0 { fs::fsync(file) } else { fs::fdatasync(file) }
    }

    pub(crate) fn synchronise_all(&mut self) -> Result<()> {
        if self.is_read_only {
            return Ok(());
        }
        // No descriptor need be left of the other file systems that were written to.
        if self.numbers.spans_devices() {
            fs::sync();
        }
        fs::syncfs(host::reopen(&self.nodes.root, OFlags::RDONLY)?)
    }
}

pub fn extent(transfer: &Transfer) -> Result<(u64, usize)> {
    if transfer.offset > i64::MAX as u64 || transfer.size as usize > MAX_DATA {
        return Err(Errno::INVAL);
    }
    Ok((transfer.offset, transfer.size as usize))
}
