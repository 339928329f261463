//! The images and the folders that a pod has been given, which all of its containers can use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use anyhow::{Context, Result, ensure};
use bulkhead_abi::storage::{Equip, Equipment};
use tokio::sync::Mutex;

use crate::daemon::service::Service;
use crate::daemon::window::Place;

/// Each stays mapped until the pod ends.
const MAX_IMAGES: usize = 128;

/// It must be kept until the pod has been released.
#[derive(Default)]
pub struct Commons {
    /// Members are equipped one at a time, so that none counts on what another is then refused.
    pub turn: Mutex<()>,
    /// By their offsets in the window, each with its session.
    images: RefCell<HashMap<u64, (u32, Rc<Place>)>>,
    folders: RefCell<HashMap<Identity, Weak<SharedFolder>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub path: PathBuf,
    pub device: u64,
    pub inode: u64,
    pub read_only: bool,
}

/// Dropping it takes the folder away from the pod.
pub(super) struct SharedFolder {
    pub session: u32,
    service: Rc<Service>,
}

impl Drop for SharedFolder {
    fn drop(&mut self) {
        self.service.router.borrow_mut().withdraw_folder(self.session);
    }
}

impl Commons {
    /// One that the pod can write will also do for a read-only mount.
    pub(super) fn find_folder(&self, wanted: &Identity) -> Option<Rc<SharedFolder>> {
        let (folders, writable) =
            (self.folders.borrow(), Identity { read_only: false, ..wanted.clone() });
        [&writable, wanted].into_iter().find_map(|identity| folders.get(identity)?.upgrade())
    }

    pub(super) fn add_folder(
        &self,
        service: &Rc<Service>,
        identity: Option<Identity>,
        session: u32,
    ) -> Rc<SharedFolder> {
        let folder = Rc::new(SharedFolder { session, service: service.clone() });
        let mut folders = self.folders.borrow_mut();
        folders.retain(|_, folder| folder.strong_count() != 0);
        folders.extend(identity.map(|identity| (identity, Rc::downgrade(&folder))));
        folder
    }

    /// Gives the pod an image unless it has that already, and returns its session.
    pub async fn image(&self, service: &Service, pod: u32, place: &Rc<Place>) -> Result<u32> {
        if let Some((session, _)) = self.images.borrow().get(&place.offset) {
            return Ok(*session);
        }
        ensure!(
            self.images.borrow().len() < MAX_IMAGES,
            "its pod has had {MAX_IMAGES} different images, which is the limit"
        );
        let (session, kind) = (service.new_session()?, Equipment::Image as u32);
        let equip =
            Equip { session, compartment: pod, kind, image: place.extent(), ..Equip::default() };
        self.images.borrow_mut().insert(place.offset, (session, place.clone()));
        let given = service.equip(equip).await.context("cannot give its image to the pod");
        given.and(Ok(session)).inspect_err(|_| _ = self.images.borrow_mut().remove(&place.offset))
    }
}
