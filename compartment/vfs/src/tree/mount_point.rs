//! Finding or making the place for a mount, while a compartment starts.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::{S_IFDIR, S_IFREG};

use super::file_system::Kind;
use super::{Location, NewNode, View};
use crate::bytes::Bytes;
use crate::node::{Body, Contents, Ownership};
use crate::{AtFlags, Caller, Descriptors, DirFd, Mode, Owner};

pub fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// It works on a read-only root too.
pub(super) fn find_or_make(view: &View, path: &[u8]) -> Result<Location> {
    find_or_make_as(view, path, true)
}

pub(super) fn find_or_make_as(view: &View, path: &[u8], is_directory: bool) -> Result<Location> {
    let root = Caller {
        descriptors: Arc::new(Descriptors::new()),
        view: Arc::new(view.copy()),
        credentials: Arc::new(Credentials::new(0, 0, Vec::new())),
        sleeper: Arc::default(),
        owner: Arc::new(NoProcess),
    };
    let mut at = root.view.root();
    let count = names(path).count();
    for (number, name) in (1..).zip(names(path)) {
        root.set_working_directory(at.clone())?;
        at = match root.resolve(DirFd::CWD, name, AtFlags::empty()) {
            Err(Errno::ENOENT) => at.with(make(&root, &at, name, is_directory || number < count)?),
            found => found?,
        };
    }
    match at.node().body {
        _ if at == root.view.root() => Err(Errno::EINVAL),
        _ if !is_directory && at.node().is_directory() => Err(Errno::EISDIR),
        _ if !is_directory && !at.is_synthetic() => Ok(at),
        Body::Directory(_) => Ok(at),
        _ if at.is_mount_root() && matches!(at.mount.file_system.kind, Kind::ControlGroup) => {
            Ok(at)
        }
        _ => Err(Errno::ENOTDIR),
    }
}

/// Every start makes it again, so it counts as no change.
fn make(
    root: &Caller,
    parent: &Location,
    name: &[u8],
    is_directory: bool,
) -> Result<Arc<super::Dentry>> {
    let mut directory = parent.lock_directory()?;
    if directory.lookup(name)?.is_some() {
        // It is a symbolic link that leads nowhere.
        return Err(Errno::ENOENT);
    }
    let (new, mode, body) = match is_directory {
        true => (NewNode::Directory, S_IFDIR | 0o755, Body::empty_directory()),
        false => (NewNode::Regular, S_IFREG | 0o644, Body::Regular(Contents::empty())),
    };
    if parent.node().served().is_some() {
        return root.create_in(&mut directory, name, new, Mode(mode));
    }
    directory.table.reserve()?;
    let node = parent.mount.file_system.new_node(mode, Ownership::ROOT, body);
    node.times.set_pristine(true);
    if is_directory {
        directory.count_subdirectories(1);
    }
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
