//! The files that a container starts with.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::{LaunchFlags, Outcome, OutcomeKind};
use bulkhead_base::Errno;
use bulkhead_base::platform::memory_usage;
use bulkhead_vfs::{Capacity, ImageNumber, Setup, SharedFolder, View};

use crate::launch::Command;
use crate::program::failure;
use crate::runtime::Images;
use crate::{network, storage};

pub fn furnish(
    command: &Command,
    (images, image_number): (Images, ImageNumber),
    shm: SharedFolder,
) -> Result<View, Outcome> {
    let surroundings = &command.surroundings;
    let early = surroundings.tmpfs.iter().filter(|(path, _)| !surroundings.is_beneath_mount(path));
    let tmpfs: Vec<_> = early.map(|(path, tmpfs)| (&path[..], *tmpfs)).collect();
    let setup = Setup {
        image: images.root,
        image_number,
        code: images.code,
        proc: Arc::new(bulkhead_procfs::Root),
        system: Some(bulkhead_procfs::system_files),
        host_name: &surroundings.host_name,
        capacity,
        read_only: command.flags.contains(LaunchFlags::READ_ONLY),
        shm,
        tmpfs: &tmpfs,
        network: network::files(),
    };
    let view = storage::first_view(setup, surroundings).map_err(|errno| match errno {
        Errno::EIO => failure(OutcomeKind::BadImage, errno),
        _ => failure(OutcomeKind::BadMountPoint, errno),
    })?;
    if let Err(errno) = storage::mount_all(&view, surroundings) {
        view.dismantle();
        return Err(failure(OutcomeKind::BadMountPoint, errno));
    }
    Ok(view)
}

fn capacity() -> Capacity {
    let usage = memory_usage();
    Capacity { total: usage.limit, free: usage.free_memory() }
}
