//! Reading, writing, listing and seeking, as far as they are the same for every kind of file.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Form, Result, UserAddress, argument, names};
use bulkhead_image::FileType;
use linux_raw_sys::general::{SEEK_CUR, SEEK_DATA, SEEK_END, SEEK_HOLE, SEEK_SET, SIGPIPE};

use super::{DirectoryEntry, OpenFile, Request, Seeking, Sink, Source};
use crate::{Caller, Changes, OpenFlags, TransferFlags};

const MAX_OFFSET: u64 = i64::MAX as u64;

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Whence(pub u32);

argument!(
    Whence,
    Form::Choice(names![SEEK_SET, SEEK_CUR, SEEK_END, SEEK_DATA, SEEK_HOLE]),
    |value| Whence(value as u32)
);

impl OpenFile {
    /// Reads at `offset`, or else at the position, which it then moves.
    #[inline]
    pub fn read(
        &self,
        caller: &Caller,
        sink: &mut Sink,
        offset: Option<u64>,
        flags: TransferFlags,
    ) -> Result<usize> {
        let request = self.request(caller, flags);
        self.transfer(request, offset, Changes::ACCESS, sink.remaining(), |request| {
            let result = self.operations().read(request, sink);
            caller.owner.count_read(sink.done());
            (sink.done(), result)
        })
    }

    pub fn peek(&self, caller: &Caller, sink: &mut Sink, flags: TransferFlags) -> Result<usize> {
        self.operations().peek(&self.request(caller, flags), sink).map(|()| sink.done())
    }

    /// Writes at `offset`, or else at the position, which it then moves.
    #[inline]
    pub fn write(
        &self,
        caller: &Caller,
        source: &mut Source,
        offset: Option<u64>,
        flags: TransferFlags,
    ) -> Result<usize> {
        let request = self.request(caller, flags);
        self.transfer(request, offset, Changes::MODIFY, source.remaining(), |request| {
            let result = self.operations().write(request, source);
            if result == Err(Errno::EPIPE) && self.operations().raises_sigpipe() {
                caller.owner.raise(SIGPIPE);
            }
            caller.owner.count_write(source.done());
            (source.done(), result)
        })
    }

    #[inline(always)]
    fn transfer(
        &self,
        mut request: Request,
        offset: Option<u64>,
        change: Changes,
        length: usize,
        operate: impl FnOnce(&mut Request) -> (usize, Result<()>),
    ) -> Result<usize> {
        if offset.is_some() && self.seeking == Seeking::Refused {
            return Err(Errno::ESPIPE);
        }
        let is_allowed =
            if change == Changes::ACCESS { self.is_readable() } else { self.is_writable() };
        if !is_allowed {
            return Err(Errno::EBADF);
        }
        if length == 0 && self.node().file_type() == Some(FileType::Fifo) {
            return Ok(0);
        }
        let moves = offset.is_none() && self.seeking == Seeking::Positioned;
        let _moving = moves.then(|| self.moving.lock());
        request.offset = offset.unwrap_or_else(|| self.position());
        if request.offset.saturating_add(length as u64) > MAX_OFFSET {
            return Err(Errno::EINVAL);
        }
        let (done, result) = operate(&mut request);
        if done == 0 {
            return result.map(|()| 0);
        }
        if moves {
            self.position.store(request.offset + done as u64, Relaxed);
        }
        self.report(change);
        Ok(done)
    }

    /// Offers `emit` the entries from the position on, each with the position after it, and moves
    /// past those that it accepts.
    pub fn list(
        &self,
        caller: &Caller,
        mut emit: impl FnMut(DirectoryEntry, u64) -> bool,
    ) -> Result<()> {
        let _moving = self.moving.lock();
        let request =
            Request { offset: self.position(), ..self.request(caller, TransferFlags::empty()) };
        self.operations().list(&request, &mut |position, entry| {
            let next = position.wrapping_add(1);
            let accepted = emit(entry, next);
            if accepted {
                self.position.store(next, Relaxed);
            }
            accepted
        })?;
        self.report(Changes::ACCESS);
        Ok(())
    }

    pub fn ioctl(&self, caller: &Caller, command: u32, argument: UserAddress) -> Result<usize> {
        self.operations().ioctl(&self.request(caller, TransferFlags::empty()), command, argument)
    }

    #[inline]
    pub(super) fn request<'a>(&'a self, caller: &'a Caller, flags: TransferFlags) -> Request<'a> {
        let status = self.flags();
        Request {
            caller,
            file: self,
            offset: 0,
            nonblocking: status.contains(OpenFlags::NONBLOCK)
                || flags.contains(TransferFlags::NOWAIT),
            append: status.contains(OpenFlags::APPEND) || flags.contains(TransferFlags::APPEND),
            is_synchronous: flags.intersects(TransferFlags::DSYNC | TransferFlags::SYNC),
        }
    }

    pub fn seeking(&self) -> Seeking {
        self.seeking
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.position.load(Relaxed)
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<u64> {
        match self.seeking {
            _ if whence.0 > SEEK_HOLE => return Err(Errno::EINVAL),
            Seeking::Refused => return Err(Errno::ESPIPE),
            Seeking::Ignored => return Ok(0),
            Seeking::Positioned => {}
        }
        let _moving = self.moving.lock();
        let handle = self.handle().filter(|_| whence.0 > SEEK_CUR && !self.node().is_directory());
        let stored = self.node().contents().map(|contents| contents.size());
        let position = match (whence.0, handle.map(|it| it.size()).transpose()?.or(stored)) {
            (SEEK_SET, _) => u64::try_from(offset).ok(),
            (SEEK_CUR, _) => self.position().checked_add_signed(offset),
            (_, None) => None,
            (SEEK_END, Some(size)) => size.checked_add_signed(offset),
            (_, Some(size)) if offset as u64 >= size => return Err(Errno::ENXIO),
            _ if let Some(it) = handle => Some(it.next_data_or_hole(offset as u64, whence.0)?),
            (SEEK_DATA, _) => Some(self.location.next_data(offset as u64).ok_or(Errno::ENXIO)?),
            _ => Some(self.location.next_hole(offset as u64)),
        };
        let position = position.filter(|&position| position <= MAX_OFFSET).ok_or(Errno::EINVAL)?;
        self.position.store(position, Relaxed);
        Ok(position)
    }
}
