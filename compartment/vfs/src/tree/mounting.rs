//! Mounting and unmounting served file systems. See mount(2) and umount(2).

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use linux_raw_sys::general::CAP_SYS_CHROOT;

use super::file_system::{FileSystem, Kind};
use super::mount::Mount;
use super::{Location, View, mount_point};
use crate::node::Node;
use crate::served::{Attachment, Connection, Device, Service, Terms};
use crate::{Caller, MountFlags};

impl View {
    fn add_served(&self, root: Arc<Node>, at: Location, flags: MountFlags) -> Result<Location> {
        let attachment = Attachment(root.served().ok_or(Errno::EINVAL)?.connection.clone());
        if at.node().is_directory() != root.is_directory() {
            return Err(Errno::ENOTDIR);
        }
        let mount = Mount::new(FileSystem::new(Kind::Served(attachment)), root, Some(at), flags);
        self.mounts.add(mount.clone());
        Ok(mount.top())
    }

    /// For what the host grants, while a container starts. A missing mount point is made.
    pub fn mount_granted(
        &self,
        path: &[u8],
        top: &Location,
        flags: MountFlags,
    ) -> Result<Location> {
        let at = mount_point::find_or_make_as(self, path, top.node().is_directory())?;
        let mount = Mount::bound(top, at, flags);
        self.mounts.add(mount.clone());
        Ok(mount.top())
    }

    fn connections(&self) -> Vec<Arc<Connection>> {
        let all = self.mounts.all();
        all.iter().filter_map(|mount| mount.file_system.connection().cloned()).collect()
    }

    /// As `sync`.
    pub fn synchronise(&self) {
        // It has no way to report an error.
        self.connections().iter().for_each(|connection| _ = connection.synchronise());
    }
}

impl Location {
    /// The top of a server's files, which are not mounted anywhere yet.
    pub fn served_by(service: Arc<dyn Service>, terms: Terms) -> Result<Self> {
        let connection = Arc::new(Connection::new(service, terms));
        let (root, kind) = (connection.find_root()?, Kind::Served(Attachment(connection)));
        Ok(Mount::new(FileSystem::new(kind), root, None, MountFlags::empty()).top())
    }

    /// As `syncfs`.
    pub fn synchronise_file_system(&self) -> Result<()> {
        self.mount.file_system.connection().map_or(Ok(()), |connection| connection.synchronise())
    }
}

impl Caller {
    /// Linux asks for `CAP_SYS_ADMIN`, which no compartment has. A mount reaches no further than the
    /// compartment, so the right to change what a path means will do.
    fn check_may_mount(&self) -> Result<()> {
        self.credentials.is_capable(CAP_SYS_CHROOT).then_some(()).ok_or(Errno::EPERM)
    }

    pub fn mount(
        &self,
        source: &[u8],
        mut at: Location,
        type_name: &[u8],
        flags: MountFlags,
        options: &[u8],
    ) -> Result<()> {
        self.check_may_mount()?;
        if type_name != b"fuse" && !type_name.starts_with(b"fuse.") {
            return Err(Errno::EPERM);
        }
        self.view.mounts.cross(&mut at);
        // What is computed is made anew by each lookup, and the root is where each walk starts.
        if at.is_synthetic() || at.is_anonymous() || at == self.view.mounts.top() {
            return Err(Errno::EINVAL);
        }
        if at.dentry.is_removed() {
            return Err(Errno::ENOENT);
        }
        let root = Device::connect(self, source, type_name, options)?;
        self.view.add_served(root, at, flags).map(drop)
    }

    /// With `detaches`, one that is in use lasts until it no longer is.
    pub fn unmount(&self, mut at: Location, detaches: bool, forces: bool) -> Result<()> {
        self.check_may_mount()?;
        self.view.mounts.cross(&mut at);
        if !at.is_mount_root() {
            return Err(Errno::EINVAL);
        }
        let connection = at.mount.file_system.connection().filter(|it| it.terms.is_program);
        let connection = connection.ok_or(Errno::EPERM)?;
        if forces {
            connection.abort();
        }
        self.view.mounts.remove(&at.mount, detaches)
    }
}
