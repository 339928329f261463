//! The storage of one compartment, for one stay in the node.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use bulkhead_abi::storage::{Equip, Equipment};
use bulkhead_folders::Folder;
use tokio::sync::mpsc::Receiver;
use tokio::task::{JoinHandle, spawn_blocking, spawn_local};
use tokio::time::timeout;

use super::commons::{Commons, Identity, SharedFolder};
use super::lease::{Lease, Undurable};
use super::server::PATIENCE;
use super::{FolderSession, spill};
use crate::daemon::link::Ended;
use crate::daemon::service::Service;
use crate::features::{Feature, require};
use crate::state::{Mount, Source, Spill};

/// What its mounts need, made ready before it starts.
#[derive(Default)]
pub struct Grants {
    /// One for each mount.
    pub sessions: Vec<u32>,
    /// Each with its session. A pod may have some of its folders already.
    offers: Vec<(Mount, u32, Offer)>,
    leases: Vec<Lease>,
    shared: Vec<Rc<SharedFolder>>,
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
    offers: Cell<Vec<(Mount, u32, Offer)>>,
    shared: Cell<Vec<Rc<SharedFolder>>>,
    has_disk: Rc<Cell<bool>>,
    /// Only if it has volumes.
    keeper: Cell<Option<JoinHandle<Result<(), Undurable>>>>,
}

impl Grants {
    pub async fn gather(
        service: &Rc<Service>,
        mounts: Vec<Mount>,
        commons: Option<&Commons>,
    ) -> Result<Self> {
        let mut grants = Self::default();
        for mount in mounts {
            match grants.prepare(service, mount, commons).await {
                Ok(session) => grants.sessions.push(session),
                Err(error) => {
                    let _ = timeout(PATIENCE, end_all(service, grants.leases)).await;
                    return Err(error);
                }
            }
        }
        Ok(grants)
    }

    /// Returns its session.
    async fn prepare(
        &mut self,
        service: &Rc<Service>,
        mount: Mount,
        commons: Option<&Commons>,
    ) -> Result<u32> {
        let session = service.new_session()?;
        let offer = match &mount.source {
            Source::Volume { name, .. } => {
                require(Feature::Volumes)?;
                let (lease, server) = Lease::take(service, name).await?;
                self.leases.push(lease);
                Offer::Volume(server)
            }
            Source::Host { path, is_file } => {
                require(Feature::Folders)?;
                let (place, read_only) = (path.as_path().to_owned(), mount.read_only);
                let (folder, identity) = spawn_blocking(move || open(place, read_only)).await??;
                let was = if *is_file { "file" } else { "folder" };
                ensure!(
                    folder.is_file() == *is_file,
                    "cannot mount {mount}: it is no longer a {was}"
                );
                if let Some(commons) = commons {
                    // A root is never mounted twice, so nobody else finds it.
                    let identity = (mount.target.0 != b"/").then_some(identity);
                    let known = identity.as_ref().and_then(|it| commons.find_folder(it));
                    let shared =
                        known.unwrap_or_else(|| commons.add_folder(service, identity, session));
                    let its_session = shared.session;
                    self.shared.push(shared);
                    if its_session != session {
                        return Ok(its_session);
                    }
                }
                Offer::Folder(folder.into())
            }
        };
        self.offers.push((mount, session, offer));
        Ok(session)
    }
}

fn open(path: PathBuf, read_only: bool) -> Result<(Folder, Identity)> {
    let folder = Folder::open(&path, read_only)?;
    let status = fs::metadata(&path).with_context(|| format!("cannot examine {path:?}"))?;
    Ok((folder, Identity { path, device: status.dev(), inode: status.ino(), read_only }))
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
        (Grants { offers, leases, shared, .. }, spill): (Grants, Spill),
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
        self.shared.set(shared);
        self.keeper.set(has_volumes.then_some(keeper));
    }

    pub fn has_disk(&self) -> bool {
        self.has_disk.get()
    }

    /// For when the compartment has started. After an error it must be killed, or it waits for ever.
    pub async fn equip(&self, service: &Service, compartment: u32) -> Result<()> {
        let mut answers = Vec::new();
        for (mount, session, offer) in self.offers.take() {
            let is_read_only = mount.read_only.into();
            let (kind, server) = match offer {
                Offer::Volume(server) => (Equipment::Volume, server),
                Offer::Folder(folder) => {
                    require(Feature::Folders)?;
                    let channel = service.channel.clone();
                    let folder = FolderSession::open(session, compartment, *folder, channel);
                    let folder = folder.with_context(|| format!("cannot mount {mount}"))?;
                    service.router.borrow_mut().add_folder(session, folder);
                    (Equipment::Folder, 0)
                }
            };
            let equip = Equip { session, compartment, server, is_read_only, ..Equip::default() };
            answers.push((mount, service.equip(Equip { kind: kind as u32, ..equip })));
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
        self.shared.take();
        let Some(keeper) = self.keeper.take() else { return Ok(()) };
        timeout(PATIENCE, keeper).await.ok().and_then(Result::ok).unwrap_or(Err(Undurable::Late))
    }
}
