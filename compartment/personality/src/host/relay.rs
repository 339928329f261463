//! A job that joins its session's streams to a TCP port of the loopback.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::Ipv6Addr;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::launch::NoticeKind;
use bulkhead_base::{Errno, Result, Wake};
use bulkhead_socket::{Envelope, Letter, Protocol, Shutdown};
use bulkhead_vfs::{Caller, Sink, Source};
use linux_raw_sys::net::{AF_INET, AF_INET6, IPPROTO_TCP, SOCK_STREAM, TCP_NODELAY};

use super::Session;

/// So much moves each way before other sessions get their turn.
const PIECE: usize = 32 << 10;

/// Dropping it closes the socket.
pub struct Relay {
    caller: Caller,
    session: Arc<Session>,
    socket: Arc<dyn Protocol>,
    port: u16,
    progress: Progress,
    inbound: Way,
    outbound: Way,
}

enum Progress {
    /// With the family that is being tried.
    Dialling(u32),
    Announcing,
    Relaying,
}

/// What has been taken from one side, and not yet given to the other.
#[derive(Default)]
struct Way {
    bytes: Vec<u8>,
    given: usize,
    has_ended: bool,
}

impl Way {
    /// Returns whether there may be more to do at once.
    fn pump(
        &mut self,
        take: impl FnOnce(&mut Sink) -> Result<()>,
        give: impl FnOnce(&mut Source) -> Result<()>,
    ) -> Result<bool> {
        if self.has_ended {
            return Ok(false);
        }
        if self.given == self.bytes.len() {
            self.bytes.try_reserve_exact(PIECE - self.bytes.len())?;
            self.bytes.resize(PIECE, 0);
            let mut sink = Sink::own(&mut self.bytes);
            let (result, count) = (take(&mut sink), sink.done());
            self.bytes.truncate(count);
            (self.given, self.has_ended) = (0, result.is_ok() && count == 0);
            if count == 0 {
                return unless_blocked(result).and(Ok(false));
            }
        }
        let mut source = Source::own(&self.bytes[self.given..]);
        let result = give(&mut source);
        self.given += source.done();
        unless_blocked(result)
    }
}

fn unless_blocked(result: Result<()>) -> Result<bool> {
    if result == Err(Errno::EAGAIN) { Ok(false) } else { result.and(Ok(true)) }
}

fn open(caller: &Caller, session: &Arc<Session>, family: u32) -> Result<Arc<dyn Protocol>> {
    let socket = bulkhead_inet::open(caller, family, SOCK_STREAM, 0)?;
    socket.common().readable.add(session.clone());
    socket.common().writable.add(session.clone());
    // The host's side has gathered what was to be gathered.
    let _ = socket.set_option(IPPROTO_TCP as u32, TCP_NODELAY, &1i32.to_ne_bytes());
    Ok(socket)
}

/// A `sockaddr_in` or a `sockaddr_in6`.
fn loopback(family: u32, port: u16) -> Vec<u8> {
    let rest = match family {
        AF_INET => [&[127, 0, 0, 1][..], &[0; 8]].concat(),
        _ => [&[0; 4][..], &Ipv6Addr::LOCALHOST.octets(), &[0; 4]].concat(),
    };
    [&(family as u16).to_ne_bytes()[..], &port.to_be_bytes(), &rest].concat()
}

impl Relay {
    pub fn start(caller: Caller, session: Arc<Session>, order: &[u8]) -> Result<Self> {
        let port = u16::from_le_bytes(order.try_into().map_err(|_| Errno::EINVAL)?);
        let socket = open(&caller, &session, AF_INET)?;
        let (progress, (inbound, outbound)) = (Progress::Dialling(AF_INET), Default::default());
        Ok(Relay { caller, session, socket, port, progress, inbound, outbound })
    }

    /// Returns whether the server has closed its side, and all that it sent is in the ring.
    pub fn attend(&mut self) -> Result<bool> {
        while let Progress::Dialling(family) = self.progress {
            match self.socket.connect(&self.caller, &loopback(family, self.port)) {
                Ok(()) => self.progress = Progress::Announcing,
                Err(Errno::EINPROGRESS) => {}
                Err(Errno::EALREADY) => return Ok(false),
                Err(Errno::ECONNREFUSED) if family == AF_INET => {
                    let next = open(&self.caller, &self.session, AF_INET6)?;
                    core::mem::replace(&mut self.socket, next).close();
                    self.progress = Progress::Dialling(AF_INET6);
                }
                Err(errno) => return Err(errno),
            }
        }
        if let Progress::Announcing = self.progress {
            if !self.session.notify(NoticeKind::Running, &[]) {
                return Ok(false);
            }
            self.progress = Progress::Relaying;
        }
        self.relay()
    }

    fn relay(&mut self) -> Result<bool> {
        let Relay { caller, session, socket, inbound, outbound, .. } = self;
        let had_ended = inbound.has_ended;
        let inward = inbound.pump(
            |sink| session.ring(Lane::Stdin).read(sink),
            |source| socket.send(caller, source, &Letter::default()),
        );
        let outward = outbound.pump(
            |sink| socket.receive(caller, sink, &mut Envelope::default()),
            |source| session.ring(Lane::Stdout).write(source, 1),
        )?;
        // A server that has stopped reading may still have something to say.
        inbound.has_ended |= inward.is_err();
        if inbound.has_ended && !had_ended {
            session.finish(Lane::Stdin);
            let _ = socket.shutdown(Shutdown { read: false, write: true });
        }
        if outward || inward == Ok(true) {
            session.wake();
        }
        Ok(outbound.has_ended)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.socket.close();
    }
}
