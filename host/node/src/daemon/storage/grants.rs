//! The storage of one compartment, for one stay in the node.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use bulkhead_abi::storage::{Equip, Equipment};
use bulkhead_folders::Folder;
use tokio::sync::mpsc::Receiver;
use tokio::task::{JoinHandle, spawn_blocking, spawn_local};
use tokio::time::timeout;

use super::lease::{Lease, Undurable};
use super::server::PATIENCE;
use super::{FolderSession, spill};
use crate::daemon::link::Ended;
use crate::daemon::service::Service;
use crate::state::{Mount, Source, Spill};

/// What its mounts need, made ready before it starts.
pub struct Grants {
    offers: Vec<(Mount, Offer)>,
    leases: Vec<Lease>,
}

enum Offer {
    Folder(Box<Folder>),
    /// With the session of its file server.
    Volume(u32),
}

/// The same once it has been asked to start. A task holds its volumes and its disk until it has been
/// released, whatever becomes of this.
#[derive(Default)]
pub struct Tenure {
    offers: Cell<Vec<(Mount, Offer)>>,
    has_disk: Rc<Cell<bool>>,
    /// Only if it has volumes.
    keeper: Cell<Option<JoinHandle<Result<(), Undurable>>>>,
}

impl Grants {
    pub async fn gather(service: &Rc<Service>, mounts: Vec<Mount>) -> Result<Self> {
        let mut grants = Self { offers: Vec::new(), leases: Vec::new() };
        for mount in mounts {
            match grants.prepare(service, &mount).await {
                Ok(offer) => grants.offers.push((mount, offer)),
                Err(error) => {
                    let _ = timeout(PATIENCE, end_all(service, grants.leases)).await;
                    return Err(error);
                }
            }
        }
        Ok(grants)
    }

    async fn prepare(&mut self, service: &Rc<Service>, mount: &Mount) -> Result<Offer> {
        match &mount.source {
            Source::Volume { name, .. } => {
                let (lease, server) = Lease::take(service, name).await?;
                self.leases.push(lease);
                Ok(Offer::Volume(server))
            }
            Source::Host { path, is_file } => {
                let (place, read_only) = (path.as_path().to_owned(), mount.read_only);
                let folder = spawn_blocking(move || Folder::open(&place, read_only)).await??;
                let was = if *is_file { "file" } else { "folder" };
                ensure!(
                    folder.is_file() == *is_file,
                    "cannot mount {mount}: it is no longer a {was}"
                );
                Ok(Offer::Folder(folder.into()))
            }
        }
    }
}

/// Ends all of them before it waits for any.
async fn end_all(service: &Service, leases: Vec<Lease>) -> Result<(), Undurable> {
    let mut result = Ok(());
    for end in leases.into_iter().map(|lease| lease.end(service)).collect::<Vec<_>>() {
        result = result.and(end.await);
    }
    result
}

impl Tenure {
    /// `asks` brings the compartment's requests for a disk, and ends when it has been released.
    pub fn begin(
        &self,
        service: &Rc<Service>,
        compartment: u32,
        (Grants { offers, leases }, spill): (Grants, Spill),
        asks: Receiver<()>,
    ) {
        let (service, has_disk) = (service.clone(), self.has_disk.clone());
        let has_volumes = !leases.is_empty();
        has_disk.set(false);
        let keeper = spawn_local(async move {
            spill::serve(&service, compartment, spill, asks, &has_disk).await;
            end_all(&service, leases).await
        });
        self.offers.set(offers);
        self.keeper.set(has_volumes.then_some(keeper));
    }

    pub fn has_disk(&self) -> bool {
        self.has_disk.get()
    }

    /// For when the compartment has started. After an error it must be killed, or it waits for ever.
    pub async fn equip(&self, service: &Service, compartment: u32) -> Result<()> {
        let mut answers = Vec::new();
        for (index, (mount, offer)) in self.offers.take().into_iter().enumerate() {
            let (session, is_read_only) = (service.new_session()?, mount.read_only.into());
            let (kind, server) = match offer {
                Offer::Volume(server) => (Equipment::Volume, server),
                Offer::Folder(folder) => {
                    let channel = service.channel.clone();
                    let folder = FolderSession::open(session, compartment, *folder, channel);
                    let folder = folder.with_context(|| format!("cannot mount {mount}"))?;
                    service.router.borrow_mut().add_folder(session, folder);
                    (Equipment::Folder, 0)
                }
            };
            let equip = Equip { session, compartment, server, is_read_only, ..Equip::default() };
            let equip = Equip { kind: kind as u32, mount: index as u32, ..equip };
            answers.push((mount, service.equip(equip)));
        }
        for (mount, answer) in answers {
            let answer = answer.await.map_err(|error| match mount.volume() {
                Some(_) if error.is::<Ended>() => anyhow!("it or its file server has ended"),
                _ => error,
            });
            answer.with_context(|| format!("cannot mount {mount}"))?;
        }
        Ok(())
    }

    /// For when the compartment has ended or been killed. If it has volumes, this waits until it has
    /// been released, which is when its writes are durable.
    pub async fn end(&self) -> Result<(), Undurable> {
        self.offers.take();
        let Some(keeper) = self.keeper.take() else { return Ok(()) };
        timeout(PATIENCE, keeper).await.ok().and_then(Result::ok).unwrap_or(Err(Undurable::Late))
    }
}
