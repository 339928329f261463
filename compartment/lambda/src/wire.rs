//! The bytes on their way in and out of one socket.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::MAX_NOTICE_BODY;
use bulkhead_base::{Errno, Result, Wake};
use bulkhead_socket::{Envelope, Letter, Protocol};
use bulkhead_vfs::{Caller, Events, Sink, Source};
use linux_raw_sys::net::MSG_MORE;

/// Dropping it closes the socket.
pub struct Wire {
    socket: Arc<dyn Protocol>,
    pub input: Vec<u8>,
    /// Each with the place from which it is still to be sent.
    output: VecDeque<(Vec<u8>, usize)>,
}

impl Wire {
    pub fn new(socket: Arc<dyn Protocol>, waker: Arc<dyn Wake>) -> Self {
        socket.common().readable.add(waker.clone());
        socket.common().writable.add(waker);
        Wire { socket, input: Vec::new(), output: VecDeque::new() }
    }

    pub fn has_peer_left(&self) -> bool {
        self.socket.poll().intersects(Events::RDHUP | Events::HUP)
    }

    /// Adds to `input`. Fails with `EAGAIN` if there is nothing yet, and otherwise for good.
    pub fn read_more(&mut self, caller: &Caller) -> Result<()> {
        if !self.socket.poll().intersects(Events::IN) {
            return Err(Errno::EAGAIN);
        }
        // A clone pays for each page that it touches, so no more room is made than is needed.
        let (had, wanted) = (self.input.len(), self.socket.queued()?[0].clamp(1, MAX_NOTICE_BODY));
        self.input.try_reserve(wanted)?;
        self.input.resize(had + wanted, 0);
        let mut sink = Sink::own(&mut self.input[had..]);
        let result = self.socket.receive(caller, &mut sink, &mut Envelope::default());
        let count = sink.done();
        self.input.truncate(had + count);
        result.and(if count == 0 { Err(Errno::ECONNRESET) } else { Ok(()) })
    }

    pub fn queue(&mut self, bytes: Vec<u8>, from: usize) {
        if from < bytes.len() {
            self.output.push_back((bytes, from));
        }
    }

    /// Fails as `read_more` does, unless all has gone.
    pub fn flush(&mut self, caller: &Caller) -> Result<()> {
        loop {
            let flags = if self.output.len() > 1 { MSG_MORE } else { 0 };
            let Some((bytes, from)) = self.output.front_mut() else { return Ok(()) };
            let mut source = Source::own(&bytes[*from..]);
            self.socket.send(caller, &mut source, &Letter { flags, ..Letter::default() })?;
            *from += source.done();
            if *from == bytes.len() {
                self.output.pop_front();
            }
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.socket.close();
    }
}
