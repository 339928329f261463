//! What a kind of socket implements.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use bulkhead_base::{Errno, Mutex, Result, WaitQueue};
use bulkhead_vfs::{Caller, Events, Sink, Source};

/// No method sleeps. One that would fails with `EAGAIN`, and the caller waits on [`Common`]'s queues
/// and tries again. The defaults are those of a socket that lacks the operation on Linux.
pub trait Protocol: Any + Send + Sync {
    fn common(&self) -> &Common;

    /// The last descriptor has gone. Nothing is called after this.
    fn close(&self) {}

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

/// What every socket has: its queues, its error, and the options of `SOL_SOCKET`.
pub struct Common {
    pub identity: Identity,
    /// Wake both for an error or a hang-up.
    pub readable: WaitQueue,
    pub writable: WaitQueue,
    error: Mutex<Option<Errno>>,
    has_error: AtomicBool,
    /// Set by the protocol.
    pub is_listening: AtomicBool,
    /// What `fchmod` had made of the socket's permissions when `bind` was called.
    pub permissions: AtomicU32,
    pub reuse_address: AtomicBool,
    pub reuse_port: AtomicBool,
    pub broadcast: AtomicBool,
    pub keep_alive: AtomicBool,
    pub passes_credentials: AtomicBool,
    /// `SO_LINGER` is on, with a time of zero.
    pub resets_on_close: AtomicBool,
    /// As `getsockopt` gives them: twice what was asked for.
    pub send_buffer: AtomicU32,
    pub receive_buffer: AtomicU32,
}

impl Common {
    pub fn new(identity: Identity, send_buffer: u32, receive_buffer: u32) -> Self {
        Common {
            identity,
            readable: WaitQueue::new(),
            writable: WaitQueue::new(),
            error: Mutex::new(None),
            has_error: false.into(),
            is_listening: false.into(),
            permissions: 0.into(),
            reuse_address: false.into(),
            reuse_port: false.into(),
            broadcast: false.into(),
            keep_alive: false.into(),
            passes_credentials: false.into(),
            resets_on_close: false.into(),
            send_buffer: send_buffer.into(),
            receive_buffer: receive_buffer.into(),
        }
    }

    /// For a socket that this one accepts, which inherits its options.
    pub fn offspring(&self) -> Self {
        let copy = |flag: &AtomicBool| flag.load(Relaxed).into();
        let buffers = (self.send_buffer.load(Relaxed), self.receive_buffer.load(Relaxed));
        Common {
            reuse_address: copy(&self.reuse_address),
            reuse_port: copy(&self.reuse_port),
            keep_alive: copy(&self.keep_alive),
            passes_credentials: copy(&self.passes_credentials),
            resets_on_close: copy(&self.resets_on_close),
            ..Self::new(self.identity, buffers.0, buffers.1)
        }
    }

    /// Keeps the error for `SO_ERROR` or `check`, and wakes everyone.
    pub fn fail(&self, errno: Errno) {
        let mut error = self.error.lock();
        *error = Some(errno);
        self.has_error.store(true, Relaxed);
        drop(error);
        self.readable.wake_all();
        self.writable.wake_all();
    }

    #[inline]
    pub fn has_error(&self) -> bool {
        self.has_error.load(Relaxed)
    }

    /// Reports a kept error, once. The protocol calls this where Linux would.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if !self.has_error() {
            return Ok(());
        }
        let mut error = self.error.lock();
        self.has_error.store(false, Relaxed);
        error.take().map_or(Ok(()), Err)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shutdown {
    pub read: bool,
    pub write: bool,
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
    pub control: Vec<Control>,
    /// The room in the program's buffer for `control`, to which the caller cuts it down.
    pub control_room: usize,
    /// Set by a protocol that has itself left some control data out.
    pub is_control_cut: bool,
}
