//! What a kind of socket implements.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, Events, Sink, Source};

use crate::Common;

/// No method sleeps. One that would fails with `EAGAIN`, and the caller waits on [`Common`]'s queues
/// and tries again. The defaults are those of a socket that lacks the operation on Linux.
pub trait Protocol: Any + Send + Sync {
    fn common(&self) -> &Common;

    /// The last descriptor has gone. Nothing is called after this.
    fn close(&self) {}

    /// For `SO_LINGER`, before `close`: ends the stream, and fails with `EAGAIN` until the peer has
    /// all of it.
    fn linger(&self) -> Result<()> {
        Ok(())
    }

    fn bind(&self, caller: &Caller, address: &[u8]) -> Result<()>;

    fn listen(&self, _caller: &Caller, _backlog: u32) -> Result<()> {
        Err(Errno::EOPNOTSUPP)
    }

    fn accept(&self) -> Result<(Arc<dyn Protocol>, Address)> {
        Err(Errno::EOPNOTSUPP)
    }

    /// After `EINPROGRESS` or `EALREADY`, `writable` is woken when the attempt is over. The next call
    /// then gives its result.
    fn connect(&self, caller: &Caller, address: &[u8]) -> Result<()>;

    fn shutdown(&self, _how: Shutdown) -> Result<()> {
        Err(Errno::EOPNOTSUPP)
    }

    fn local_address(&self) -> Address;

    fn peer_address(&self) -> Result<Address>;

    /// Takes a whole message, or as much of a stream as fits.
    fn send(&self, caller: &Caller, source: &mut Source, letter: &Letter) -> Result<()>;

    /// Gives one message, or as much of a stream as there is. At a stream's end that is nothing.
    fn receive(&self, caller: &Caller, sink: &mut Sink, envelope: &mut Envelope) -> Result<()>;

    /// For `MSG_OOB`, which never waits. `None` if the stream ended before the byte came.
    fn urgent_byte(&self, _peeks: bool) -> Result<Option<u8>> {
        Err(Errno::EOPNOTSUPP)
    }

    /// Whether the urgent byte is, or was, the next in the stream.
    fn is_at_mark(&self) -> Result<bool> {
        Err(Errno::ENOTTY)
    }

    /// For `MSG_ERRQUEUE`, which never waits.
    fn receive_error(&self, _sink: &mut Sink, _envelope: &mut Envelope) -> Result<()> {
        Err(Errno::EAGAIN)
    }

    /// Without `ERR` for [`Common`]'s error, which the caller adds.
    fn poll(&self) -> Events;

    /// The bytes that wait to be read, and those that are still to be sent or acknowledged.
    fn queued(&self) -> Result<[usize; 2]>;

    /// For the options that not all sockets have.
    fn set_option(&self, _level: u32, _name: u32, _value: &[u8]) -> Result<()> {
        Err(Errno::ENOPROTOOPT)
    }

    /// The caller cuts the value down to the program's buffer.
    fn option(&self, _level: u32, _name: u32) -> Result<Vec<u8>> {
        Err(Errno::ENOPROTOOPT)
    }

    /// One of [`Common`]'s options has been set.
    fn options_changed(&self) {}
}

/// The arguments of `socket`, with the protocol that a zero stood for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub family: u32,
    pub kind: u32,
    pub protocol: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shutdown {
    pub read: bool,
    pub write: bool,
}

/// TCP's states, as Linux numbers them. The lists of other sockets borrow some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Established = 1,
    SynSent = 2,
    SynReceived = 3,
    FinWait1 = 4,
    FinWait2 = 5,
    Close = 7,
    CloseWait = 8,
    LastAck = 9,
    Listen = 10,
}

/// A `sockaddr`.
#[derive(Clone, Copy)]
pub struct Address {
    bytes: [u8; 112],
    length: u8,
}

impl Address {
    /// # Panics
    /// If it is longer than a `sockaddr_un` and a NUL.
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        let mut address = Address { bytes: [0; _], length: bytes.len() as u8 };
        address.bytes[..bytes.len()].copy_from_slice(bytes);
        address
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

/// A control message. See cmsg(3).
pub struct Control {
    pub level: u32,
    pub kind: u32,
    pub data: Vec<u8>,
}

/// What goes with the bytes that are sent.
#[derive(Default)]
pub struct Letter<'a> {
    pub to: Option<&'a [u8]>,
    /// The `MSG_` flags.
    pub flags: u32,
    pub control: &'a [Control],
}

/// What comes with the bytes that are received.
#[derive(Default)]
pub struct Envelope {
    /// The `MSG_` flags of the call.
    pub flags: u32,
    /// Whether the caller has a use for `from`.
    pub wants_sender: bool,
    pub from: Option<Address>,
    /// A message's whole length, which may be more than the sink took.
    pub length: usize,
    /// What [`Common::arrival`] gave when the message came.
    pub arrival: u64,
    pub control: Vec<Control>,
    /// The room in the program's buffer for `control`, to which the caller cuts it down.
    pub control_room: usize,
    /// Set by a protocol that has itself left some control data out.
    pub is_control_cut: bool,
}
