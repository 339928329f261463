//! The daemon's handle on the network process.

mod child;
mod keeper;

use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::process::Command;
use std::task::{Context, Poll};

use tokio::sync::{mpsc, oneshot};

use self::keeper::{Change, Keeper};
use crate::{HostNames, Member, Network};

/// No method waits. Changes take effect in the order of the calls, whether or not their [`Done`] is
/// awaited, and are made again if the process has to be restarted.
#[derive(Clone)]
pub struct Uplink {
    changes: mpsc::UnboundedSender<(Change, oneshot::Sender<Result<(), Failed>>)>,
}

/// Ready once a change is in effect. A process that does not answer is killed, so this ends.
pub struct Done(oneshot::Receiver<Result<(), Failed>>);

/// What could not be added has been dropped. What was to be removed is gone all the same.
#[derive(Debug, thiserror::Error)]
#[error("the network process failed: {0}")]
pub struct Failed(String);

impl Uplink {
    /// `link` is [`Link::host`](crate::Link::host). `command` describes a program that calls
    /// [`serve`](crate::serve), which is first run when a member is added. `log` gets printable
    /// lines about its starts and ends.
    ///
    /// Spawn the future, on a thread that lives as long as the process should. It ends, and kills
    /// the process, when the last handle is dropped.
    pub fn new(
        link: OwnedFd,
        command: impl Fn() -> Command,
        log: impl Fn(&str),
    ) -> (Self, impl Future<Output = ()>) {
        let (changes, inbox) = mpsc::unbounded_channel();
        (Uplink { changes }, Keeper::new(link, command, log).run(inbox))
    }

    /// Costs next to nothing if they have not changed, so it may go before each new member.
    pub fn set_host_names(&self, names: HostNames) -> Done {
        self.make(Change::HostNames(names))
    }

    /// Goes before the network's first member. It replaces a network of the same number.
    pub fn add_network(&self, network: Network) -> Done {
        self.make(Change::AddNetwork(network))
    }

    /// Once it is done, the tap is closed.
    pub fn remove_network(&self, number: u32) -> Done {
        self.make(Change::RemoveNetwork(number))
    }

    /// Await it before the compartment runs: frames from a stranger are dropped.
    pub fn add_member(&self, member: Member) -> Done {
        self.make(Change::AddMember(member))
    }

    /// Once it is done, the member's published ports can be bound again and its names are gone.
    /// What it had sent is still passed on, so give its address out again as late as possible.
    pub fn remove_member(&self, address: Ipv4Addr) -> Done {
        self.make(Change::RemoveMember(address))
    }

    fn make(&self, change: Change) -> Done {
        let (answer, done) = oneshot::channel();
        let _ = self.changes.send((change, answer));
        Done(done)
    }
}

impl Future for Done {
    type Output = Result<(), Failed>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let stopped = |_| Err(Failed("the node is stopping".to_owned()));
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or_else(stopped))
    }
}
