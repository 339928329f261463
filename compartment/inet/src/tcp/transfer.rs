//! Between a program's memory and a connection's buffers.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_base::{Deadline, Errno, Result};
use bulkhead_socket::Envelope;
use bulkhead_tcp::{Connection, Phase};
use bulkhead_vfs::{Sink, Source};
use linux_raw_sys::net::{MSG_MORE, MSG_OOB, MSG_PEEK, MSG_TRUNC};

use super::buffers::Buffers;
use super::stream::{Stage, Stream};
use super::{Streams, urgent};

/// Under `TCP_CORK` or `MSG_MORE`, less than this waits for more, but no longer than that.
const CORKED_SIZE: usize = 32 << 10;
const CORKED_TIME: u64 = 200_000_000;

impl Streams {
    #[inline]
    pub(super) fn send(&mut self, number: usize, source: &mut Source, flags: u32) -> Result<()> {
        match self.unsettle(number).send(source, flags) {
            Err(Errno::ENOBUFS) => {
                self.trim_all();
                self.all[number].send(source, flags)
            }
            result => result,
        }
    }

    #[inline]
    pub(super) fn receive(
        &mut self,
        number: usize,
        sink: &mut Sink,
        envelope: &mut Envelope,
    ) -> Result<()> {
        let Stream { stage, socket, .. } = &mut *self.all[number];
        let call = match stage {
            Stage::Connected(call) => call,
            _ => return socket.common.check().and(Err(Errno::ENOTCONN)),
        };
        let connection = &mut call.connection;
        let peeks = envelope.flags & MSG_PEEK != 0;
        let mut readable = 0..connection.unread();
        if let Some(mark) = connection.mark() {
            // No call reads across the mark.
            if mark.distance == 0 && sink.done() > 0 {
                return Ok(());
            }
            readable = urgent::readable(connection, &socket.common, peeks);
            // Even if it gives nothing, it may have passed the urgent byte.
            if connection.mark().is_none() {
                self.unsettle(number);
                return self.receive(number, sink, envelope);
            }
        }
        if readable.is_empty() {
            return match connection.phase() {
                _ if connection.peer_has_finished() => Ok(()),
                Phase::Over(_) => socket.common.check(),
                _ if call.is_shut_for_reading => Ok(()),
                _ => Err(Errno::EAGAIN),
            };
        }
        if peeks {
            return peek(connection, readable, sink);
        }
        let before = connection.unread();
        let mut wanted = sink.remaining().min(readable.len());
        while wanted > 0 {
            let taken = connection.read(|bytes| match envelope.flags & MSG_TRUNC {
                0 => sink.put(&bytes[..bytes.len().min(wanted)]),
                _ => Ok(sink.skip(bytes.len().min(wanted))),
            });
            match taken {
                Ok(taken @ 1..) => wanted -= taken,
                Err(errno) if connection.unread() == before => return Err(errno),
                _ => break,
            }
        }
        if connection.may_open_window() {
            self.unsettle(number);
        } else {
            self.all[number].publish_events();
        }
        Ok(())
    }
}

#[cold]
fn peek(connection: &mut Connection<Buffers>, range: Range<usize>, sink: &mut Sink) -> Result<()> {
    let (mut bytes, count) = (Vec::new(), range.end.min(range.start + sink.remaining()));
    bytes.try_reserve_exact(count)?;
    bytes.resize(count, 0);
    connection.peek(&mut bytes);
    sink.put(&bytes[range.start..]).map(drop)
}

impl Stream {
    #[inline]
    fn send(&mut self, source: &mut Source, flags: u32) -> Result<()> {
        self.socket.common.check()?;
        let (limit, is_corked) =
            (self.unsent_limit(), self.options.is_corked || flags & MSG_MORE != 0);
        let call = self.call().ok_or(Errno::EPIPE)?;
        let connection = &mut call.connection;
        match connection.phase() {
            Phase::Opening => return Err(Errno::EAGAIN),
            Phase::Open if !connection.has_finished() => {}
            _ => return Err(Errno::EPIPE),
        }
        // What the peer will take at once does not wait, and so is beyond the limit.
        let room = connection
            .room()
            .min(limit.saturating_sub(connection.unsent()) + connection.appetite());
        let (before, mut wanted) = (source.done(), source.remaining().min(room));
        if wanted == 0 && source.remaining() > 0 {
            return Err(Errno::EAGAIN);
        }
        while wanted > 0 {
            match connection.write(wanted, |room| source.take(room)).unwrap_or(Err(Errno::ENOBUFS))
            {
                Ok(written @ 1..) => wanted -= written,
                Err(errno) if source.done() == before => return Err(errno),
                _ => break,
            }
        }
        let is_urgent = flags & MSG_OOB != 0 && source.done() > before;
        if is_urgent {
            connection.urge();
        }
        call.corked_until = match call.corked_until {
            _ if is_urgent => 0,
            _ if !is_corked || source.remaining() > 0 || connection.unsent() >= CORKED_SIZE => 0,
            until if connection.unsent() > source.done() - before => until,
            _ => Deadline::after(CORKED_TIME).0,
        };
        Ok(())
    }
}
