//! TCP sockets. See tcp(7).

#[allow(unsafe_code)]
mod buffers;
mod listening;
mod opening;
mod options;
mod renewal;
mod settling;
mod stream;
mod streams;
mod transfer;
mod urgent;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::{Address, Common, Envelope, Identity, Letter, Protocol, Shutdown};
use bulkhead_tcp::Phase;
use bulkhead_vfs::{Caller, Events, Sink, Source};

use self::stream::{Stage, Stream};
pub use self::streams::Streams;
use crate::address;
use crate::stack::with_stack;

struct Tcp {
    common: Common,
    /// Of its stream.
    number: usize,
    events: AtomicU32,
}

pub fn open(identity: Identity) -> Result<Arc<dyn Protocol>> {
    let common = Common::new(identity, buffers::SIZE as u32, buffers::SIZE as u32);
    with_stack(|stack| Ok(stack.streams.add(common)?.socket.clone() as _))
}

impl Tcp {
    fn family(&self) -> u32 {
        self.common.identity.family
    }

    fn with_stream<T>(&self, work: impl FnOnce(&mut Stream) -> T) -> T {
        with_stack(|stack| work(&mut stack.streams.all[self.number]))
    }

    /// For work after which there may be something to send, or to tell.
    fn change<T>(&self, work: impl FnOnce(&mut Stream) -> T) -> T {
        with_stack(|stack| work(stack.streams.unsettle(self.number)))
    }
}

impl Protocol for Tcp {
    fn common(&self) -> &Common {
        &self.common
    }

    fn close(&self) {
        with_stack(|stack| stack.streams.close(self.number));
    }

    fn linger(&self) -> Result<()> {
        self.change(Stream::linger)
    }

    fn bind(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        let local = address::parse(self.family(), address)?;
        with_stack(|stack| {
            stack.streams.bind(self.number, local, caller.credentials.user.effective)
        })
    }

    fn listen(&self, caller: &Caller, backlog: u32) -> Result<()> {
        with_stack(|stack| {
            stack.streams.listen(self.number, backlog, caller.credentials.user.effective)
        })
    }

    fn accept(&self) -> Result<(Arc<dyn Protocol>, Address)> {
        let (socket, peer) = with_stack(|stack| stack.streams.accept(self.number))?;
        Ok((socket, address::format(self.family(), peer)))
    }

    fn connect(&self, _: &Caller, address: &[u8]) -> Result<()> {
        if address::is_nobody(address) {
            return with_stack(|stack| {
                stack.streams.disconnect(self.number, &mut stack.wires);
                Ok(())
            });
        }
        let remote = address::parse(self.family(), address);
        with_stack(|stack| stack.streams.connect(self.number, remote, &mut stack.wires))
    }

    fn shutdown(&self, how: Shutdown) -> Result<()> {
        with_stack(|stack| stack.streams.shut(self.number, how))
    }

    fn local_address(&self) -> Address {
        address::format(self.family(), self.with_stream(|stream| stream.local()))
    }

    fn peer_address(&self) -> Result<Address> {
        self.with_stream(|stream| match stream.connection() {
            Some(connection) if connection.phase() == Phase::Open => {
                Ok(address::format(self.family(), connection.route().remote))
            }
            _ => Err(Errno::ENOTCONN),
        })
    }

    fn send(&self, _: &Caller, source: &mut Source, letter: &Letter) -> Result<()> {
        with_stack(|stack| stack.streams.send(self.number, source, letter.flags))
    }

    fn receive(&self, _: &Caller, sink: &mut Sink, envelope: &mut Envelope) -> Result<()> {
        with_stack(|stack| stack.streams.receive(self.number, sink, envelope))
    }

    fn urgent_byte(&self, peeks: bool) -> Result<Option<u8>> {
        self.change(|stream| stream.urgent_byte(peeks))
    }

    fn is_at_mark(&self) -> Result<bool> {
        let mark = self.with_stream(|stream| stream.connection()?.mark());
        Ok(mark.is_some_and(|mark| mark.distance == 0))
    }

    #[inline]
    fn poll(&self) -> Events {
        Events::from_bits_retain(self.events.load(Relaxed))
    }

    fn queued(&self) -> Result<[usize; 2]> {
        self.with_stream(|stream| match &stream.stage {
            Stage::Idle => Ok([0; 2]),
            Stage::Listening(_) => Err(Errno::EINVAL),
            Stage::Connected(call) => {
                let unread =
                    call.connection.unread().min(stream.hidden_byte().unwrap_or(usize::MAX));
                Ok([unread, call.connection.unacknowledged()])
            }
        })
    }

    fn set_option(&self, level: u32, name: u32, value: &[u8]) -> Result<()> {
        self.change(|stream| stream.set_option(level, name, value))
    }

    fn option(&self, level: u32, name: u32) -> Result<Vec<u8>> {
        self.with_stream(|stream| stream.option(level, name))
    }

    fn options_changed(&self) {
        self.change(Stream::apply_options);
    }
}
