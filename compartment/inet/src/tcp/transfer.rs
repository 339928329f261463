//! Between a program's memory and a connection's buffers.

use alloc::vec::Vec;

use bulkhead_base::{Deadline, Errno, Result};
use bulkhead_socket::Envelope;
use bulkhead_tcp::{Connection, Phase};
use bulkhead_vfs::{Sink, Source};
use linux_raw_sys::net::{MSG_MORE, MSG_OOB, MSG_PEEK, MSG_TRUNC};

use super::Streams;
use super::buffers::Buffers;
use super::stream::{Stage, Stream};

const MSG_FASTOPEN: u32 = 0x2000_0000;

/// Under `TCP_CORK` or `MSG_MORE`, less than this waits for more, but no longer than that.
const CORKED_SIZE: usize = 32 << 10;
const CORKED_TIME: u64 = 200_000_000;

impl Streams {
    // GAP: there is no urgent data, and no fast open.
    #[inline]
    pub(super) fn send(&mut self, number: usize, source: &mut Source, flags: u32) -> Result<()> {
        if flags & (MSG_OOB | MSG_FASTOPEN) != 0 {
            return Err(Errno::EOPNOTSUPP);
        }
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
            _ if envelope.flags & MSG_OOB != 0 => return Err(Errno::EINVAL),
            Stage::Connected(call) => call,
            _ => return socket.common.check().and(Err(Errno::ENOTCONN)),
        };
        let connection = &mut call.connection;
        if connection.unread() == 0 {
            return match connection.phase() {
                _ if connection.peer_has_finished() => Ok(()),
                Phase::Over(_) => socket.common.check(),
                _ if call.is_shut_for_reading => Ok(()),
                _ => Err(Errno::EAGAIN),
            };
        }
        if envelope.flags & MSG_PEEK != 0 {
            return peek(connection, sink);
        }
        let before = connection.unread();
        let mut wanted = sink.remaining().min(before);
        while wanted > 0 {
            let taken = connection.read(|bytes| match envelope.flags & MSG_TRUNC {
                0 => sink.put(bytes),
                _ => Ok(sink.skip(bytes.len())),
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
fn peek(connection: &mut Connection<Buffers>, sink: &mut Sink) -> Result<()> {
    let (mut bytes, count) = (Vec::new(), sink.remaining().min(connection.unread()));
    bytes.try_reserve_exact(count)?;
    bytes.resize(count, 0);
    connection.peek(&mut bytes);
    sink.put(&bytes).map(drop)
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
        call.corked_until = match call.corked_until {
            _ if !is_corked || source.remaining() > 0 || connection.unsent() >= CORKED_SIZE => 0,
            until if connection.unsent() > source.done() - before => until,
            _ => Deadline::after(CORKED_TIME).0,
        };
        Ok(())
    }
}
