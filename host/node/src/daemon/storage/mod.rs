//! What a node has of the host's disk: folders, volumes, and the disks that writable layers spill to.

mod commons;
mod folder;
mod grants;
mod lease;
mod server;
mod spill;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::call::Error;
use bulkhead_abi::control::Request;
use bulkhead_abi::storage::{DiskTerms, Equip, Equipment};
use bulkhead_volumes::{Device, Slot, Store};
use tokio::task::spawn_blocking;
use zerocopy::IntoBytes;

pub use self::commons::Commons;
pub use self::folder::FolderSession;
pub use self::grants::{Grants, Tenure};
pub use self::lease::Undurable;
use self::server::FileServer;
use super::link::Ended;
use super::log::Log;
use super::news::refusal;
use super::service::Service;
use super::wire::Event;
use crate::home::Home;
use crate::state::{Id, Spec};

/// Bytes a second that stand for no limit.
const UNLIMITED: u64 = 1 << 40;

pub struct Storage {
    home: Home,
    device: Device,
    log: Log,
    /// By volume, until each has been released.
    servers: RefCell<HashMap<String, Rc<FileServer>>>,
}

impl Storage {
    pub fn new(home: &Home, device: Device) -> Self {
        Self { home: home.clone(), device, log: Log::new(home), servers: RefCell::default() }
    }

    /// A file with no name.
    pub fn scratch(&self) -> Result<std::fs::File> {
        let folder = self.home.node_folder();
        tempfile::tempfile_in(&folder).with_context(|| format!("cannot write to {folder:?}"))
    }

    pub fn note(&self, line: &str) {
        self.log.note(line);
    }

    fn store(&self) -> Store {
        Store::new(self.home.path())
    }
}

impl Service {
    /// `except` is a compartment that is being removed.
    pub async fn remove_volume(&self, name: &str, except: Option<&Id>) -> Result<()> {
        self.records.check_volume_unused(name, except)?;
        let (store, name) = (self.storage.store(), name.to_owned());
        Ok(spawn_blocking(move || store.remove(&name)).await??)
    }

    /// One that another compartment has come to use stays.
    pub async fn remove_anonymous_volumes(&self, id: &Id, spec: &Spec) {
        for name in spec.anonymous_volumes() {
            let _ = self.remove_volume(name, Some(id)).await;
        }
    }

    fn new_session(&self) -> Result<u32> {
        ensure!(!self.stage.borrow().is_final(), "the node has ended");
        self.router.borrow_mut().next_number().context("the node has used every session number")
    }

    /// The request is sent at once. The wait has no bound, since only the answer says whether the
    /// node has taken what it was offered.
    fn equip(&self, equip: Equip) -> impl Future<Output = Result<()>> + use<> {
        let supervisor = &mut self.router.borrow_mut().supervisor;
        let answer = supervisor.ask(Request::Equip, equip.session, equip.as_bytes());
        async {
            match answer.await.ok().context("the node has ended")? {
                Event::Done(_) => Ok(()),
                Event::Refused(refused) if refused.error == Error::Dead as u32 => bail!(Ended),
                Event::Refused(refused) => bail!(refusal(refused.error, true)),
                event => bail!("the node's answer makes no sense: {event:?}"),
            }
        }
    }

    /// If this succeeds, the slot must be kept until the compartment has been released.
    async fn give_disk(
        &self,
        compartment: u32,
        slot: &Slot,
        buffer_blocks: u32,
        bandwidth: u64,
    ) -> Result<()> {
        let rate = if bandwidth == 0 { UNLIMITED } else { bandwidth };
        let disk = DiskTerms { slot: slot.index, buffer_blocks, blocks: slot.blocks, rate };
        let (session, kind) = (self.new_session()?, Equipment::Disk as u32);
        self.equip(Equip { session, compartment, kind, disk, ..Equip::default() }).await
    }
}
