//! Open regular files.

use core::ops::Range;

use bulkhead_base::{Errno, Result, UserAddress};
use linux_raw_sys::general::SIGXFSZ;
use linux_raw_sys::ioctl::FIONREAD;

use super::{Backing, FileOperations, OpenFile, Request, Seeking, Sink, Source};
use crate::node::Contents;
use crate::{AllocateMode, Caller, Changes, Seals};

pub(super) struct Regular;

impl FileOperations for Regular {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let contents = request.file.contents()?;
        request.file.note_access();
        loop {
            let offset = request.offset + sink.done() as u64;
            if contents.read(offset, Sink::STRIDE, sink)? < Sink::STRIDE {
                return Ok(());
            }
            request.caller.check_not_killed()?;
        }
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        if source.remaining() == 0 {
            return Ok(());
        }
        let Request { caller, file, append, .. } = *request;
        let limit = caller.owner.file_size_limit();
        let result = file.contents()?.write(caller, &mut request.offset, append, limit, source);
        if source.done() != 0 {
            file.node().note_write(&caller.credentials);
        } else if request.offset >= limit {
            caller.owner.raise(SIGXFSZ);
        }
        result
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }

    fn ioctl(&self, request: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        if command != FIONREAD {
            return Err(Errno::ENOTTY);
        }
        let unread = request.file.contents()?.size().wrapping_sub(request.file.position());
        argument.cast().write(&(unread as i32)).map(|()| 0)
    }

    fn backing(&self, file: &OpenFile, shared_and_writable: bool) -> Result<Backing> {
        Ok(match file.contents()?.backing(shared_and_writable)? {
            Backing::Image { offset, size } if file.location().is_in_code() => {
                Backing::Code { offset, size }
            }
            backing => backing,
        })
    }
}

/// Each of these fails with `EINVAL` for any other kind of file.
impl OpenFile {
    #[inline]
    fn contents(&self) -> Result<&Contents> {
        self.node().contents().ok_or(Errno::EINVAL)
    }

    /// Returns how much it read, which is less than asked for only at the end of the file.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.location.read_at(offset, buffer)
    }

    /// Gives `write` at most `limit` bytes of the file, without copying them.
    #[inline]
    pub fn lend<T>(
        &self,
        offset: u64,
        limit: usize,
        write: impl FnOnce(&mut Source) -> T,
    ) -> Result<T> {
        let contents = self.contents()?;
        self.note_access();
        if limit != 0 && offset < contents.size() {
            self.report(Changes::ACCESS);
        }
        Ok(contents.lend(offset, limit, write))
    }

    pub fn truncate(&self, caller: &Caller, size: u64) -> Result<()> {
        if !self.is_writable() {
            return Err(Errno::EINVAL);
        }
        self.location.resize(caller, size)
    }

    /// The mode must be one that has a meaning.
    pub fn allocate(&self, caller: &Caller, range: Range<u64>, mode: AllocateMode) -> Result<()> {
        let (contents, keeps_size) = (self.contents()?, mode.contains(AllocateMode::KEEP_SIZE));
        if range.end > contents.size() && !keeps_size {
            caller.check_file_size(range.end)?;
        }
        let old = range.start..range.end.min(contents.size());
        match mode.contains(AllocateMode::PUNCH_HOLE) {
            true => contents.punch_hole(range)?,
            false => contents.allocate(caller, range, keeps_size)?,
        }
        // Zeroing comes last, so that a range that is refused keeps its bytes.
        let mut result = Ok(());
        if mode.contains(AllocateMode::ZERO_RANGE) && !old.is_empty() {
            let punched = contents.punch_hole(old.clone());
            result = punched.and_then(|()| contents.allocate(caller, old, true));
        }
        self.node().note_write(&caller.credentials);
        self.report(Changes::MODIFY);
        result
    }

    /// A store through a mapping leaves no trace, so a shared one that can be written counts as a
    /// change when it is made, synchronised or removed.
    // GAP: it counts even if nothing was stored, and not when its process ends.
    pub fn note_stores(&self) {
        if self.node().contents().is_some() {
            self.node().times.note_modification();
        }
    }

    pub fn seals(&self) -> Result<Seals> {
        Ok(self.contents()?.seals())
    }

    pub fn add_seals(&self, seals: Seals) -> Result<()> {
        if !self.is_writable() {
            return Err(Errno::EPERM);
        }
        self.contents()?.add_seals(seals.only(Seals::all())?)
    }
}
