//! Moving bytes between a pipe and another file. See splice(2), tee(2) and vmsplice(2).
//!
//! The other file may sleep, so the pipe is never locked meanwhile. Bytes that leave are *lent*: they
//! stay in the pipe until the other file has taken them. For bytes that come in, the room is only
//! looked at beforehand, so each writer that races with this can overfill the pipe by one piece.

use bulkhead_base::{Errno, Result};
use linux_raw_sys::general::SIGPIPE;

use super::ring::{self, LARGE};
use super::{PIPE_BUF, PipeEnd};
use crate::{Caller, Changes, OpenFile, Request, Sink, Source, TransferFlags};

/// One end of a pipe, for the length of a call.
pub struct Splice<'a> {
    end: &'a PipeEnd,
    request: Request<'a>,
}

/// Lends `act` a buffer of `length` bytes, or of as many as go in one piece.
fn with_buffer(length: usize, act: &mut dyn FnMut(&mut [u8]) -> Result<usize>) -> Result<usize> {
    let mut buffer = ring::obtain(LARGE)?;
    let result = act(&mut buffer[..length.min(LARGE)]);
    ring::retire(buffer);
    result
}

impl<'a> Splice<'a> {
    /// `None` if the file is no pipe.
    pub fn of(caller: &'a Caller, file: &'a OpenFile, nonblocking: bool) -> Option<Self> {
        let request = Request { nonblocking, ..file.request(caller, TransferFlags::empty()) };
        Some(Self { end: file.operations_as()?, request })
    }

    /// Returns `false` at the end of the stream.
    pub fn await_input(&self) -> Result<bool> {
        let pipe = &self.end.pipe;
        self.request.block_on(&pipe.readable, || pipe.state.lock().has_input())
    }

    /// Returns how much there is.
    pub fn await_room(&self) -> Result<usize> {
        let pipe = &self.end.pipe;
        let room = self.request.block_on(&pipe.writable, || pipe.state.lock().room_for(PIPE_BUF));
        if room == Err(Errno::EPIPE) {
            self.request.caller.owner.raise(SIGPIPE);
        }
        room
    }

    /// Offers `take` up to `limit` of the first bytes, and removes as many as it returns. Returns
    /// `None` at once if there are none to offer.
    pub fn lend(
        &self,
        limit: usize,
        take: &mut dyn FnMut(&[u8]) -> Result<usize>,
    ) -> Result<Option<usize>> {
        let (pipe, mut was_empty) = (&self.end.pipe, false);
        let taken = with_buffer(limit, &mut |buffer| {
            let mut state = pipe.state.lock();
            was_empty = state.has_input() != Ok(true);
            if was_empty {
                return Ok(0);
            }
            let count = state.ring.peek(&mut Sink::own(buffer), limit)?;
            state.is_lent = true;
            drop(state);
            let taken = take(&buffer[..count]);
            let mut state = pipe.state.lock();
            state.is_lent = false;
            state.consume(taken.unwrap_or(0).min(count));
            let was_missed = core::mem::take(&mut state.was_missed);
            drop(state);
            if was_missed {
                pipe.readable.wake_all();
            }
            taken
        })?;
        if taken != 0 {
            pipe.writable.wake_all();
            self.request.file.report(Changes::ACCESS);
        }
        Ok((!was_empty).then_some(taken))
    }

    /// Adds what `give` puts in the sink, which has room for up to `limit` bytes.
    // GAP: if there is then no memory for them, bytes that came from a stream are lost.
    pub fn fill(
        &self,
        limit: usize,
        give: &mut dyn FnMut(&mut Sink) -> Result<usize>,
    ) -> Result<usize> {
        with_buffer(limit, &mut |buffer| {
            let count = give(&mut Sink::own(buffer))?;
            self.append(&mut Source::own(&buffer[..count]), count)
        })
    }

    /// Adds up to `limit` bytes, whatever the room.
    pub fn append(&self, source: &mut Source, limit: usize) -> Result<usize> {
        let (pipe, before) = (&self.end.pipe, source.done());
        let count = limit.min(source.remaining());
        if count != 0 {
            pipe.state.lock().ring.fill(source, count)?;
            pipe.readable.wake_all();
            self.request.file.report(Changes::MODIFY);
        }
        Ok(source.done() - before)
    }
}
