//! Mounting file systems that live in memory alone. See tmpfs(5).

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::Tmpfs;
use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::S_IFDIR;

use super::file_system::{FileSystem, Kind};
use super::mount::Mount;
use super::{Location, View};
use crate::bytes::Bytes;
use crate::node::{Body, Ownership, Quota};
use crate::{AtFlags, Caller, Descriptors, DirFd, Mode, MountFlags, Owner};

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
    let root = Caller {
        descriptors: Arc::new(Descriptors::new()),
        view: Arc::new(view.copy()),
        credentials: Arc::new(Credentials::new(0, 0, Vec::new())),
        sleeper: Arc::default(),
        owner: Arc::new(NoProcess),
    };
    let mut wanted: Vec<_> = wanted.iter().collect();
    wanted.sort_unstable_by_key(|(path, _)| names(path).count());
    for (path, options) in wanted {
        view.mounts.add(new_mount(mount_point(&root, path)?, options));
    }
    Ok(())
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

fn mount_point(root: &Caller, path: &[u8]) -> Result<Location> {
    let mut at = root.view.root();
    for name in names(path) {
        root.set_working_directory(at.clone())?;
        at = match root.resolve(DirFd::CWD, name, AtFlags::empty()) {
            Err(Errno::ENOENT) => at.with(make_directory(&at, name)?),
            found => found?,
        };
    }
    match at.node().body {
        _ if at == root.view.root() => Err(Errno::EINVAL),
        Body::Directory(_) => Ok(at),
        _ if at.is_mount_root() && matches!(at.mount.file_system.kind, Kind::ControlGroup) => {
            Ok(at)
        }
        _ => Err(Errno::ENOTDIR),
    }
}

/// Every start makes it again, so it counts as no change.
fn make_directory(parent: &Location, name: &[u8]) -> Result<Arc<super::Dentry>> {
    let mut directory = parent.lock_directory()?;
    if directory.lookup(name)?.is_some() {
        // It is a symbolic link that leads nowhere.
        return Err(Errno::ENOENT);
    }
    directory.table.reserve()?;
    let file_system = &parent.mount.file_system;
    let node = file_system.new_node(S_IFDIR | 0o755, Ownership::ROOT, Body::empty_directory());
    node.times.set_pristine(true);
    directory.count_subdirectories(1);
    Ok(directory.attach(Bytes::copy(name), node))
}

/// Walks paths before there is a process.
struct NoProcess;

impl Owner for NoProcess {
    fn process_id(&self) -> u32 {
        0
    }

    fn thread_id(&self) -> u32 {
        0
    }

    fn descriptor_limit(&self) -> u32 {
        0
    }

    fn file_size_limit(&self) -> u64 {
        0
    }

    fn raise(&self, _: u32) {}

    fn mask_signals_for_call(&self, _: u64) {}
}
