//! A place in the tree, and its path.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Credentials, Errno, Result};
use bulkhead_image::FileType;
use linux_raw_sys::general::PATH_MAX;

use super::file_system::Kind;
use super::mount::Mount;
use super::{Dentry, View};
use crate::node::{Body, Node};
use crate::{Access, MountFlags};

/// A file, with the name and the mount that it was reached by.
#[derive(Clone)]
pub struct Location {
    pub(crate) mount: Arc<Mount>,
    pub(crate) dentry: Arc<Dentry>,
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.dentry, &other.dentry) && self.shares_mount_with(other)
    }
}

impl Location {
    #[inline]
    pub(crate) fn node(&self) -> &Node {
        &self.dentry.node
    }

    /// Another dentry in the same mount.
    pub(crate) fn with(&self, dentry: Arc<Dentry>) -> Self {
        Self { mount: self.mount.clone(), dentry }
    }

    pub fn file_type(&self) -> Option<FileType> {
        self.node().file_type()
    }

    pub fn mount_id(&self) -> u32 {
        self.mount.id
    }

    pub fn is_mount_root(&self) -> bool {
        Arc::ptr_eq(&self.dentry, &self.mount.root)
    }

    pub fn shares_mount_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.mount, &other.mount)
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.dentry.node, &other.dentry.node)
    }

    #[inline]
    pub fn mount_flags(&self) -> MountFlags {
        self.mount.flags
    }

    #[inline]
    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.mount.flags.contains(MountFlags::RDONLY) { Err(Errno::EROFS) } else { Ok(()) }
    }

    /// Asks the mount as well as the file.
    #[inline]
    pub fn check_access(&self, who: &Credentials, wanted: Access) -> Result<()> {
        let node = self.node();
        let runs = wanted.contains(Access::EXECUTE) && node.is_regular();
        if runs && self.mount.flags.contains(MountFlags::NOEXEC) {
            return Err(Errno::EACCES);
        }
        node.check_access(who, wanted)?;
        // What is written to a device or a FIFO is not stored.
        let stores = wanted.contains(Access::WRITE)
            && (node.is_regular() || matches!(node.body, Body::Directory(_) | Body::Symlink(_)));
        if stores { self.check_writable() } else { Ok(()) }
    }

    /// The text of a symbolic link.
    pub fn link_text(&self) -> Option<&[u8]> {
        match &self.node().body {
            Body::Symlink(text) | Body::Magic { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Moves to `..`, which at `root` is that same place.
    pub(crate) fn ascend(&mut self, root: &Location) {
        let mut at = self.clone();
        while at != *root {
            if !at.is_mount_root() {
                *self = at.with(at.dentry.parent().unwrap_or_else(|| at.dentry.clone()));
                return;
            }
            let Some(covered) = at.mount.covers.clone() else { return };
            at = covered;
        }
    }

    /// As a link in `/proc/PID/fd` shows it.
    pub fn path(&self, view: &View) -> Result<Vec<u8>> {
        let mut path = match (&self.mount.file_system.kind, self.file_type()) {
            (Kind::Anonymous, Some(FileType::Fifo)) => {
                format!("pipe:[{}]", self.node().number).into_bytes()
            }
            (Kind::Anonymous, Some(FileType::Socket)) => {
                format!("socket:[{}]", self.node().number).into_bytes()
            }
            (Kind::Anonymous, _) => self.dentry.place().name.to_vec(),
            _ => self.path_from(&view.root())?.0,
        };
        if self.dentry.is_removed() {
            path.extend_from_slice(b" (deleted)");
        }
        Ok(path)
    }

    /// Also says whether this lies under `root`. If not, the path starts at the top of the tree.
    pub(crate) fn path_from(&self, root: &Location) -> Result<(Vec<u8>, bool)> {
        let (mut at, mut backwards) = (self.clone(), Vec::new());
        while at != *root {
            if at.is_mount_root() {
                let Some(covered) = at.mount.covers.clone() else { break };
                at = covered;
                continue;
            }
            let place = at.dentry.place();
            let Some(parent) = place.parent else { break };
            backwards.extend(place.name.iter().rev().chain(b"/"));
            if backwards.len() >= PATH_MAX as usize {
                return Err(Errno::ENAMETOOLONG);
            }
            at.dentry = parent;
        }
        if backwards.is_empty() {
            backwards.push(b'/');
        }
        backwards.reverse();
        Ok((backwards, at == *root))
    }
}
