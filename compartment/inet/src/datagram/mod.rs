//! Sockets that send and receive whole messages. See udp(7), icmp(7) and raw(7).

mod control;
mod corking;
mod mailbox;
mod mailboxes;
mod sending;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::{Address, Common, Envelope, Identity, Letter, Protocol, Shutdown};
use bulkhead_vfs::{Caller, Events, Sink, Source};
use linux_raw_sys::net::SOL_UDP;

use self::mailbox::Mailbox;
pub use self::mailboxes::Mailboxes;
use crate::ip_options::integer;
use crate::stack::with_stack;
use crate::{address, allowance};

/// Twice a ring, which can arrive all at once.
const DEFAULT_BUFFER: u32 = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Udp,
    /// Echo requests and their replies. Its port is their identifier.
    Ping,
    /// All of ICMP.
    Raw,
}

struct Datagrams {
    common: Common,
    kind: Kind,
    /// Of its mailbox.
    number: usize,
    events: AtomicU32,
}

pub fn open(identity: Identity, kind: Kind) -> Result<Arc<dyn Protocol>> {
    with_stack(|stack| {
        allowance::claim(size_of::<(Datagrams, Mailbox)>())?;
        let common = Common::new(identity, DEFAULT_BUFFER, DEFAULT_BUFFER);
        let (number, events) = (stack.mailboxes.next_number(), Mailbox::AT_FIRST.bits().into());
        let socket = Arc::new(Datagrams { common, kind, number, events });
        stack.mailboxes.add(Mailbox::new(socket.clone()));
        Ok(socket as _)
    })
}

impl Datagrams {
    fn family(&self) -> u32 {
        self.common.identity.family
    }

    #[inline]
    fn with_mailbox<T>(&self, work: impl FnOnce(&mut Mailbox) -> T) -> T {
        with_stack(|stack| work(stack.mailboxes.get(self.number)))
    }
}

impl Protocol for Datagrams {
    fn common(&self) -> &Common {
        &self.common
    }

    fn close(&self) {
        with_stack(|stack| stack.mailboxes.remove(self.number));
    }

    fn bind(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        let local = address::parse(self.family(), address)?;
        with_stack(|stack| {
            stack.mailboxes.bind(self.number, local, caller.credentials.user.effective)
        })
    }

    fn connect(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        let peer = (!address::is_nobody(address)).then(|| self.destination(address)).transpose()?;
        let user = caller.credentials.user.effective;
        with_stack(|stack| stack.mailboxes.connect(self.number, peer, user, &mut stack.wires))
    }

    fn shutdown(&self, how: Shutdown) -> Result<()> {
        self.with_mailbox(|mailbox| mailbox.shut(how))
    }

    fn local_address(&self) -> Address {
        address::format(self.family(), self.with_mailbox(|mailbox| mailbox.local))
    }

    fn peer_address(&self) -> Result<Address> {
        let peer = self.with_mailbox(|mailbox| mailbox.peer).filter(|peer| peer.port != 0);
        Ok(address::format(self.family(), peer.ok_or(Errno::ENOTCONN)?))
    }

    fn send(&self, caller: &Caller, source: &mut Source, letter: &Letter) -> Result<()> {
        with_stack(|stack| self.post(stack, caller, source, letter))
    }

    fn receive(&self, _: &Caller, sink: &mut Sink, envelope: &mut Envelope) -> Result<()> {
        self.common.check()?;
        if !self.poll().contains(Events::IN) {
            return Err(Errno::EAGAIN);
        }
        self.with_mailbox(|mailbox| mailbox.take(sink, envelope))
    }

    fn receive_error(&self, sink: &mut Sink, envelope: &mut Envelope) -> Result<()> {
        self.with_mailbox(|mailbox| mailbox.take_failure(sink, envelope))
    }

    #[inline]
    fn poll(&self) -> Events {
        Events::from_bits_retain(self.events.load(Relaxed))
    }

    fn queued(&self) -> Result<[usize; 2]> {
        Ok([self.with_mailbox(|mailbox| mailbox.next_length()), 0])
    }

    fn set_option(&self, level: u32, name: u32, value: &[u8]) -> Result<()> {
        if (self.kind, level, name) == (Kind::Udp, SOL_UDP, corking::UDP_CORK) {
            return integer(value)
                .map(|value| with_stack(|stack| self.set_corked(stack, value != 0)));
        }
        self.with_mailbox(|mailbox| mailbox.set_option(level, name, value))
    }

    fn option(&self, level: u32, name: u32) -> Result<Vec<u8>> {
        self.with_mailbox(|mailbox| mailbox.option(level, name))
    }
}
