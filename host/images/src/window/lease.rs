//! The daemon's side of the window: a node's attachment, and its compartments' leases.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::session::Session;
use super::table::Mark;
use super::{Placement, Window, WindowError};
use crate::disk::{Doing, Lock};
use crate::{Digest, Progress, StoredImage};

/// When an offset that a node has been given may hold another image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// For KVM.
    WhenUnleased,
    /// For emulation, which keeps running code that it has translated after the host overwrites it.
    AfterNodeStops,
}

/// Says that a node maps the window. Take it before QEMU starts, and drop it once QEMU has exited.
#[derive(Debug)]
pub struct Attachment {
    window: Window,
    view: NodeView,
    /// Compartments of one image share a lease, and so one file descriptor.
    leases: Mutex<HashMap<Digest, Weak<Held>>>,
    _lock: Lock,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct NodeView {
    /// The build of the window that the node maps.
    pub build: Mark,
    pub mark: Option<Mark>,
}

/// Keeps an image whole and in its place, even if it is removed from the store. Drop it once the
/// compartment is released; that blocks briefly if it frees a removed image.
#[derive(Clone, Debug)]
pub struct Lease(Arc<Held>);

#[derive(Debug)]
struct Held {
    window: Window,
    contents: Digest,
    placement: Placement,
    lock: Option<Lock>,
}

impl Window {
    /// Says that a node starts. Whatever earlier nodes had pinned is free.
    pub fn attach(&self, reuse: Reuse) -> Result<Attachment, WindowError> {
        let session = Session::begin(self)?;
        let path = self.node_path();
        let lock = Lock::try_exclusive(&path)?.ok_or(WindowError::AlreadyAttached)?;
        let mark = (reuse == Reuse::AfterNodeStops).then(Mark::unique);
        match mark {
            Some(mark) => lock.file().write_all_at(&mark.to_bytes(), 0),
            None => lock.file().set_len(0),
        }
        .doing("write", &path)?;
        let window = Self { size: session.table.size, ..self.clone() };
        let view = NodeView { build: session.table.build, mark };
        Ok(Attachment { window, view, leases: Mutex::default(), _lock: lock })
    }
}

impl Attachment {
    /// The file for QEMU to map. While attached, it is neither replaced nor resized.
    pub fn path(&self) -> PathBuf {
        self.window.path()
    }

    pub fn size(&self) -> u64 {
        self.window.size()
    }

    /// Places the image if it is not in the window yet, which is the only slow case.
    pub fn lease(
        &self,
        image: &StoredImage,
        progress: &mut dyn Progress,
    ) -> Result<Lease, WindowError> {
        if let Some(held) = self.leases().get(&image.contents).and_then(Weak::upgrade) {
            return Ok(Lease(held));
        }
        let (placement, lock) = self.window.hold(image, Some(self.view), progress)?;
        let (window, contents) = (self.window.clone(), image.contents);
        let held = Arc::new(Held { window, contents, placement, lock: Some(lock) });
        let mut leases = self.leases();
        leases.retain(|_, held| held.strong_count() > 0);
        leases.insert(contents, Arc::downgrade(&held));
        Ok(Lease(held))
    }

    fn leases(&self) -> MutexGuard<'_, HashMap<Digest, Weak<Held>>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease {
    pub fn placement(&self) -> Placement {
        self.0.placement
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.lock = None;
        if !self.window.is_stored(self.contents) {
            // If this fails, the next placement or removal frees the space.
            let _ = self.window.reclaim();
        }
    }
}
