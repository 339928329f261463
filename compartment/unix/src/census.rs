//! The list of sockets, for `/proc/net/unix` and sock_diag(7).

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bulkhead_base::{Mutex, Result};
use bulkhead_socket::{Protocol, Shutdown, Status};
use slab::Slab;

use crate::names::Name;
use crate::socket::UnixSocket;

/// Every socket, until it is dropped. No other lock is taken under this one.
pub static ALL: Mutex<Slab<Weak<UnixSocket>>> = Mutex::new(Slab::new());

pub struct Summary {
    pub kind: u32,
    pub status: Status,
    pub name: Option<Arc<Name>>,
    /// Zero for a connection that has yet to be accepted.
    pub inode: u64,
    pub peer_inode: Option<u64>,
    pub user: u32,
    /// The bytes to be read and the cost of those sent, or a listener's backlog and its limit.
    pub queued: [usize; 2],
    pub shut: Shutdown,
}

pub fn list(visit: &mut dyn FnMut(Summary) -> Result<()>) -> Result<()> {
    let (all, mut sockets) = (ALL.lock(), Vec::new());
    sockets.try_reserve_exact(all.len())?;
    sockets.extend(all.iter().map(|(_, socket)| socket.clone()));
    drop(all);
    // A peer may keep one that has been closed.
    let open = sockets.iter().filter_map(Weak::upgrade).filter(|it| !it.state.lock().is_closed);
    open.map(|socket| socket.summary()).try_for_each(visit)
}

impl UnixSocket {
    fn summary(&self) -> Summary {
        let unread = self.queued().map_or(0, |queued| queued[0]);
        let (state, bytes) = (self.state.lock(), [unread, self.charged.load(SeqCst)]);
        let (status, queued) = match state.peer {
            _ if self.is_listening() => {
                (Status::Listen, [state.backlog.len(), state.backlog_limit])
            }
            Some(_) => (Status::Established, bytes),
            None => (Status::Close, bytes),
        };
        Summary {
            kind: self.kind(),
            status,
            name: state.name.clone(),
            inode: self.common.inode.load(Relaxed),
            peer_inode: state.peer.as_ref().map(|peer| peer.common.inode.load(Relaxed)),
            user: self.common.user.load(Relaxed),
            queued,
            shut: Shutdown { read: state.is_read_shut, write: state.is_write_shut },
        }
    }
}
