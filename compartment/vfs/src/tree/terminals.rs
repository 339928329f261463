//! The names of terminals, and the way to their driver. See pts(4).

use alloc::format;
use alloc::sync::Arc;

use bulkhead_base::{Errno, Once, Result};
use bulkhead_image::Device;
use linux_raw_sys::general::{S_IFCHR, S_IFDIR};

use super::Location;
use super::file_system::{FileSystem, Kind};
use super::mount::Mount;
use crate::bytes::Bytes;
use crate::node::{Body, Ownership};
use crate::{Caller, MountFlags, OpenFile, OpenFlags};

/// Opens any character device that this crate does not know.
pub static TERMINAL_DRIVER: Once<TerminalDriver> = Once::unset();

pub type TerminalDriver = fn(&Caller, Location, Device, OpenFlags) -> Result<Arc<OpenFile>>;

/// `tty`, in every distribution and in Docker.
const GROUP: u32 = 5;

impl Caller {
    /// Makes `/dev/pts/MINOR`. The driver must not call this from two threads at once.
    pub fn name_terminal(&self, device: Device) -> Result<Location> {
        let folder = self.terminal_folder()?;
        let (mut directory, name) = (folder.lock_directory()?, format!("{}", device.minor));
        if directory.lookup(name.as_bytes())?.is_some() {
            return Err(Errno::EEXIST);
        }
        directory.table.reserve()?;
        let owner = Ownership { gid: GROUP, ..Ownership::of(&self.credentials) };
        let node = folder.mount.file_system.new_node(S_IFCHR | 0o620, owner, Body::Device(device));
        Ok(folder.with(directory.attach(Bytes::copy(name.as_bytes()), node)))
    }

    /// Until the first terminal, it is a plain folder.
    // GAP: root can make, move and remove names in it.
    fn terminal_folder(&self) -> Result<Location> {
        let mounts = &self.view.mounts;
        let mut at = mounts.top();
        for name in [b"dev", b"pts"] {
            at = at.with(at.child(self, name)?);
            mounts.cross(&mut at);
        }
        if !matches!(at.mount.file_system.kind, Kind::Terminals) {
            at.node().check_search(&self.credentials)?;
            let file_system = FileSystem::new(Kind::Terminals);
            let root =
                file_system.new_node(S_IFDIR | 0o755, Ownership::ROOT, Body::empty_directory());
            let mount =
                Mount::new(file_system, root, Some(at), MountFlags::NOSUID | MountFlags::NOEXEC);
            at = mount.top();
            mounts.add(mount);
        }
        Ok(at)
    }
}

impl Location {
    /// Undoes `name_terminal`, if no program has.
    pub fn unname_terminal(&self, device: Device) {
        let (folder, name) = (self.mount.top(), format!("{}", device.minor));
        if let Ok(mut directory) = folder.lock_directory()
            && let Ok(Some(dentry)) = directory.lookup(name.as_bytes())
            && directory.retire(&dentry).is_ok()
        {
            directory.table.remove(name.as_bytes());
        }
    }
}
