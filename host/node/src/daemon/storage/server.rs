//! A volume's file server, which runs for as long as a compartment has a [`Lease`] on it.
//!
//! One task owns each, and holds the volume's file until the node has released the server. Only then
//! can the next one start, so two never write one volume.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bulkhead_abi::storage::MAX_BUFFER_BLOCKS;
use bulkhead_volumes::{Durability, Error, Slot};
use tokio::sync::{mpsc, watch};
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::timeout;

use super::Undurable;
use crate::daemon::link::{Ended, Link};
use crate::daemon::news::News;
use crate::daemon::service::Service;
use crate::protocol::Input;
use crate::state::Exit;
use crate::text::{Complaint, Lines};

/// How long a file server may take to open its volume, or to make a client's writes durable.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq)]
enum Phase {
    Opening,
    /// With its session.
    Serving(u32),
    Closing,
    /// With the reason, if it never served.
    Gone(Option<String>),
}

pub struct FileServer {
    name: String,
    phase: watch::Sender<Phase>,
    leases: Cell<usize>,
}

/// Dropping the last one kills the server.
pub struct Lease(Rc<FileServer>);

impl Lease {
    /// Creates the volume if there is none. Also returns the session of its server.
    pub async fn take(service: &Rc<Service>, name: &str) -> Result<(Self, u32)> {
        let take = async {
            loop {
                let lease = Self::on(FileServer::of(service, name));
                let is_settled =
                    |phase: &Phase| matches!(phase, Phase::Serving(_) | Phase::Gone(_));
                match lease.0.phase_where(is_settled).await {
                    Phase::Serving(session) => return Ok((lease, session)),
                    Phase::Gone(Some(reason)) => bail!(reason),
                    _ => {}
                }
            }
        };
        let late = || format!("the volume {name} did not open in time; see `bulkhead node logs`");
        timeout(PATIENCE, take).await.ok().with_context(late)?
    }

    fn on(server: Rc<FileServer>) -> Self {
        server.leases.set(server.leases.get() + 1);
        Self(server)
    }

    /// For when its compartment has been released. After the last, the future waits until the volume
    /// is free. It fails if the server has not lasted.
    pub fn end(self) -> impl Future<Output = Result<(), Undurable>> {
        let server = self.0.clone();
        let has_lasted = matches!(*server.phase.borrow(), Phase::Serving(_));
        drop(self);
        async move {
            server.phase_where(|phase| *phase != Phase::Closing).await;
            has_lasted.then_some(()).ok_or_else(|| Undurable::ServerEnded(server.name.clone()))
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.set(self.0.leases.get() - 1);
        if self.0.leases.get() == 0 {
            self.0.close();
        }
    }
}

impl Service {
    /// Returns once the volume is free.
    pub async fn kill_file_server(&self, name: &str) -> Result<()> {
        let server = self.storage.servers.borrow().get(name).cloned();
        let Some(server) = server else {
            self.storage.store().get(name)?;
            bail!(Error::NotServed(name.to_owned()));
        };
        server.close();
        let gone = timeout(PATIENCE, server.phase_where(|phase| *phase != Phase::Closing)).await;
        gone.map(drop).ok().context("the node has not freed it; see `bulkhead node status`")
    }
}

impl FileServer {
    fn of(service: &Rc<Service>, name: &str) -> Rc<Self> {
        let start = || {
            let (phase, leases) = (watch::Sender::new(Phase::Opening), Cell::new(0));
            let server = Rc::new(Self { name: name.to_owned(), phase, leases });
            spawn_local(server.clone().live(service.clone()));
            server
        };
        service.storage.servers.borrow_mut().entry(name.to_owned()).or_insert_with(start).clone()
    }

    async fn phase_where(&self, accept: impl Fn(&Phase) -> bool) -> Phase {
        self.phase.subscribe().wait_for(accept).await.map_or(Phase::Gone(None), |it| it.clone())
    }

    fn close(&self) {
        if !matches!(*self.phase.borrow(), Phase::Gone(_)) {
            self.phase.send_replace(Phase::Closing);
        }
    }

    async fn live(self: Rc<Self>, service: Rc<Service>) {
        let failure = self.hold(&service).await.err().map(|error| format!("{error:#}"));
        service.storage.servers.borrow_mut().remove(&self.name);
        self.phase.send_replace(Phase::Gone(failure));
    }

    /// An error means that it never served.
    async fn hold(&self, service: &Rc<Service>) -> Result<()> {
        let (store, name) = (service.storage.store(), self.name.clone());
        let (volume, file) = spawn_blocking(move || store.take(&name)).await??;
        let cannot = || format!("cannot open the volume {}", self.name);
        let slot = service.storage.device.insert(file, Durability::Durable).with_context(cannot)?;
        let (asker, mut asks) = mpsc::channel(1);
        let link = Link::file_server(service, asker).with_context(cannot)?;
        let served = tokio::select! {
            served = self.attend(service, link, &slot, volume.bandwidth) => served,
            _ = self.phase_where(|phase| *phase == Phase::Closing) => Ok(()),
        };
        self.close();
        while asks.recv().await.is_some() {}
        served.with_context(cannot)
    }

    /// Returns when the server has ended.
    async fn attend(
        &self,
        service: &Service,
        mut link: Link,
        slot: &Slot,
        rate: u64,
    ) -> Result<()> {
        let note = |line: &str| service.storage.log.note(&format!("volume {}: {line}", self.name));
        let (mut lines, mut complaint) = (Lines::default(), Complaint::default());
        let failure = loop {
            match link.next().await {
                News::Started => {
                    match service.give_disk(link.session, slot, MAX_BUFFER_BLOCKS, rate).await {
                        Err(error) if !error.is::<Ended>() => break error,
                        _ => {}
                    }
                }
                News::Running if *self.phase.borrow() == Phase::Opening => {
                    self.phase.send_replace(Phase::Serving(link.session));
                }
                News::Output(stream, bytes) => {
                    link.send(Input::Consumed(stream, bytes.len() as u32));
                    lines.push(&bytes).lines().for_each(note);
                    complaint.push(&bytes);
                }
                News::Exited(Exit::JobFailed { .. }) if !complaint.text().is_empty() => {
                    break anyhow!(complaint.text());
                }
                News::Exited(exit) => break anyhow!("its file server ended with {exit:?}"),
                News::Refused(why) | News::Broken(why) => break anyhow!(why),
                News::NodeLost(why) => return self.unless_served(anyhow!(why)),
                _ => {}
            }
        };
        lines.finish().lines().for_each(note);
        if matches!(*self.phase.borrow(), Phase::Serving(_)) {
            note(&format!("{failure:#}"));
        }
        self.unless_served(failure)
    }

    fn unless_served(&self, failure: anyhow::Error) -> Result<()> {
        if *self.phase.borrow() == Phase::Opening { Err(failure) } else { Ok(()) }
    }
}
