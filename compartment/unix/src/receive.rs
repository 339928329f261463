//! Receiving.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::{Control, Envelope};
use bulkhead_vfs::{Caller, Fd, OpenFile, Sink};
use linux_raw_sys::net::{
    MSG_CMSG_CLOEXEC, MSG_PEEK, SCM_CREDENTIALS, SCM_RIGHTS, SOCK_SEQPACKET, SOCK_STREAM,
    SOL_SOCKET,
};
use zerocopy::IntoBytes;

use crate::message::Enclosures;
use crate::socket::{State, UnixSocket};

impl UnixSocket {
    pub fn read_inbox(
        &self,
        caller: &Caller,
        sink: &mut Sink,
        envelope: &mut Envelope,
    ) -> Result<()> {
        let wants_author = self.common.passes_credentials.load(Relaxed);
        let peeks = envelope.flags & MSG_PEEK != 0;
        let mut state = self.state.lock();
        match self.kind() {
            SOCK_STREAM if state.peer.is_none() => Err(Errno::EINVAL),
            SOCK_SEQPACKET if state.peer.is_none() => Err(Errno::ENOTCONN),
            SOCK_STREAM if !state.inbox.is_empty() => Ok(()),
            _ => self.common.check(),
        }?;
        let mut index = 0;
        if state.inbox.front().is_some_and(|first| first.is_mark) {
            // No call reads across the mark.
            if sink.done() > 0 {
                return Ok(());
            }
            index = state.pass_marks(self.common.urgent_data_is_inline.load(Relaxed), peeks);
        }
        let Some(first) = state.inbox.get(index) else {
            return if state.is_read_shut { Ok(()) } else { Err(Errno::EAGAIN) };
        };
        let sender = envelope.wants_sender.then(|| first.sender.clone());
        let mut enclosures = first.enclosures.clone();
        let result = if self.kind() == SOCK_STREAM {
            state.read_bytes(index, sink, peeks, wants_author, &mut enclosures)
        } else {
            (envelope.length, envelope.arrival) = (first.unread().len(), first.arrival);
            state.read_message(sink, peeks)
        };
        // `enclosures` has kept any parcel from being dropped under the lock.
        drop(state);
        result?;

        envelope.from = sender.and_then(|sender| sender.address());
        if wants_author {
            let data = enclosures.author.localised().as_bytes().into();
            envelope.control.push(Control { level: SOL_SOCKET, kind: SCM_CREDENTIALS, data });
        }
        enclosures.parcel.inspect(|parcel| hand_over(caller, parcel.contents(), envelope));
        Ok(())
    }
}

impl State {
    fn read_message(&mut self, sink: &mut Sink, peeks: bool) -> Result<()> {
        let bytes = self.inbox[0].unread();
        let wanted = bytes.len().min(sink.remaining());
        let result = sink.put(bytes);
        if !peeks {
            self.inbox.pop_front();
            self.announce_room();
        }
        if result? == wanted { Ok(()) } else { Err(Errno::EFAULT) }
    }

    /// Stops after a message with files, before a mark, and before a message by another author if that
    /// would show.
    fn read_bytes(
        &mut self,
        mut index: usize,
        sink: &mut Sink,
        peeks: bool,
        wants_author: bool,
        enclosures: &mut Enclosures,
    ) -> Result<()> {
        let start = sink.done();
        while let Some(message) = self.inbox.get_mut(index)
            && (!wants_author || message.enclosures.author == enclosures.author)
            && (!message.is_mark || sink.done() == start)
        {
            let count = match sink.put(message.unread()) {
                Err(_) if sink.done() != start => break,
                count => count?,
            };
            let is_whole = count == message.unread().len();
            if peeks {
                enclosures.parcel = message.enclosures.parcel.clone();
                index += 1;
            } else {
                enclosures.parcel = message.enclosures.parcel.take();
                message.taken += count;
                self.urgent_byte.take_if(|_| message.is_mark && is_whole);
                self.inbox.pop_front_if(|_| is_whole);
            }
            if !is_whole || sink.remaining() == 0 || enclosures.parcel.is_some() {
                break;
            }
        }
        Ok(())
    }
}

/// Gives descriptors to as many of the files as the program has room to hear of. The rest are lost.
fn hand_over(caller: &Caller, files: Vec<Arc<OpenFile>>, envelope: &mut Envelope) {
    let used = envelope.control.iter().map(Control::space).sum::<usize>() + Control::HEADER_SIZE;
    let room = envelope.control_room.saturating_sub(used) / size_of::<Fd>();
    let (count, close_on_exec) = (files.len(), envelope.flags & MSG_CMSG_CLOEXEC != 0);
    let numbers =
        files.into_iter().take(room).map_while(|file| caller.install(file, close_on_exec).ok());
    let data: Vec<u8> = numbers.flat_map(|fd| fd.0.to_ne_bytes()).collect();
    envelope.is_control_cut |= data.len() / size_of::<Fd>() < count;
    if !data.is_empty() {
        envelope.control.push(Control { level: SOL_SOCKET, kind: SCM_RIGHTS, data });
    }
}
