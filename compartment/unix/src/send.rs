//! Sending.
//!
//! Bytes that have been taken from the program cannot be given back, so room is checked first. Senders
//! that race may each pass a limit by one message.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::Letter;
use bulkhead_vfs::{Caller, Source};
use linux_raw_sys::net::{MSG_OOB, SOCK_DGRAM, SOCK_SEQPACKET};

use crate::message::{Enclosures, Message};
use crate::names;
use crate::socket::{State, UnixSocket};

/// A stream goes in pieces that are small enough to come from the heap.
const LARGEST_PIECE: usize = 32 << 10;
/// How much less than the send buffer the largest datagram is.
const DATAGRAM_MARGIN: usize = 32;
/// Linux's `max_dgram_qlen`, as systemd sets it.
const MOST_DATAGRAMS: usize = 512;

impl State {
    /// A connected datagram socket takes messages from its peer alone.
    pub fn check_sender(&self, sender: &UnixSocket) -> Result<()> {
        if self.peer.is_none() || self.has_peer(sender) { Ok(()) } else { Err(Errno::EPERM) }
    }

    pub fn check_room(&mut self, sender: &UnixSocket) -> Result<()> {
        let is_full = self.inbox.len() > MOST_DATAGRAMS && !self.has_peer(sender);
        if is_full { self.turn_away(sender) } else { Ok(()) }
    }
}

impl UnixSocket {
    pub fn send_bytes(&self, caller: &Caller, source: &mut Source, letter: &Letter) -> Result<()> {
        let mut enclosures = Enclosures::gather(caller, letter.control)?;
        if letter.to.is_some_and(|address| !address.is_empty()) {
            let is_connected = self.state.lock().peer.is_some();
            return Err(if is_connected { Errno::EISCONN } else { Errno::EOPNOTSUPP });
        }
        let urgent = usize::from(letter.flags & MSG_OOB != 0);
        if source.remaining() < urgent {
            return Err(Errno::EOPNOTSUPP);
        }
        let (peer, start) = (self.open_peer()?, source.done());
        while source.remaining() != 0 {
            let is_mark = source.remaining() == urgent;
            let length =
                (source.remaining() - urgent).clamp(1, LARGEST_PIECE).min(self.send_buffer() / 2);
            // GAP: files that are sent with a lone urgent byte are lost.
            let piece =
                Enclosures { parcel: enclosures.parcel.take_if(|_| !is_mark), ..enclosures };
            let message =
                self.check_buffer().and_then(|()| Message::new(self, source, length, piece));
            match message {
                Ok(mut message) => {
                    message.is_mark = is_mark;
                    peer.deliver(message)?
                }
                Err(errno) if source.done() == start => return Err(errno),
                Err(_) => break,
            }
        }
        Ok(())
    }

    pub fn send_message(
        &self,
        caller: &Caller,
        source: &mut Source,
        letter: &Letter,
    ) -> Result<()> {
        let enclosures = Enclosures::gather(caller, letter.control)?;
        let length = source.remaining();
        if self.kind() == SOCK_SEQPACKET {
            self.common.check()?;
        }
        let to = letter.to.filter(|address| !address.is_empty() && self.kind() == SOCK_DGRAM);
        let receiver = match to {
            Some(_) if self.state.lock().is_write_shut => return Err(Errno::EPIPE),
            Some(address) => names::find(caller, address, SOCK_DGRAM)?,
            None => self.open_peer()?,
        };
        if length > self.send_buffer() - DATAGRAM_MARGIN {
            return Err(Errno::EMSGSIZE);
        }
        if self.kind() == SOCK_DGRAM {
            self.name_if_passing_credentials()?;
            match receiver.admit(self) {
                Err(Errno::ECONNREFUSED) if to.is_none() => {
                    self.replace_peer(None);
                    return Err(Errno::ECONNREFUSED);
                }
                result => result?,
            }
        }
        self.check_buffer()?;
        let message = Message::new(self, source, length, enclosures)?;
        if source.remaining() == 0 { receiver.deliver(message) } else { Err(Errno::EFAULT) }
    }

    fn open_peer(&self) -> Result<Arc<UnixSocket>> {
        let state = self.state.lock();
        let peer = state.peer.as_ref().ok_or(Errno::ENOTCONN)?;
        if state.is_write_shut { Err(Errno::EPIPE) } else { Ok(peer.clone()) }
    }

    fn check_buffer(&self) -> Result<()> {
        if self.charged.load(SeqCst) < self.send_buffer() { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn admit(&self, sender: &UnixSocket) -> Result<()> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(Errno::ECONNREFUSED);
        }
        state.check_sender(sender)?;
        if state.is_read_shut { Err(Errno::EPIPE) } else { state.check_room(sender) }
    }

    /// A message that is refused is dropped after the lock, as a parameter outlives the locals.
    fn deliver(&self, mut message: Message) -> Result<()> {
        let mut state = self.state.lock();
        if state.is_read_shut {
            return Err(Errno::EPIPE);
        }
        message.arrival = self.common.arrival();
        let is_mark = message.is_mark;
        if is_mark {
            state.move_mark_to(&message);
        }
        state.inbox.push_back(message);
        drop(state);
        if is_mark {
            self.common.urgent.wake_all();
        }
        self.common.readable.wake_all();
        Ok(())
    }
}
