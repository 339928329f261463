//! A stored directory while it is locked.

use alloc::sync::Arc;

use bulkhead_base::{Errno, MutexGuard, Result};
use bulkhead_image::MAX_NAME;

use super::initial::SYSTEM_FOLDER;
use super::{Dentry, Location};
use crate::bytes::Bytes;
use crate::file::DEVICES;
use crate::node::{Body, Node, Table};

pub(crate) struct LockedDirectory<'a> {
    pub location: &'a Location,
    pub table: MutexGuard<'a, Table>,
}

impl Location {
    /// Fails with `EPERM` for a synthetic directory, whose names cannot be changed.
    #[inline]
    pub(crate) fn lock_directory(&self) -> Result<LockedDirectory<'_>> {
        self.lock_directory_for(None)
    }

    /// Looking up the null device populates nothing, since `/dev` has that from the start.
    #[inline]
    fn lock_directory_for(&self, name: Option<&[u8]>) -> Result<LockedDirectory<'_>> {
        let Body::Directory(table) = &self.node().body else { return Err(Errno::EPERM) };
        let mut directory = LockedDirectory { location: self, table: table.lock() };
        if directory.table.populate.is_some() && name != Some(DEVICES[0].0) {
            directory.populate()?;
        }
        Ok(directory)
    }

    /// Looks up a plain name in this directory, and crosses no mount.
    #[inline]
    pub(crate) fn child(&self, caller: &crate::Caller, name: &[u8]) -> Result<Arc<Dentry>> {
        match &self.node().body {
            Body::Synthetic(directory) => self.synthetic_child(&**directory, caller, name),
            _ => self.lock_directory_for(Some(name))?.lookup(name)?.ok_or(Errno::ENOENT),
        }
    }
}

impl LockedDirectory<'_> {
    pub fn node(&self) -> &Node {
        self.location.node()
    }

    #[cold]
    fn populate(&mut self) -> Result<()> {
        /// More than any adds. A lack of memory must show while it can still be tried again.
        const NAMES: usize = 16;
        self.table.reserve_for(NAMES)?;
        self.table.populate.take().map_or(Ok(()), |populate| populate(self))
    }

    #[inline]
    pub fn lookup(&mut self, name: &[u8]) -> Result<Option<Arc<Dentry>>> {
        match self.table.get(name) {
            Some(dentry) => Ok(dentry.cloned()),
            None => self.look_further(name),
        }
    }

    #[inline(never)]
    fn look_further(&mut self, name: &[u8]) -> Result<Option<Arc<Dentry>>> {
        if name.len() > MAX_NAME {
            return Err(Errno::ENAMETOOLONG);
        }
        if self.node().served().is_some() {
            return self.location.dentry.served_child(name);
        }
        let Some(entry) = self.table.get_lower(name) else { return Ok(None) };
        self.table.reserve()?;
        let node = self.location.mount.file_system.image_node(entry.inode)?;
        let dentry = Dentry::new(Some(&self.location.dentry), Bytes::Static(entry.name), node);
        if name == SYSTEM_FOLDER && self.location.is_mount_root() && dentry.node.is_directory() {
            dentry.mark_mounted_on();
        }
        self.table.cache(entry.name, dentry.clone());
        Ok(Some(dentry))
    }

    /// Follows a lookup of the name and `Table::reserve`. Leaves times and link counts alone.
    pub fn attach(&mut self, name: Bytes, node: Arc<Node>) -> Arc<Dentry> {
        let dentry = Dentry::new(Some(&self.location.dentry), name.clone(), node);
        self.table.set(name, dentry.clone());
        dentry
    }

    /// Counts a subdirectory's `..` coming or going.
    pub fn count_subdirectories(&self, change: i32) {
        // A corrupt image's count may be too low, and zero would mean that this was removed.
        self.node().change_links(|links| Some(links.saturating_add_signed(change).max(2)));
    }

    /// Accounts for the loss of a name, whose slot the caller then removes or fills anew. Fails, and
    /// changes nothing, for a mount point or a directory that is not empty.
    pub fn retire(&self, dentry: &Dentry) -> Result<()> {
        if dentry.is_mounted_on() {
            return Err(Errno::EBUSY);
        }
        let node = &dentry.node;
        if let Body::Directory(table) = &node.body {
            let table = table.lock();
            if !table.is_empty() || table.populate.is_some() {
                return Err(Errno::ENOTEMPTY);
            }
            node.change_links(|_| Some(0));
            self.count_subdirectories(-1);
        } else if node.change_links(|links| links.checked_sub(1)) == Some(0) {
            self.location.mount.file_system.forget(node);
        }
        dentry.mark_removed();
        node.times.note_change();
        Ok(())
    }
}
