//! The names of POSIX message queues. See mq_overview(7).
// GAP: `/dev/mqueue` appears with the first call on a queue's name, and `open` makes plain files there.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Mutex, Result};
use linux_raw_sys::general::{S_IFDIR, S_IFREG};

use super::Location;
use super::file_system::{FileSystem, Kind};
use super::initial::{DATA_ONLY, add_directory};
use super::mount::Mount;
use crate::bytes::Bytes;
use crate::node::{Body, Ownership};
use crate::{Caller, FileOperations, Mode, OpenFile, OpenFlags};

/// Calls reach it whatever their root is, and even if it could not be mounted.
static FOLDER: Mutex<Option<Location>> = Mutex::new(None);

impl Caller {
    /// `make` gives the queue if there is to be a new one.
    pub fn open_queue(
        &self,
        name: &[u8],
        flags: OpenFlags,
        mode: Mode,
        make: &dyn Fn() -> Result<Arc<dyn FileOperations>>,
    ) -> Result<Arc<OpenFile>> {
        let (folder, who) = (self.queue_folder(), &*self.credentials);
        let mut directory = folder.lock_directory()?;
        let dentry = match directory.lookup(name)? {
            Some(_) if flags.contains(OpenFlags::CREAT | OpenFlags::EXCL) => {
                return Err(Errno::EEXIST);
            }
            Some(_) if flags.contains(OpenFlags::ACCMODE) => return Err(Errno::EINVAL),
            Some(dentry) => dentry.node.check_access(who, flags.access()).map(|()| dentry)?,
            None if flags.contains(OpenFlags::CREAT) => {
                folder.node().check_insertion(who)?;
                directory.table.reserve()?;
                let mode = S_IFREG | mode.permissions() & !self.view.umask().0;
                let node = folder.mount.file_system.new_node(
                    mode,
                    Ownership::of(who),
                    Body::Stream(make()?),
                );
                folder.node().times.note_modification();
                directory.attach(Bytes::copy(name), node)
            }
            None => return Err(Errno::ENOENT),
        };
        let Body::Stream(queue) = &dentry.node.body else { return Err(Errno::EINVAL) };
        let (queue, flags) = (queue.clone(), flags & (OpenFlags::ACCMODE | OpenFlags::NONBLOCK));
        Ok(OpenFile::with_operations(folder.with(dentry), flags, queue))
    }

    pub fn remove_queue(&self, name: &[u8]) -> Result<()> {
        let folder = self.queue_folder();
        self.remove(&folder, name, |node| folder.node().check_removal(&self.credentials, node))
    }

    fn queue_folder(&self) -> Location {
        let mount = || {
            let (file_system, at) =
                (FileSystem::new(Kind::MessageQueues), self.place_for_queues().ok());
            let root =
                file_system.new_node(S_IFDIR | 0o1777, Ownership::ROOT, Body::empty_directory());
            let mount = Mount::new(file_system, root, at, DATA_ONLY);
            if mount.covers.is_some() {
                self.view.mounts.add(mount.clone());
            }
            mount.top()
        };
        FOLDER.lock().get_or_insert_with(mount).clone()
    }

    fn place_for_queues(&self) -> Result<Location> {
        let top = self.view.mounts.top();
        let mut dev = top.with(top.child(self, b"dev")?);
        self.view.mounts.cross(&mut dev);
        let mut directory = dev.lock_directory()?;
        match directory.lookup(b"mqueue")? {
            Some(dentry) if dentry.node.is_directory() => Ok(dev.with(dentry)),
            Some(_) => Err(Errno::ENOTDIR),
            None => Ok(dev.with(add_directory(&mut directory, b"mqueue", 0o755)?)),
        }
    }
}
