//! The network process: one thread, which sleeps until a socket or an alarm wakes one part of one
//! member. Nothing here looks through a member's flows.

mod confine;
mod control;
mod datagrams;
mod directory;
mod member;
mod node;
mod quota;
mod reactor;
mod resolver;
mod server;
mod tap;
mod tcp;
mod wire;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use self::directory::Directory;
use self::node::Node;
use self::reactor::Reactor;
use self::server::Server;

/// What all members share.
struct Context {
    reactor: Reactor,
    node: Node,
    directory: Directory,
}

/// The whole of the network process, as [`Uplink`](crate::Uplink) starts it: its standard input
/// brings orders, and its standard output is the link. It returns once the daemon is gone.
///
/// Call it early in `main`, with one thread. It takes over those two descriptors, closes all above
/// the standard three, and leaves the process unable to do anything else.
pub fn serve() -> io::Result<()> {
    // SAFETY: Rust's runtime sees to it that both are open, and nothing else here uses them.
    let [orders, link] = [0, 1].map(|number| unsafe { OwnedFd::from_raw_fd(number) });
    if [&orders, &link].iter().any(|socket| rustix::net::sockopt::socket_type(socket).is_err()) {
        return Err(io::Error::other("only a node's daemon can start the network process"));
    }
    let descriptors = confine::enter()?;
    Server::new(orders.into(), link, descriptors)?.run()
}
