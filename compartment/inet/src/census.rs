//! The list of sockets, for `/proc/net` and sock_diag(7).

use core::net::{IpAddr, Ipv6Addr, SocketAddr};
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::Result;
use bulkhead_packet::Endpoint;
use bulkhead_socket::{Common, Identity, Status};
use linux_raw_sys::net::{AF_INET, SOCK_STREAM};

use crate::address;
use crate::stack::{is_started, with_stack};

pub struct Summary {
    pub identity: Identity,
    pub status: Status,
    /// In the socket's own family. Without a peer, `remote` is all zeros.
    pub local: SocketAddr,
    pub remote: SocketAddr,
    /// The bytes to be read and to be acknowledged, or a listener's backlog and its limit.
    pub queued: [usize; 2],
    pub inode: u64,
    pub user: u32,
}

impl Summary {
    pub(crate) fn new(
        common: &Common,
        status: Status,
        (local, remote): (Endpoint, Option<Endpoint>),
        queued: [usize; 2],
    ) -> Self {
        let identity = common.identity;
        let shown = |end: Endpoint| match identity.family {
            AF_INET => end.into(),
            _ => SocketAddr::new(IpAddr::V6(Ipv6Addr::from(end.ip.octets())), end.port),
        };
        let (local, remote) =
            (shown(local), shown(remote.unwrap_or(address::unbound(identity.family))));
        let (inode, user) = (common.inode.load(Relaxed), common.user.load(Relaxed));
        Summary { identity, status, local, remote, queued, inode, user }
    }
}

pub type Visitor<'a> = &'a mut dyn FnMut(Summary) -> Result<()>;

/// Visits each socket of that `SOCK_` kind that could receive a packet, with the stack locked.
pub fn list(kind: u32, visit: Visitor) -> Result<()> {
    if !is_started() {
        return Ok(());
    }
    with_stack(|stack| match kind {
        SOCK_STREAM => stack.streams.list(visit),
        _ => stack.mailboxes.list(kind, visit),
    })
}
