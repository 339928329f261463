//! What `stat` reports.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Credentials, Result};
use bulkhead_image::{Device, Timestamp};
use linux_raw_sys::general::{S_ISGID, S_ISUID};

use super::Body;
use super::extras::Extra;
use crate::{Location, MountFlags};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// That of the file system.
    pub device: Device,
    pub number: u64,
    /// The type and the permissions.
    pub mode: u32,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    /// The device that the node stands for.
    pub represents: Device,
    pub size: u64,
    /// The bytes that are not holes.
    pub allocated: u64,
    pub accessed: Timestamp,
    pub modified: Timestamp,
    pub changed: Timestamp,
}

impl Status {
    pub const BLOCK_SIZE: u64 = 4096;
}

impl Location {
    /// Without the set-ID bits, if the mount does not honour them.
    pub fn status_as_program(&self) -> Status {
        let mut status = self.status();
        if self.mount_flags().contains(MountFlags::NOSUID) {
            status.mode &= !(S_ISUID | S_ISGID);
        }
        status
    }

    /// Its `security.capability`, if it has one and the mount honours that.
    #[inline]
    pub fn capabilities_as_program(&self) -> Result<Option<Vec<u8>>> {
        let applies = self.node().has(Extra::Capabilities)
            && !self.mount_flags().contains(MountFlags::NOSUID);
        applies.then(|| self.xattr(&Credentials::default(), Extra::Capabilities.name())).transpose()
    }

    #[inline]
    pub fn status(&self) -> Status {
        let node = self.node();
        let (mut size, mut allocated, mut represents) = (0, 0, Device::default());
        match &node.body {
            Body::Served | Body::Directory(_) if let Some(it) = node.served() => {
                (size, allocated) = (it.size.load(Relaxed), it.allocated.load(Relaxed))
            }
            Body::Regular(contents) => (size, allocated) = (contents.size(), contents.allocated()),
            Body::Directory(_) => (size, allocated) = (Status::BLOCK_SIZE, Status::BLOCK_SIZE),
            Body::Symlink(text) | Body::Magic { text, .. } => size = text.len() as u64,
            Body::Device(device) => represents = *device,
            _ => {}
        }
        let (owner, [accessed, modified, changed]) = (node.owner(), node.times.get());
        Status {
            device: self.mount.file_system.device,
            number: node.number,
            mode: node.mode(),
            links: node.links(),
            uid: owner.uid,
            gid: owner.gid,
            represents,
            size,
            allocated,
            accessed,
            modified,
            changed,
        }
    }
}
