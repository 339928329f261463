//! Open regular files.

use core::ops::Range;

use bulkhead_base::{Errno, Result, UserAddress};
use linux_raw_sys::general::SIGXFSZ;
use linux_raw_sys::ioctl::FIONREAD;

use super::{Backing, FileOperations, OpenFile, Request, Seeking, Sink, Source};
use crate::node::Contents;
use crate::served::Handle;
use crate::{AllocateMode, Caller, Changes, Seals, spill};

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
        let mut result = file.contents()?.write(caller, &mut request.offset, append, limit, source);
        if let Some(node) = file.location().spilling_node() {
            spill::note_write(node, source.done() as u64);
            if source.remaining() != 0 {
                result = write_on(request, limit, source, result);
            }
        }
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
        let contents = file.contents()?;
        file.location().spilling_node().inspect(|node| spill::note_write(node, 0));
        contents.backing(file.location().mount.file_system.image_number, shared_and_writable)
    }
}

/// Makes room for the rest of a write that has run out of memory. It is then no longer in one piece.
#[cold]
fn write_on(
    request: &mut Request,
    limit: u64,
    source: &mut Source,
    mut result: Result<()>,
) -> Result<()> {
    let Request { caller, file, append, .. } = *request;
    while source.remaining() != 0 && matches!(result, Ok(()) | Err(Errno::ENOSPC)) {
        let before = source.done() as u64;
        let mut offset = request.offset + before;
        let has_made_room = offset < limit && spill::make_room();
        result = file.contents()?.write(caller, &mut offset, append, limit, source);
        request.offset = offset.saturating_sub(before);
        let count = source.done() as u64 - before;
        file.location().spilling_node().inspect(|node| spill::note_write(node, count));
        if count == 0 && !has_made_room {
            break;
        }
    }
    result
}

/// Each of these fails with `EINVAL` for any other kind of file.
impl OpenFile {
    #[inline]
    fn contents(&self) -> Result<&Contents> {
        self.node().contents().ok_or(Errno::EINVAL)
    }

    /// Returns how much it read, which is less than asked for only at the end of the file.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let Some(handle) = self.handle() else { return self.location.read_at(offset, buffer) };
        let mut sink = Sink::own(buffer);
        handle.read_at(offset, self.flags(), &mut sink).map(|()| sink.done())
    }

    /// Gives `write` at most `limit` bytes of the file, without copying them. They must be in memory.
    #[inline]
    pub fn lend<T>(
        &self,
        offset: u64,
        limit: usize,
        write: impl FnOnce(&mut Source) -> T,
    ) -> Result<T> {
        self.contents()?.lend(offset, limit, |source| {
            self.note_access();
            if source.remaining() != 0 {
                self.report(Changes::ACCESS);
            }
            write(source)
        })
    }

    pub fn truncate(&self, caller: &Caller, size: u64) -> Result<()> {
        if !self.is_writable() {
            return Err(Errno::EINVAL);
        }
        self.location.resize(caller, size, self.handle().map(Handle::number))
    }

    /// The mode must be one that has a meaning.
    pub fn allocate(&self, caller: &Caller, range: Range<u64>, mode: AllocateMode) -> Result<()> {
        if let Some(handle) = self.handle() {
            return handle.allocate(caller, range, mode).inspect(|()| self.report(Changes::MODIFY));
        }
        let (contents, keeps_size) = (self.contents()?, mode.contains(AllocateMode::KEEP_SIZE));
        if range.end > contents.size() && !keeps_size {
            caller.check_file_size(range.end)?;
        }
        let old = range.start..range.end.min(contents.size());
        match mode.contains(AllocateMode::PUNCH_HOLE) {
            true => contents.punch_hole(range)?,
            false => self.take_room(caller, range, keeps_size)?,
        }
        // Zeroing comes last, so that a range that is refused keeps its bytes.
        let mut result = Ok(());
        if mode.contains(AllocateMode::ZERO_RANGE) && !old.is_empty() {
            let punched = contents.punch_hole(old.clone());
            result = punched.and_then(|()| self.take_room(caller, old, true));
        }
        self.node().note_write(&caller.credentials);
        self.report(Changes::MODIFY);
        result
    }

    /// What is more than memory can hold goes in steps, and spills as it goes.
    fn take_room(&self, caller: &Caller, range: Range<u64>, keeps_size: bool) -> Result<()> {
        const STEP: u64 = 1 << 20;
        let (contents, length) = (self.contents()?, range.end - range.start);
        let (size, capacity) = (contents.size(), || self.location.file_system_status(&caller.view));
        let node = self.location.spilling_node();
        let fits = || capacity().is_ok_and(|it| length <= it.capacity.free + contents.allocated());
        let Some(node) =
            node.filter(|_| !(keeps_size && range.end > size) && (length <= STEP || fits()))
        else {
            return contents.allocate(caller, range, keeps_size);
        };
        let result = range.clone().step_by(STEP as usize).try_for_each(|start| {
            let step = start..range.end.min(start + STEP);
            spill::with_room(|| contents.allocate(caller, step.clone(), keeps_size))?;
            spill::note_write(node, step.end - start);
            Ok(())
        });
        if result.is_err() && contents.size() > size && range.end > size {
            contents.resize(size)?;
        }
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
