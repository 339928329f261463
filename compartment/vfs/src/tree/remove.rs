//! Taking names away.

use bulkhead_base::{Errno, Result};

use super::Location;
use crate::node::Node;
use crate::{Caller, Changes, DirFd};

impl Caller {
    pub fn unlink(&self, from: DirFd, path: &[u8]) -> Result<()> {
        let (parent, last) = self.resolve_parent(from, path)?;
        if !last.is_plain() {
            return Err(Errno::EISDIR);
        }
        self.remove(&parent, last.name, |node| {
            if !last.has_slash {
                parent.node().check_removal(&self.credentials, node)?;
            }
            match (node.is_directory(), last.has_slash) {
                (true, _) => Err(Errno::EISDIR),
                (false, true) => Err(Errno::ENOTDIR),
                (false, false) => Ok(()),
            }
        })
    }

    pub fn remove_directory(&self, from: DirFd, path: &[u8]) -> Result<()> {
        let (parent, last) = self.resolve_parent(from, path)?;
        match last.name {
            b"" => Err(Errno::EBUSY),
            b"." => Err(Errno::EINVAL),
            b".." => Err(Errno::ENOTEMPTY),
            name => self.remove(&parent, name, |node| {
                parent.node().check_removal(&self.credentials, node)?;
                node.is_directory().then_some(()).ok_or(Errno::ENOTDIR)
            }),
        }
    }

    pub(super) fn remove(
        &self,
        parent: &Location,
        name: &[u8],
        check: impl FnOnce(&Node) -> Result<()>,
    ) -> Result<()> {
        parent.check_writable()?;
        if parent.mount.file_system.is_synthetic() {
            return check(&parent.child(self, name)?.node).and(Err(Errno::EPERM));
        }
        let mut directory = parent.lock_directory()?;
        let dentry = directory.lookup(name)?.ok_or(Errno::ENOENT)?;
        check(&dentry.node)?;
        if parent.node().served().is_some() {
            parent.dentry.remove_served(name, &dentry)?;
        } else {
            directory.retire(&dentry)?;
            directory.table.remove(name);
            parent.node().times.note_modification();
        }
        let node = dentry.node.clone();
        if !node.is_directory() {
            node.report(Changes::ATTRIB);
        }
        drop(dentry);
        parent.node().report_name(Changes::DELETE, name, &node, 0);
        // Freeing a large file takes long, so it happens after this.
        drop(directory);
        Ok(())
    }
}
