//! A socket's state, and what others may ask about it.

use alloc::collections::VecDeque;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bulkhead_base::container::{localise, qualify};
use bulkhead_base::{Credentials, Errno, Mutex, Result};
use bulkhead_socket::{Address, Common, Envelope, Letter, Protocol, Shutdown};
use bulkhead_vfs::{Caller, Events, Sink, Source};
use linux_raw_sys::net::{SO_PEERCRED, SO_PEERGROUPS, SOCK_DGRAM, SOCK_STREAM, SOL_SOCKET};
use zerocopy::IntoBytes;

use crate::census;
use crate::message::Message;
use crate::names::Name;

pub struct UnixSocket {
    pub this: Weak<UnixSocket>,
    pub common: Common,
    pub state: Mutex<State>,
    /// What its unread messages cost.
    pub charged: AtomicUsize,
    /// Its place in the list of all sockets.
    pub number: usize,
}

#[derive(Default)]
pub struct State {
    /// A socket that was accepted shares its listener's.
    pub name: Option<Arc<Name>>,
    pub peer: Option<Arc<UnixSocket>>,
    /// Who made the peer, or for a listener who made it listen.
    pub party: Option<Party>,
    pub inbox: VecDeque<Message>,
    /// The byte of the inbox's mark, until it has been taken.
    pub urgent_byte: Option<u8>,
    /// The connections that a listener has yet to accept.
    pub backlog: VecDeque<Arc<UnixSocket>>,
    pub backlog_limit: usize,
    /// Those who found the inbox or the backlog full.
    pub waiting: Vec<Weak<UnixSocket>>,
    pub is_read_shut: bool,
    pub is_write_shut: bool,
    pub is_closed: bool,
}

#[derive(Clone)]
pub struct Party {
    process: u32,
    credentials: Arc<Credentials>,
}

impl Party {
    pub fn of(caller: &Caller) -> Self {
        Self {
            process: qualify(caller.owner.process_id()),
            credentials: caller.credentials.clone(),
        }
    }
}

impl State {
    pub fn has_peer(&self, socket: &UnixSocket) -> bool {
        self.peer.as_ref().is_some_and(|peer| core::ptr::eq(&**peer, socket))
    }

    /// Notes whom to wake when there is room, and fails.
    pub fn turn_away<T>(&mut self, socket: &UnixSocket) -> Result<T> {
        self.waiting.retain(|other| other.strong_count() != 0 && !other.ptr_eq(&socket.this));
        self.waiting.try_reserve(1)?;
        self.waiting.push(socket.this.clone());
        Err(Errno::EAGAIN)
    }

    pub fn announce_room(&mut self) {
        for socket in self.waiting.drain(..).filter_map(|socket| socket.upgrade()) {
            socket.common.writable.wake_all();
        }
    }
}

impl UnixSocket {
    pub fn new(common: Common, state: State) -> Arc<Self> {
        let (state, charged) = (Mutex::new(state), AtomicUsize::new(0));
        Arc::new_cyclic(|this| {
            let number = census::ALL.lock().insert(this.clone());
            Self { this: this.clone(), common, state, charged, number }
        })
    }

    pub fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a socket is borrowed from its Arc")
    }

    pub fn kind(&self) -> u32 {
        self.common.identity.kind
    }

    pub fn is_listening(&self) -> bool {
        self.common.is_listening.load(Relaxed)
    }

    pub fn send_buffer(&self) -> usize {
        self.common.send_buffer.load(Relaxed) as usize
    }

    /// As on Linux, a writer is told of room only when most of its buffer is free.
    pub fn is_writable_with(&self, charged: usize) -> bool {
        charged <= self.send_buffer() / 4
    }

    pub fn wake_all(&self) {
        self.common.readable.wake_all();
        self.common.writable.wake_all();
    }
}

impl Drop for UnixSocket {
    fn drop(&mut self) {
        census::ALL.lock().remove(self.number);
    }
}

impl Protocol for UnixSocket {
    fn common(&self) -> &Common {
        &self.common
    }

    fn close(&self) {
        self.release(false);
        crate::flight::collect_garbage();
    }

    fn bind(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        self.take_name(caller, address)
    }

    fn listen(&self, caller: &Caller, backlog: u32) -> Result<()> {
        self.start_listening(caller, backlog as usize)
    }

    fn accept(&self) -> Result<(Arc<dyn Protocol>, Address)> {
        let accepted = self.next_connection()?;
        let address = accepted.peer_address()?;
        Ok((accepted, address))
    }

    fn connect(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        self.name_if_passing_credentials()?;
        match self.kind() {
            SOCK_DGRAM => self.choose_peer(caller, address),
            _ => self.call(caller, address),
        }
    }

    fn shutdown(&self, how: Shutdown) -> Result<()> {
        let peer = self.shut(how).filter(|_| self.kind() != SOCK_DGRAM);
        peer.and_then(|peer| peer.shut(Shutdown { read: how.write, write: how.read }));
        Ok(())
    }

    fn local_address(&self) -> Address {
        self.address().unwrap_or_else(Name::nobody)
    }

    fn peer_address(&self) -> Result<Address> {
        let peer = self.state.lock().peer.clone();
        Ok(peer.ok_or(Errno::ENOTCONN)?.local_address())
    }

    fn send(&self, caller: &Caller, source: &mut Source, letter: &Letter) -> Result<()> {
        match self.kind() {
            SOCK_STREAM => self.send_bytes(caller, source, letter),
            _ => self.send_message(caller, source, letter),
        }
    }

    fn receive(&self, caller: &Caller, sink: &mut Sink, envelope: &mut Envelope) -> Result<()> {
        self.read_inbox(caller, sink, envelope)
    }

    fn urgent_byte(&self, peeks: bool) -> Result<Option<u8>> {
        self.take_urgent_byte(peeks).map(Some)
    }

    fn is_at_mark(&self) -> Result<bool> {
        Ok(self.state.lock().inbox.front().is_some_and(|message| message.is_mark))
    }

    fn poll(&self) -> Events {
        let (state, mut events) = (self.state.lock(), Events::empty());
        let has_input = !state.inbox.is_empty() || !state.backlog.is_empty();
        let is_idle = self.kind() != SOCK_DGRAM && state.peer.is_none() && !self.is_listening();
        events.set(Events::READABLE, has_input || state.is_read_shut);
        events.set(Events::PRI, state.urgent_byte.is_some());
        events.set(Events::RDHUP, state.is_read_shut);
        events.set(Events::HUP, is_idle || state.is_read_shut && state.is_write_shut);
        let receiver = state.peer.as_ref().filter(|_| self.kind() == SOCK_DGRAM).cloned();
        drop(state);
        let has_room = !self.is_listening()
            && self.is_writable_with(self.charged.load(SeqCst))
            && receiver.is_none_or(|receiver| receiver.state.lock().check_room(self).is_ok());
        events.set(Events::WRITABLE | Events::WRBAND, has_room);
        events
    }

    fn queued(&self) -> Result<[usize; 2]> {
        if self.is_listening() {
            return Err(Errno::EINVAL);
        }
        let counted = if self.kind() == SOCK_DGRAM { 1 } else { usize::MAX };
        let state = self.state.lock();
        let unread = state.inbox.iter().take(counted).map(|message| message.unread().len()).sum();
        Ok([unread, self.charged.load(SeqCst)])
    }

    fn set_option(&self, level: u32, _: u32, _: &[u8]) -> Result<()> {
        Err(if level == SOL_SOCKET { Errno::ENOPROTOOPT } else { Errno::EOPNOTSUPP })
    }

    fn option(&self, level: u32, name: u32) -> Result<Vec<u8>> {
        match ((level, name), &self.state.lock().party) {
            ((SOL_SOCKET, SO_PEERCRED), None) => Ok([0, u32::MAX, u32::MAX].as_bytes().into()),
            ((SOL_SOCKET, SO_PEERCRED), Some(Party { process, credentials: who })) => {
                Ok([localise(*process), who.user.effective, who.group.effective].as_bytes().into())
            }
            ((SOL_SOCKET, SO_PEERGROUPS), party) => {
                Ok(party.as_ref().ok_or(Errno::ENODATA)?.credentials.groups.as_bytes().into())
            }
            ((SOL_SOCKET, _), _) => Err(Errno::ENOPROTOOPT),
            _ => Err(Errno::EOPNOTSUPP),
        }
    }

    fn options_changed(&self) {
        self.common.writable.wake_all();
    }
}
