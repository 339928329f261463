//! What one member may hold of what all share.

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, Protocol, SocketFlags, SocketType};

use super::reactor::{Id, Part, Token};

const MAX_SOCKETS: usize = 32_768;
/// For the standard descriptors, named networks' taps, and a connection that is accepted only to be refused.
const RESERVED: usize = 128;

pub const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// How many more descriptors the process can open.
#[derive(Clone)]
pub struct Descriptors(Rc<Cell<isize>>);

/// A member, as its flows know it.
#[derive(Clone)]
pub struct Owner {
    pub id: Id,
    pub v4: Ipv4Addr,
    /// The bytes of its connections' buffers that are in memory.
    pub buffered: Rc<Cell<usize>>,
    sockets: Rc<Cell<usize>>,
    free: Descriptors,
}

/// Counts as one of its owner's sockets until it is dropped.
pub struct Lease(Rc<Owner>);

pub struct Socket {
    descriptor: OwnedFd,
    _lease: Lease,
}

impl Descriptors {
    pub fn new(limit: usize) -> Self {
        Descriptors(Rc::new(Cell::new(limit.saturating_sub(RESERVED) as isize)))
    }
}

impl Owner {
    pub fn new(id: Id, v4: Ipv4Addr, free: Descriptors) -> Rc<Self> {
        Rc::new(Owner { id, v4, buffered: Rc::default(), sockets: Rc::default(), free })
    }

    /// For the same compartment's next run. What this one has left behind counts against that, or
    /// each restart would bring a new quota.
    pub fn successor(&self, id: Id) -> Rc<Self> {
        Rc::new(Owner { id, ..self.clone() })
    }

    pub fn token(&self, part: Part) -> Token {
        Token::Member(self.id, part)
    }

    /// However many it asks for, a member leaves a quarter of what the others had left it.
    pub fn lease(self: &Rc<Self>) -> Result<Lease, Errno> {
        let (held, free) = (self.sockets.get(), self.free.0.get());
        let is_within = held < MAX_SOCKETS && (held as isize) < 3 * free;
        is_within.then(|| self.charge()).ok_or(Errno::MFILE)
    }

    /// For a descriptor that is never refused.
    pub fn charge(self: &Rc<Self>) -> Lease {
        self.sockets.update(|held| held + 1);
        self.free.0.update(|free| free - 1);
        Lease(self.clone())
    }

    /// For a socket from the daemon, which is never refused.
    pub fn adopt(self: &Rc<Self>, descriptor: OwnedFd) -> Socket {
        self.charge().cover(descriptor)
    }

    /// A stream may still be connecting.
    pub fn connect(
        self: &Rc<Self>,
        to: SocketAddr,
        kind: SocketType,
        protocol: Option<Protocol>,
    ) -> Result<Socket, Errno> {
        let family = if to.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = self.lease()?.cover(net::socket_with(family, kind, SOCKET_FLAGS, protocol)?);
        match net::connect(&socket, &to) {
            Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
            Err(error) => Err(error),
        }
    }
}

impl Lease {
    pub fn cover(self, descriptor: OwnedFd) -> Socket {
        Socket { descriptor, _lease: self }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.sockets.update(|held| held - 1);
        self.0.free.0.update(|free| free + 1);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_members_leave_descriptors_for_the_next() {
        let free = Descriptors::new(RESERVED + 1600);
        let grab = || {
            let owner = Owner::new(0, Ipv4Addr::UNSPECIFIED, free.clone());
            std::iter::from_fn(|| owner.lease().ok()).collect::<Vec<_>>()
        };
        let held = [grab(), grab(), grab()];
        assert_eq!(held.each_ref().map(Vec::len), [1200, 300, 75]);
        drop(held);
        assert_eq!(grab().len(), 1200);
    }
}
