//! How a process sees the tree: its mounts, root, working directory and umask.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Mutex, Result};
use linux_raw_sys::general::CAP_SYS_CHROOT;

use super::mount::MountTable;
use super::{Capacity, Location};
use crate::{AtFlags, Caller, DirFd, Mode};

pub struct View {
    pub(crate) mounts: Arc<MountTable>,
    root: Mutex<Location>,
    working_directory: Mutex<Location>,
    umask: AtomicU32,
}

impl View {
    pub(super) fn new(mounts: Arc<MountTable>, root: Location) -> Self {
        Self {
            mounts,
            working_directory: Mutex::new(root.clone()),
            root: Mutex::new(root),
            umask: AtomicU32::new(0o022),
        }
    }

    /// The copy shares the mount table.
    pub fn copy(&self) -> Self {
        Self {
            mounts: self.mounts.clone(),
            root: Mutex::new(self.root()),
            working_directory: Mutex::new(self.working_directory()),
            umask: AtomicU32::new(self.umask().0),
        }
    }

    /// Has the root file system alone: nothing is mounted on it, and it is never read-only.
    pub fn bare(&self) -> Self {
        Self::new(self.mounts.clone(), self.mounts.top().unrestricted())
    }

    /// That of the compartment, which its files share with its programs.
    pub fn memory(&self) -> Capacity {
        (self.mounts.capacity)()
    }

    #[inline]
    pub fn root(&self) -> Location {
        self.root.lock().clone()
    }

    #[inline]
    pub fn working_directory(&self) -> Location {
        self.working_directory.lock().clone()
    }

    /// As `getcwd` gives it.
    pub fn working_directory_path(&self) -> Result<Vec<u8>> {
        let directory = self.working_directory();
        if directory.dentry.is_removed() {
            return Err(Errno::ENOENT);
        }
        Ok(match directory.path_from(&self.root())? {
            (path, true) => path,
            (path, false) => [b"(unreachable)", &path[..]].concat(),
        })
    }

    pub fn umask(&self) -> Mode {
        Mode(self.umask.load(Relaxed))
    }

    /// Returns the old one.
    pub fn set_umask(&self, umask: Mode) -> Mode {
        Mode(self.umask.swap(umask.0 & 0o777, Relaxed))
    }
}

impl Caller {
    pub fn change_directory(&self, path: &[u8]) -> Result<()> {
        self.set_working_directory(self.resolve(DirFd::CWD, path, AtFlags::empty())?)
    }

    pub fn set_working_directory(&self, directory: Location) -> Result<()> {
        directory.node().check_search(&self.credentials)?;
        let _old = core::mem::replace(&mut *self.view.working_directory.lock(), directory);
        Ok(())
    }

    pub fn change_root(&self, path: &[u8]) -> Result<()> {
        let directory = self.resolve(DirFd::CWD, path, AtFlags::empty())?;
        directory.node().check_search(&self.credentials)?;
        if !self.credentials.is_capable(CAP_SYS_CHROOT) {
            return Err(Errno::EPERM);
        }
        let _old = core::mem::replace(&mut *self.view.root.lock(), directory);
        Ok(())
    }
}
