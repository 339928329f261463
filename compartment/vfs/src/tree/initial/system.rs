//! `/sys`.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::Result;
use linux_raw_sys::general::S_IFDIR;

use super::{DATA_ONLY, SYSTEM_FOLDER, add, add_directory};
use crate::MountFlags;
use crate::node::{Body, Ownership};
use crate::tree::file_system::{FileSystem, Kind};
use crate::tree::mount::{Mount, MountTable};
use crate::tree::{Entry, Location, Synthetic};

/// What `/sys` holds.
pub struct SystemFiles {
    pub folders: Vec<(&'static [u8], Arc<dyn Synthetic>)>,
    pub control_group: Arc<dyn Synthetic>,
}

pub(in crate::tree) fn mount_system(mounts: &MountTable, files: SystemFiles) -> Result<()> {
    let top = mounts.top();
    let dentry = top.lock_directory()?.lookup(SYSTEM_FOLDER)?;
    let Some(dentry) = dentry.filter(|dentry| dentry.is_mounted_on()) else { return Ok(()) };
    mount_system_at(mounts, top.with(dentry), files)
}

/// The way to the control group is through stored folders, since only those can be mounted on.
pub(super) fn mount_system_at(mounts: &MountTable, at: Location, files: SystemFiles) -> Result<()> {
    let (file_system, flags) = (FileSystem::new(Kind::System), DATA_ONLY | MountFlags::RDONLY);
    let root = file_system.new_node(S_IFDIR | 0o555, Ownership::ROOT, Body::empty_directory());
    let system = Mount::new(file_system, root, Some(at), flags);
    let root = system.top();
    let mut directory = root.lock_directory()?;
    for (name, contents) in files.folders {
        directory.count_subdirectories(1);
        let folder = add(&mut directory, name, S_IFDIR | 0o555, Body::Synthetic(contents))?;
        // As for any synthetic folder: its subdirectories have not been counted.
        folder.node.change_links(|_| Some(1));
    }
    let holder = root.with(add_directory(&mut directory, b"fs", 0o755)?);
    let at = holder.with(add_directory(&mut holder.lock_directory()?, b"cgroup", 0o555)?);
    let group = Entry::Directory(files.control_group).into_node(1, (0, 0));
    mounts.add(system);
    mounts.add(Mount::new(FileSystem::new(Kind::ControlGroup), group, Some(at), flags));
    Ok(())
}
