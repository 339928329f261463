//! One name of a node. It follows the name through renames, and outlives its removal.
//!
//! A dentry holds its parent, and the parent's table holds it. So dropping never descends a tree:
//! a dentry is freed only after it has been removed, and a directory only when it is empty.
//! A served directory's table stays empty, and its connection holds its children instead.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use bulkhead_base::Mutex;

use crate::DirectoryEntry;
use crate::bytes::Bytes;
use crate::node::Node;
use crate::notify::forget_node;

pub(crate) struct Dentry {
    pub node: Arc<Node>,
    place: Mutex<Place>,
    removed: AtomicBool,
    /// In a folder that containers share, each of them may have a mount on it.
    mounted_on: AtomicU32,
}

#[derive(Clone)]
pub(crate) struct Place {
    pub parent: Option<Arc<Dentry>>,
    pub name: Bytes,
}

impl Dentry {
    pub fn new(parent: Option<&Arc<Dentry>>, name: Bytes, node: Arc<Node>) -> Arc<Self> {
        let place = Mutex::new(Place { parent: parent.cloned(), name });
        Arc::new(Self { node, place, removed: false.into(), mounted_on: 0.into() })
    }

    pub fn place(&self) -> Place {
        self.place.lock().clone()
    }

    pub fn parent(&self) -> Option<Arc<Dentry>> {
        self.place.lock().parent.clone()
    }

    /// Needs the rename lock.
    pub fn move_to(&self, parent: &Arc<Dentry>, name: Bytes) {
        let _old = core::mem::replace(
            &mut *self.place.lock(),
            Place { parent: Some(parent.clone()), name },
        );
    }

    /// The child of `self` that is `descendant` or lies above it. Needs the rename lock.
    pub fn child_towards(self: &Arc<Self>, descendant: &Arc<Dentry>) -> Option<Arc<Dentry>> {
        let mut child = descendant.clone();
        loop {
            let parent = child.parent()?;
            if Arc::ptr_eq(&parent, self) {
                return Some(child);
            }
            child = parent;
        }
    }

    pub fn is_removed(&self) -> bool {
        self.removed.load(Relaxed)
    }

    pub fn mark_removed(&self) {
        self.removed.store(true, Relaxed);
    }

    /// Saves a walk from searching the mount table at every step.
    #[inline]
    pub fn is_mounted_on(&self) -> bool {
        self.mounted_on.load(Relaxed) != 0
    }

    pub fn mark_mounted_on(&self) {
        self.mounted_on.fetch_add(1, Relaxed);
    }

    pub fn mark_uncovered(&self) {
        self.mounted_on.fetch_sub(1, Relaxed);
    }

    pub fn listed_as<'a>(&self, name: &'a [u8]) -> DirectoryEntry<'a> {
        DirectoryEntry { name, number: self.node.number, file_type: self.node.file_type() }
    }
}

/// A program can make a chain of removed directories as long as it likes.
impl Drop for Dentry {
    fn drop(&mut self) {
        if self.node.marked_for.load(Relaxed) != 0 && self.node.links() == 0 {
            forget_node(&self.node);
        }
        let mut parent = self.place.get_mut().parent.take();
        while let Some(mut orphan) = parent.and_then(Arc::into_inner) {
            parent = orphan.place.get_mut().parent.take();
        }
    }
}
