//! Gives the thread whose id stands for a container an empty root that cannot be written to.
//!
//! podman copies to and from a running container by entering the mount namespace of its pid. If that
//! were the host's, `podman cp FILE box:/etc` would write to the host's `/etc`.

use std::{env, io};

use bulkhead_node::spawn;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};

/// Any folder will do, and every host has this one.
const PLACE: &str = "/proc";

/// No path leads anywhere afterwards. Callers that are not root enter no namespace.
pub fn enter() -> io::Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    spawn::leave_mounts()?;
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount::mount("empty", PLACE, "tmpfs", MountFlags::RDONLY, None)?;
    env::set_current_dir(PLACE)?;
    match rustix::process::pivot_root(".", ".") {
        Ok(()) => Ok(mount::unmount(".", UnmountFlags::DETACH)?),
        // An initramfs cannot be put away, but whoever enters gets the top mount.
        Err(_) => Ok(mount::mount_move(".", "/")?),
    }
}
