//! A network namespace that someone else has set up, as CNI does for a pod.
//!
//! Its one interface keeps its addresses and routes, but its frames are diverted to a tap and back,
//! so whoever holds the tap stands in for the namespace's own stack. All of this runs in the daemon,
//! and none of it reads a packet.

mod firewall;
mod netlink;
mod records;
mod shape;
mod splice;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::{io, thread};

use rustix::io::Errno;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub use self::firewall::{Trap, dialled_port};
use self::netlink::Netlink;
use self::records::Records;
pub use self::shape::Shape;
pub use self::splice::Splice;

const OWN: &str = "/proc/thread-self/ns/net";
const FIRST_PROCESS: &str = "/proc/1/ns/net";

/// Each reads on from "cannot join the network namespace at PATH: ".
#[derive(Debug, thiserror::Error)]
pub enum NamespaceError {
    #[error("{0}")]
    Unopened(io::Error),
    #[error("it is not a network namespace")]
    NotANamespace,
    #[error("only root can enter it, and the node must run as root too")]
    Forbidden,
    #[error("it is the host's own, which a compartment cannot share")]
    Hosts,
    #[error("another compartment has joined it")]
    Busy,
    #[error("{0}, which is not supported")]
    Unsupported(String),
    #[error("cannot {0}: {1}")]
    Failed(&'static str, io::Error),
}

type Result<T> = std::result::Result<T, NamespaceError>;

fn failed_to(what: &'static str) -> impl Fn(io::Error) -> NamespaceError {
    move |error| NamespaceError::Failed(what, error)
}

pub struct Namespace(File);

pub struct Takeover {
    pub shape: Shape,
    pub splice: Splice,
    /// All else works without it.
    pub trap: Result<Trap>,
}

impl Namespace {
    pub fn open(path: &Path) -> Result<Self> {
        // The path may be a pipe's.
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags).open(path);
        file.map(Self).map_err(NamespaceError::Unopened)
    }

    /// Whether the caller is in it.
    pub fn is_own(&self) -> bool {
        self.is_at(OWN)
    }

    /// Whether it has more than a loopback.
    pub fn is_connected(&self) -> Result<bool> {
        self.visit(|| Ok(survey()?.1.interfaces().next().is_some()))
    }

    /// It blocks, and so does dropping the result, which undoes it.
    pub fn take_over(&self) -> Result<Takeover> {
        if self.is_own() || self.is_at(FIRST_PROCESS) {
            return Err(NamespaceError::Hosts);
        }
        self.visit(|| {
            let (netlink, records) = survey()?;
            let shape = Shape::of(&records).map_err(NamespaceError::Unsupported)?;
            firewall::check_absent()?;
            let splice = Splice::new(netlink, &shape)?;
            Ok(Takeover { shape, splice, trap: Trap::new() })
        })
    }

    fn is_at(&self, path: &str) -> bool {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let both = self.0.metadata().and_then(|ours| Ok((ours, fs::metadata(path)?)));
        both.is_ok_and(|(ours, other)| identity(ours) == identity(other))
    }

    /// On a thread that ends in there. Sockets and taps stay in the namespace where they were made.
    fn visit<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if self.is_own() {
            return work();
        }
        let kind = Some(LinkNameSpaceType::Network);
        let enter_and_work = || match move_into_link_name_space(self.0.as_fd(), kind) {
            Ok(()) => work(),
            Err(Errno::INVAL) => Err(NamespaceError::NotANamespace),
            Err(Errno::PERM) => Err(NamespaceError::Forbidden),
            Err(error) => Err(NamespaceError::Failed("enter it", error.into())),
        };
        thread::scope(|scope| {
            let visitor = thread::Builder::new().spawn_scoped(scope, enter_and_work);
            let visitor = visitor.map_err(failed_to("start a thread"))?;
            visitor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn survey() -> Result<(Netlink, Records)> {
    let read = |mut netlink| Records::read(&mut netlink).map(|records| (netlink, records));
    Netlink::routing().and_then(read).map_err(failed_to("list its interfaces and routes"))
}
