//! Mounting file systems that live in memory alone. See tmpfs(5).

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::Tmpfs;
use bulkhead_base::Result;
use linux_raw_sys::general::S_IFDIR;

use super::file_system::{FileSystem, Kind};
use super::mount::Mount;
use super::{Location, View, mount_point};
use crate::node::{Body, Ownership, Quota};
use crate::{Mode, MountFlags};

pub(super) fn new_mount(at: Location, options: &Tmpfs) -> Arc<Mount> {
    let quota = (options.size != 0).then(|| Quota::new(options.size));
    let file_system = FileSystem::new(Kind::Tmpfs(quota));
    let owner = Ownership { uid: options.uid, gid: options.gid };
    let mode = S_IFDIR | Mode(options.mode).permissions();
    let root = file_system.new_node(mode, owner, Body::empty_directory());
    Mount::new(file_system, root, Some(at), MountFlags::from_bits_truncate(options.flags))
}

/// Outer ones first, so that none hides another.
#[cold]
pub(super) fn mount_all(view: &View, wanted: &[(&[u8], Tmpfs)]) -> Result<()> {
    let mut wanted: Vec<_> = wanted.iter().collect();
    wanted.sort_unstable_by_key(|(path, _)| mount_point::names(path).count());
    for (path, options) in wanted {
        view.mount_tmpfs(path, options)?;
    }
    Ok(())
}

impl View {
    /// While the compartment starts. A missing mount point is made.
    pub fn mount_tmpfs(&self, path: &[u8], options: &Tmpfs) -> Result<()> {
        self.mounts.add(new_mount(mount_point::find_or_make(self, path)?, options));
        Ok(())
    }
}
