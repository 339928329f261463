//! What the nodes of one file system share.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_image::{Device, FileType, Image, Inode, InodeNumber};
use linux_raw_sys::general::{
    ANON_INODE_FS_MAGIC, CGROUP2_SUPER_MAGIC, DEVPTS_SUPER_MAGIC, FUSE_SUPER_MAGIC,
    OVERLAYFS_SUPER_MAGIC, PIPEFS_MAGIC, PROC_SUPER_MAGIC, SOCKFS_MAGIC, SYSFS_MAGIC, TMPFS_MAGIC,
};

use super::{Location, View};
use crate::node::{Body, Node, Ownership, Quota};
use crate::served::{Attachment, Connection};
use crate::spill;

const MQUEUE_MAGIC: u32 = 0x1980_0202;

pub(crate) enum Kind {
    /// An image under a writable layer.
    Overlay(Image<'static>),
    /// A function's code: a second image, which is never written.
    Code(Image<'static>),
    /// The writable layer with nothing under it, and maybe a size.
    Tmpfs(Option<Arc<Quota>>),
    Proc,
    System,
    ControlGroup,
    MessageQueues,
    Terminals,
    Served(Attachment),
    /// Holds the files that have no path.
    Anonymous,
}

/// Which of the compartment's images. Those of a pod's members have their sessions' numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageNumber(pub u32);

impl ImageNumber {
    pub const FIRST: Self = Self(0);
    /// A function's.
    pub const CODE: Self = Self(u32::MAX);
}

pub(crate) struct FileSystem {
    pub kind: Kind,
    /// Of its kind's image, if that has one.
    pub image_number: ImageNumber,
    pub device: Device,
    next_number: AtomicU64,
    /// The image's nodes with several names, so that every name leads to the same one.
    hard_links: Mutex<BTreeMap<u64, Arc<Node>>>,
    /// While it is held, no directory changes its parent.
    pub renames: Mutex<()>,
}

/// The room for files, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    pub total: u64,
    pub free: u64,
}

/// What `statfs` reports.
pub struct FileSystemStatus {
    pub magic: u32,
    pub device: Device,
    pub capacity: Capacity,
}

impl Kind {
    fn image(&self) -> Option<&Image<'static>> {
        if let Self::Overlay(image) | Self::Code(image) = self { Some(image) } else { None }
    }
}

impl FileSystem {
    pub fn new(kind: Kind) -> Self {
        static NEXT_MINOR: AtomicU32 = AtomicU32::new(1);
        let taken = kind.image().map_or(0, Image::inode_count);
        Self {
            kind,
            image_number: ImageNumber::FIRST,
            device: Device { major: 0, minor: NEXT_MINOR.fetch_add(1, Relaxed) },
            next_number: AtomicU64::new(u64::from(taken) + 1),
            hard_links: Mutex::default(),
            renames: Mutex::default(),
        }
    }

    pub fn of_image(kind: Kind, image_number: ImageNumber) -> Self {
        Self { image_number, ..Self::new(kind) }
    }

    pub fn type_name(&self) -> &str {
        match &self.kind {
            Kind::Served(it) => &it.0.terms.type_name,
            Kind::Overlay(_) | Kind::Code(_) => "overlay",
            Kind::Tmpfs(_) => "tmpfs",
            Kind::Proc => "proc",
            Kind::System => "sysfs",
            Kind::ControlGroup => "cgroup2",
            Kind::MessageQueues => "mqueue",
            Kind::Terminals => "devpts",
            Kind::Anonymous => "anon_inodefs",
        }
    }

    pub fn connection(&self) -> Option<&Arc<Connection>> {
        if let Kind::Served(attachment) = &self.kind { Some(&attachment.0) } else { None }
    }

    pub fn is_synthetic(&self) -> bool {
        matches!(self.kind, Kind::Proc | Kind::System | Kind::ControlGroup)
    }

    pub fn quota(&self) -> Option<&Arc<Quota>> {
        if let Kind::Tmpfs(quota) = &self.kind { quota.as_ref() } else { None }
    }

    /// Numbers are never used twice.
    pub fn new_node(&self, mode: u32, owner: Ownership, body: Body) -> Arc<Node> {
        Node::new(self.next_number.fetch_add(1, Relaxed), mode, owner, body)
    }

    pub fn image_node(&self, number: InodeNumber) -> Result<Arc<Node>> {
        let inode = self.inode(number).ok_or(Errno::EIO)?;
        if inode.nlink() < 2 || inode.file_type() == FileType::Directory {
            return Node::from_image(inode);
        }
        let mut hard_links = self.hard_links.lock();
        if let Some(node) = hard_links.get(&number.0.into()) {
            return Ok(node.clone());
        }
        let node = Node::from_image(inode)?;
        hard_links.insert(node.number, node.clone());
        Ok(node)
    }

    /// As `image_node`, but nothing is remembered. A change to the node might be lost.
    pub fn peek_image_node(&self, number: InodeNumber) -> Result<Arc<Node>> {
        let known = self.hard_links.lock().get(&number.0.into()).cloned();
        known.map_or_else(|| Node::from_image(self.inode(number).ok_or(Errno::EIO)?), Ok)
    }

    pub fn has_changed_hard_links(&self) -> bool {
        let mut next = 0;
        loop {
            // A node's contents may not be locked under this table.
            let found = self.hard_links.lock().range(next..).next().map(|(_, node)| node.clone());
            match found {
                Some(node) if node.is_pristine() => next = node.number + 1,
                found => return found.is_some(),
            }
        }
    }

    /// For a node that has lost its last name.
    pub fn forget(&self, node: &Node) {
        if self.origin(node).is_some() {
            self.hard_links.lock().remove(&node.number);
        }
    }

    /// What the node was in the image, if it came from there.
    pub fn origin(&self, node: &Node) -> Option<Inode<'static>> {
        self.inode(InodeNumber(node.number.try_into().ok()?))
    }

    fn inode(&self, number: InodeNumber) -> Option<Inode<'static>> {
        self.kind.image()?.inode(number)
    }
}

impl Location {
    pub(crate) fn is_in_code(&self) -> bool {
        matches!(self.mount.file_system.kind, Kind::Code(_))
    }

    /// Its node, if the contents of that may go to a disk.
    #[inline]
    pub(crate) fn spilling_node(&self) -> Option<&Arc<Node>> {
        let spills =
            matches!(self.mount.file_system.kind, Kind::Overlay(_)) && spill::overflow().is_some();
        spills.then_some(&self.dentry.node)
    }

    pub fn file_system_status(&self, view: &View) -> Result<FileSystemStatus> {
        let file_system = &self.mount.file_system;
        let (magic, holds_files) = match (&file_system.kind, self.file_type()) {
            (Kind::Served(_), _) => (FUSE_SUPER_MAGIC, false),
            (Kind::Overlay(_), _) => (OVERLAYFS_SUPER_MAGIC, true),
            (Kind::Code(_), _) => (OVERLAYFS_SUPER_MAGIC, false),
            (Kind::Tmpfs(_), _) | (Kind::Anonymous, Some(FileType::Regular)) => (TMPFS_MAGIC, true),
            (Kind::Proc, _) => (PROC_SUPER_MAGIC, false),
            (Kind::System, _) => (SYSFS_MAGIC, false),
            (Kind::ControlGroup, _) => (CGROUP2_SUPER_MAGIC, false),
            (Kind::MessageQueues, _) => (MQUEUE_MAGIC, false),
            (Kind::Terminals, _) => (DEVPTS_SUPER_MAGIC, false),
            (Kind::Anonymous, Some(FileType::Fifo)) => (PIPEFS_MAGIC, false),
            (Kind::Anonymous, Some(FileType::Socket)) => (SOCKFS_MAGIC, false),
            (Kind::Anonymous, _) => (ANON_INODE_FS_MAGIC, false),
        };
        let capacity = match &file_system.kind {
            Kind::Served(attachment) => attachment.0.capacity()?,
            Kind::Tmpfs(Some(quota)) => quota.capacity(),
            Kind::Overlay(_) => {
                let (memory, disk) = (view.memory().for_files(), spill::capacity());
                Capacity { total: memory.total + disk.total, free: memory.free + disk.free }
            }
            _ if holds_files => view.memory().for_files(),
            _ => Capacity::default(),
        };
        Ok(FileSystemStatus { magic, device: file_system.device, capacity })
    }
}
