//! Making and ending connections.

use alloc::sync::Arc;
use core::mem::take;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::Shutdown;
use bulkhead_vfs::Caller;
use linux_raw_sys::net::{AF_UNSPEC, SOCK_DGRAM};

use crate::names::{self, NAMES};
use crate::socket::{Party, State, UnixSocket};

impl UnixSocket {
    pub fn start_listening(&self, caller: &Caller, backlog: usize) -> Result<()> {
        if self.kind() == SOCK_DGRAM {
            return Err(Errno::EOPNOTSUPP);
        }
        let (_names, mut state) = (NAMES.lock(), self.state.lock());
        if state.name.is_none() || state.peer.is_some() {
            return Err(Errno::EINVAL);
        }
        (state.backlog_limit, state.party) = (backlog, Some(Party::of(caller)));
        self.common.is_listening.store(true, Relaxed);
        state.announce_room();
        Ok(())
    }

    /// The connection is whole at once, and its other end waits in the listener's backlog.
    pub fn call(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        let listener = names::find(caller, address, self.kind())?;
        let names = NAMES.lock();
        let is_connected = self.state.lock().peer.is_some();
        let mut theirs = listener.state.lock();
        match () {
            _ if !listener.is_listening() || theirs.is_read_shut => Err(Errno::ECONNREFUSED),
            _ if theirs.backlog.len() > theirs.backlog_limit => theirs.turn_away(self),
            _ if is_connected => Err(Errno::EISCONN),
            _ if self.is_listening() => Err(Errno::EINVAL),
            _ => Ok(theirs.backlog.try_reserve(1)?),
        }?;
        let (name, party) = (theirs.name.clone(), Some(Party::of(caller)));
        let state = State { name, party, peer: Some(self.shared()), ..State::default() };
        let accepted = UnixSocket::new(listener.common.offspring(), state);
        theirs.backlog.push_back(accepted.clone());
        let party = theirs.party.clone();
        drop(theirs);
        let mut own = self.state.lock();
        (own.peer, own.party) = (Some(accepted), party);
        drop((own, names));
        listener.common.readable.wake_all();
        Ok(())
    }

    pub fn next_connection(&self) -> Result<Arc<UnixSocket>> {
        if !self.is_listening() {
            return Err(if self.kind() == SOCK_DGRAM { Errno::EOPNOTSUPP } else { Errno::EINVAL });
        }
        let mut state = self.state.lock();
        let error = if state.is_read_shut { Errno::EINVAL } else { Errno::EAGAIN };
        let accepted = state.backlog.pop_front().ok_or(error)?;
        state.announce_room();
        Ok(accepted)
    }

    /// `connect` for a datagram socket. What came from an earlier peer is dropped.
    pub fn choose_peer(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        let peer = match address.starts_with(&(AF_UNSPEC as u16).to_ne_bytes()) {
            true => None,
            false => Some(names::find(caller, address, SOCK_DGRAM)?),
        };
        peer.iter().try_for_each(|peer| peer.state.lock().check_sender(self))?;
        self.replace_peer(peer);
        Ok(())
    }

    pub fn replace_peer(&self, peer: Option<Arc<UnixSocket>>) {
        let mut state = self.state.lock();
        let old = core::mem::replace(&mut state.peer, peer);
        let stale = old.is_some_and(|old| !state.has_peer(&old)).then(|| take(&mut state.inbox));
        state.announce_room();
        drop(state);
        drop(stale);
        self.common.writable.wake_all();
    }

    /// Returns the peer.
    pub fn shut(&self, how: Shutdown) -> Option<Arc<UnixSocket>> {
        let mut state = self.state.lock();
        state.is_read_shut |= how.read;
        state.is_write_shut |= how.write;
        state.announce_room();
        let peer = state.peer.clone();
        drop(state);
        self.wake_all();
        peer
    }

    /// The peer is reset if anything was left unread, or the connection was never accepted.
    pub fn release(&self, is_unaccepted: bool) {
        let mut state = self.state.lock();
        (state.is_closed, state.is_read_shut, state.is_write_shut) = (true, true, true);
        state.announce_room();
        let (name, peer) = (state.name.clone(), state.peer.take());
        let (inbox, backlog) = (take(&mut state.inbox), take(&mut state.backlog));
        drop(state);
        name.inspect(|name| NAMES.lock().forget(name, self));
        if let Some(peer) = peer.filter(|_| self.kind() != SOCK_DGRAM) {
            // In one step, so that no reader sees the end without the error.
            let mut theirs = peer.state.lock();
            (theirs.is_read_shut, theirs.is_write_shut) = (true, true);
            if is_unaccepted || !inbox.is_empty() {
                peer.common.fail(Errno::ECONNRESET);
            }
            drop(theirs);
            peer.wake_all();
        }
        backlog.iter().for_each(|connection| connection.release(true));
    }
}
