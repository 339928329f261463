//! Remembers what the network process should know, and keeps one running that knows it.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::Failed;
use super::child::{Child, Order};
use crate::{HostNames, Member, Network};

/// A process that keeps dying is started no more often than this, unless a member is added.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

pub enum Change {
    HostNames(HostNames),
    AddNetwork(Network),
    RemoveNetwork(u32),
    AddMember(Member),
    RemoveMember(Ipv4Addr),
}

type Inbox = mpsc::UnboundedReceiver<(Change, oneshot::Sender<Result<(), Failed>>)>;

pub struct Keeper<C, L> {
    link: OwnedFd,
    command: C,
    log: L,
    child: Option<Child>,
    next_restart: Instant,
    host_names: HostNames,
    networks: BTreeMap<u32, Network>,
    members: BTreeMap<Ipv4Addr, Member>,
}

impl<C: Fn() -> Command, L: Fn(&str)> Keeper<C, L> {
    pub fn new(link: OwnedFd, command: C, log: L) -> Self {
        Keeper {
            link,
            command,
            log,
            child: None,
            next_restart: Instant::now(),
            host_names: HostNames::default(),
            networks: BTreeMap::new(),
            members: BTreeMap::new(),
        }
    }

    pub async fn run(mut self, mut inbox: Inbox) {
        loop {
            let is_missed = self.child.is_none() && !self.members.is_empty();
            tokio::select! {
                next = inbox.recv() => {
                    let Some((change, answer)) = next else { return };
                    let _ = answer.send(self.make(change).await);
                }
                () = failure(&mut self.child) => {
                    self.bury().await;
                }
                () = sleep_until(self.next_restart), if is_missed => {
                    self.next_restart = Instant::now() + RESTART_INTERVAL;
                    let _ = self.start().await;
                }
            }
        }
    }

    async fn make(&mut self, change: Change) -> Result<(), Failed> {
        match change {
            Change::HostNames(names) if names == self.host_names => {}
            Change::HostNames(names) => {
                self.tell(async |child| child.order(Order::HostNames(&names), None).await).await;
                self.host_names = names;
            }
            Change::AddNetwork(network) => {
                self.tell(async |child| child.add_network(&network).await).await;
                self.networks.insert(network.number, network);
            }
            Change::RemoveNetwork(number) => {
                self.networks.remove(&number);
                self.tell(async |child| child.order(Order::RemoveNetwork(number), None).await)
                    .await;
            }
            Change::AddMember(member) => {
                let address = member.spec.v4.into();
                self.tell(async |child| child.add_member(&member).await).await;
                self.members.insert(address, member);
                if self.child.is_none() {
                    self.start().await.inspect_err(|_| drop(self.members.remove(&address)))?;
                }
            }
            Change::RemoveMember(address) => {
                self.members.remove(&address);
                self.tell(async |child| child.order(Order::RemoveMember(address), None).await)
                    .await;
            }
        }
        Ok(())
    }

    /// Afterwards there is no process, or one that has taken the orders.
    async fn tell(&mut self, orders: impl AsyncFnOnce(&mut Child) -> io::Result<()>) {
        if let Some(child) = &mut self.child
            && orders(child).await.is_err()
        {
            self.bury().await;
        }
    }

    async fn start(&mut self) -> Result<(), Failed> {
        let mut child = Child::spawn((self.command)(), &self.link).map_err(|error| {
            (self.log)(&format!("cannot start the network process: {error}"));
            Failed(error.to_string())
        })?;
        (self.log)(&format!("the network process is {}", child.pid()));
        let briefed = self.brief(&mut child).await;
        self.child = Some(child);
        match briefed {
            Ok(()) => Ok(()),
            Err(_) => Err(Failed(self.bury().await)),
        }
    }

    async fn brief(&self, child: &mut Child) -> io::Result<()> {
        child.order(Order::HostNames(&self.host_names), None).await?;
        for network in self.networks.values() {
            child.add_network(network).await?;
        }
        for member in self.members.values() {
            child.add_member(member).await?;
        }
        child.order(Order::Begin, None).await
    }

    async fn bury(&mut self) -> String {
        let Some(child) = self.child.take() else { return String::new() };
        let end = child.bury().await;
        (self.log)(&format!("the network process ended: {end}"));
        end
    }
}

async fn failure(child: &mut Option<Child>) {
    match child {
        Some(child) => child.fails().await,
        None => std::future::pending().await,
    }
}
