//! Open files and directories.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use bulkhead_abi::fuse::Opened;
use rustix::fs::{FileType, OFlags};
use rustix::io::{Errno, Result};

use crate::Folder;
use crate::descriptors::Ticket;
use crate::host::{self, Status};

pub struct Handle {
    pub node: u64,
    pub file: Arc<File>,
    pub access: OFlags,
    _ticket: Ticket,
}

#[derive(Default)]
pub struct Handles {
    open: HashMap<u64, Handle>,
    last: u64,
}

impl Handles {
    pub fn get(&self, handle: u64) -> Result<&Handle> {
        self.open.get(&handle).ok_or(Errno::BADF)
    }

    /// The handle's file, whose contents are about to change.
    pub fn for_writing(&self, handle: u64) -> Result<&File> {
        let handle = self.get(handle)?;
        if handle.access == OFlags::RDONLY {
            return Err(Errno::BADF);
        }
        host::clear_set_id(&handle.file)?;
        Ok(&handle.file)
    }
}

/// The only part of the client's flags that reaches the host.
pub fn access(flags: u32) -> Result<OFlags> {
    match flags as i32 & 3 {
        libc::O_RDONLY => Ok(OFlags::RDONLY),
        libc::O_WRONLY => Ok(OFlags::WRONLY),
        libc::O_RDWR => Ok(OFlags::RDWR),
        _ => Err(Errno::INVAL),
    }
}

impl Folder {
    pub(crate) fn open_regular(&mut self, id: u64, access: OFlags) -> Result<File> {
        match self.nodes.get(id)?.kind {
            FileType::RegularFile => host::reopen(&*self.nodes.reach(id)?, access),
            FileType::Directory => Err(Errno::ISDIR),
            FileType::Symlink => Err(Errno::LOOP),
            _ => Err(Errno::NXIO),
        }
    }

    pub(crate) fn open_file(&mut self, id: u64, flags: u32) -> Result<Opened> {
        let (access, ticket) = (access(flags)?, self.allowance.take()?);
        let file = self.open_regular(id, access)?;
        self.add_handle(id, file, access, ticket)
    }

    pub(crate) fn open_directory(&mut self, id: u64) -> Result<Opened> {
        let ticket = self.allowance.take()?;
        let file = host::reopen(&*self.nodes.reach_directory(id)?, OFlags::RDONLY)?;
        self.add_handle(id, file, OFlags::RDONLY, ticket)
    }

    pub(crate) fn add_handle(
        &mut self,
        node: u64,
        file: File,
        access: OFlags,
        _ticket: Ticket,
    ) -> Result<Opened> {
        self.handles.last += 1;
        let (handle, file) = (self.handles.last, Arc::new(file));
        self.nodes.get(node)?.opened.insert(handle, file.clone());
        self.handles.open.insert(handle, Handle { node, file, access, _ticket });
        Ok(Opened { handle, flags: 0, unused: 0 })
    }

    pub(crate) fn release(&mut self, handle: u64) -> Result<()> {
        let released = self.handles.open.remove(&handle).ok_or(Errno::BADF)?;
        self.nodes.get(released.node)?.opened.remove(&handle);
        if let Ok(status @ Status { links: 0, .. }) = Status::of(&released.file) {
            self.note_loss_of_names(&status);
        }
        self.nodes.forget(released.node, 0);
        Ok(())
    }
}
