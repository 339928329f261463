//! Splicing a standard stream, which looks like a pipe and has its other end on the host.
// GAP: while one thread splices from such a stream, another that reads it may get the same bytes.

use alloc::sync::Arc;

use bulkhead_base::{Deadline, Errno, Result};
use bulkhead_vfs::{Caller, Events, OpenFile, Sink, Source, TransferFlags, Watch, wait_for_events};
use linux_raw_sys::general::PIPE_BUF;

use crate::ends::{Cursor, PLAIN, flags_for};
use crate::poll::AT_ONCE;

/// It moves a piece at a time, of a size that a pipe takes whole or not at all.
pub(crate) struct Relay<'a> {
    pub caller: &'a Caller,
    pub count: usize,
    pub nonblocking: bool,
}

impl Relay<'_> {
    /// Takes from the stream only what has been written, if even that.
    pub fn out_of(&self, stream: &OpenFile, to: &Cursor, consumes: bool) -> Result<usize> {
        let (caller, mut piece) = (self.caller, [0; PIPE_BUF as usize]);
        let mut sink = Sink::own(&mut piece[..self.count.min(PIPE_BUF as usize)]);
        let seen = stream.peek(caller, &mut sink, flags_for(stream, self.nonblocking))?;
        if seen == 0 {
            return Ok(0);
        }
        let (mut source, flags) =
            (Source::own(&piece[..seen]), flags_for(to.file, self.nonblocking));
        let written = to.file.write(caller, &mut source, to.offset_after(0), flags)?;
        if consumes {
            // Another reader may have taken them. They have been written all the same.
            let mut sink = Sink::own(&mut piece[..written]);
            let _ = stream.read(caller, &mut sink, None, TransferFlags::NOWAIT);
        }
        Ok(written)
    }

    /// Reads only when the stream has room, since nothing can be put back.
    // GAP: if another writer takes that room and a signal then comes, a piece from a socket is lost.
    pub fn towards(&self, stream: &Arc<OpenFile>, from: &Cursor) -> Result<usize> {
        let (caller, mut piece) = (self.caller, [0; PIPE_BUF as usize]);
        let mut watches = [Watch::new(stream.clone(), Events::OUT | Events::ERR, 0)];
        let deadline = if self.nonblocking { AT_ONCE } else { Deadline::NEVER };
        wait_for_events(caller, &mut watches, deadline).or(Err(Errno::ERESTARTSYS))?;
        if watches[0].ready.is_empty() {
            return Err(Errno::EAGAIN);
        }
        let mut sink = Sink::own(&mut piece[..self.count.min(PIPE_BUF as usize)]);
        let read = from.file.read(caller, &mut sink, from.offset_after(0), PLAIN)?;
        stream.write(caller, &mut Source::own(&piece[..read]), None, PLAIN)
    }
}
