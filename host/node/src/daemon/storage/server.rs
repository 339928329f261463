//! A volume's file server, which runs for as long as a compartment has a lease on it.
//!
//! One task owns each, and holds the volume's file until the node has released the server. Only then
//! can the next one start, so two never write one volume.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bulkhead_abi::storage::MAX_BUFFER_BLOCKS;
use bulkhead_volumes::{Durability, Error, Slot};
use tokio::sync::{mpsc, watch};
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::timeout;

use crate::daemon::link::{Ended, Link};
use crate::daemon::news::News;
use crate::daemon::service::Service;
use crate::protocol::Input;
use crate::state::Exit;
use crate::text::{Complaint, Lines};

/// How long a file server may take to open its volume, or to make a client's writes durable.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq)]
pub enum Phase {
    Opening,
    /// With its session.
    Serving(u32),
    Closing,
    /// With the reason, if it never served.
    Gone(Option<String>),
}

pub struct FileServer {
    pub name: String,
    pub phase: watch::Sender<Phase>,
    pub leases: Cell<usize>,
    /// It speaks only when something has gone wrong.
    pub complaint: RefCell<Complaint>,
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
    pub fn of(service: &Rc<Service>, name: &str) -> Rc<Self> {
        let start = || {
            let (phase, (leases, complaint)) =
                (watch::Sender::new(Phase::Opening), Default::default());
            let server = Rc::new(Self { name: name.to_owned(), phase, leases, complaint });
            spawn_local(server.clone().live(service.clone()));
            server
        };
        service.storage.servers.borrow_mut().entry(name.to_owned()).or_insert_with(start).clone()
    }

    pub async fn phase_where(&self, accept: impl Fn(&Phase) -> bool) -> Phase {
        self.phase.subscribe().wait_for(accept).await.map_or(Phase::Gone(None), |it| it.clone())
    }

    pub fn close(&self) {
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
        let session = link.session;
        let kill_when_closed = async {
            self.phase_where(|phase| *phase == Phase::Closing).await;
            service.router.borrow_mut().kill(session);
            pending().await
        };
        let served = tokio::select! {
            served = self.attend(service, link, &slot, volume.bandwidth) => served,
            never = kill_when_closed => never,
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
        let (mut lines, complaint) = (Lines::default(), || self.complaint.borrow().text());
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
                    self.complaint.borrow_mut().push(&bytes);
                }
                News::Exited(Exit::JobFailed { .. }) if !complaint().is_empty() => {
                    break anyhow!(complaint());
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
