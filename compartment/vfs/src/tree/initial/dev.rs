//! `/dev`.

use alloc::boxed::Box;
use alloc::sync::Arc;

use bulkhead_abi::launch::Tmpfs;
use bulkhead_base::Result;
use linux_raw_sys::general::{S_IFCHR, S_IFDIR, S_IFLNK};

use super::{DATA_ONLY, add, populate_later};
use crate::MountFlags;
use crate::bytes::Bytes;
use crate::file::DEVICES;
use crate::node::{Body, Ownership};
use crate::tree::file_system::{FileSystem, Kind};
use crate::tree::mount::{Mount, MountTable};
use crate::tree::{Location, LockedDirectory, tmpfs};

const DEFAULT_SHM_SIZE: u64 = 64 << 20;

/// What is at `/dev/shm`.
pub enum SharedFolder {
    /// Of this size in bytes, or with zero of 64 MiB.
    Own(u64),
    /// Another container's.
    Bound(Location),
}

pub(super) fn mount_dev(
    at: Location,
    mounts: Arc<MountTable>,
    shm: SharedFolder,
) -> Result<Arc<Mount>> {
    let file_system = FileSystem::new(Kind::Tmpfs(None));
    let root = file_system.new_node(S_IFDIR | 0o755, Ownership::ROOT, Body::empty_directory());
    // For `pts` and `shm`, since `stat` does not populate.
    root.change_links(|links| Some(links + 2));
    let mount = Mount::new(file_system, root, Some(at), MountFlags::NOSUID);
    // Nearly every start opens this one, as its input.
    let (name, null) = DEVICES[0];
    add(&mut mount.top().lock_directory()?, name, S_IFCHR | 0o666, Body::Device(null))?;
    populate_later(&mount.root, Box::new(move |dev| populate_dev(dev, &mounts, shm)));
    Ok(mount)
}

fn populate_dev(dev: &mut LockedDirectory, mounts: &MountTable, shm: SharedFolder) -> Result<()> {
    const LINKS: [(&[u8], &[u8]); 4] = [
        (b"fd", b"/proc/self/fd"),
        (b"stdin", b"/proc/self/fd/0"),
        (b"stdout", b"/proc/self/fd/1"),
        (b"stderr", b"/proc/self/fd/2"),
    ];
    for (name, device) in DEVICES.into_iter().skip(1) {
        add(dev, name, S_IFCHR | 0o666, Body::Device(device))?;
    }
    for (name, target) in LINKS {
        add(dev, name, S_IFLNK | 0o777, Body::Symlink(Bytes::Static(target)))?;
    }
    add(dev, b"pts", S_IFDIR | 0o755, Body::empty_directory())?;
    let at = dev.location.with(add(dev, b"shm", S_IFDIR | 0o1777, Body::empty_directory())?);
    mounts.add(match shm {
        SharedFolder::Own(size) => {
            let size = if size == 0 { DEFAULT_SHM_SIZE } else { size };
            let options = Tmpfs { size, mode: 0o1777, flags: DATA_ONLY.bits(), uid: 0, gid: 0 };
            tmpfs::new_mount(at, &options)
        }
        SharedFolder::Bound(folder) => Mount::bound(&folder, at, folder.mount_flags()),
    });
    Ok(())
}
