//! Requests about the contents of files and directories.

use bulkhead_abi::fuse::{
    Allocate, Count, DATA_ONLY, Listed, MAX_DATA, Reply, Seek, Synchronise, Transfer,
};
use bulkhead_disk::Disk;
use linux_raw_sys::errno::{EBADF, EFBIG, EINVAL, ENOTDIR, ENXIO, EOPNOTSUPP};
use linux_raw_sys::general::{
    DT_DIR, FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE, FALLOC_FL_ZERO_RANGE, O_APPEND, O_DIRECT,
    O_NOATIME, SEEK_DATA, SEEK_HOLE,
};

use super::attributes::require_regular;
use super::message::Call;
use super::{Server, WRITE_HEADER};
use crate::DirectoryEntry;
use crate::error::{Fault, require};
use crate::files::Caching;
use crate::items::{Inode, MAX_FILE_SIZE, Time};
use crate::volume::Need;

/// A reply to `ReadDirectory` may be short, and this keeps its buffer small.
const MAX_LISTING: u32 = 128 * 1024;
const MAX_SYNCHRONISED: usize = 64;

impl<D: Disk> Server<D> {
    fn file(&mut self, call: &Call, handle: u64, would_write: bool) -> Result<Inode, Fault> {
        let handle = *self.clients.handle(call.client, handle)?;
        let inode = self.volume.inode(handle.node)?;
        require_regular(&inode)?;
        if would_write {
            require(handle.is_writable, EBADF)?;
            self.drop_capability(inode.number, call.now)?;
        }
        Ok(inode)
    }

    pub(super) fn read(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Transfer { handle, offset, size, flags, .. } = call.take()?;
        require(size as usize <= MAX_DATA && offset <= MAX_FILE_SIZE, EINVAL)?;
        let inode = self.file(call, handle, false)?;
        let end = inode.size.min(offset + u64::from(size));
        let last_end =
            core::mem::replace(&mut self.clients.handle(call.client, handle)?.read_end, end);
        let caching = match flags & O_DIRECT {
            0 if last_end == offset && offset > 0 => Caching::Ahead,
            0 => Caching::Cached,
            _ => Caching::Direct,
        };
        let length = end.saturating_sub(offset) as usize;
        while call.delivered < length {
            let at = offset + call.delivered as u64;
            call.deliver(self.volume.read(&inode, at, length - call.delivered, caching)?)?;
        }
        if flags & O_NOATIME == 0 {
            self.note_access(call, inode);
        }
        Ok(())
    }

    pub(super) fn write(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Transfer { handle, offset, size, flags, .. } = call.take()?;
        let is_whole = call.request.length as usize == WRITE_HEADER + size as usize;
        require(is_whole && size as usize <= MAX_DATA, EINVAL)?;
        let mut inode = self.file(call, handle, true)?;
        let start = if flags & O_APPEND != 0 { inode.size } else { offset };
        require(start < MAX_FILE_SIZE, EFBIG)?;
        let bytes = start..MAX_FILE_SIZE.min(start + u64::from(size));
        let caching = if flags & O_DIRECT != 0 { Caching::Direct } else { Caching::Cached };
        let count = self.volume.write(&mut inode, bytes, caching, call.now, |at, part| {
            match call.rest.get(at..at + part.len()) {
                Some(fetched) => part.copy_from_slice(fetched),
                None => call.desk.read(WRITE_HEADER + at, part)?,
            }
            Ok(())
        })?;
        call.answer(&Count { count: count as u32, unused: 0 });
        Ok(())
    }

    pub(super) fn synchronise(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Synchronise { handle, flags, .. } = call.take()?;
        if let Ok(node) = self.clients.handle(call.client, handle).map(|handle| handle.node) {
            self.synchronised.retain(|&other| other != node);
            self.synchronised.truncate(MAX_SYNCHRONISED - 1);
            self.synchronised.push_front(node);
        }
        let is_data_only = flags & DATA_ONLY != 0;
        Ok(if is_data_only { self.volume.commit_data() } else { self.volume.commit() }?)
    }

    fn listed_from(&mut self, inode: &Inode, offset: u64) -> Result<Option<DirectoryEntry>, Fault> {
        let (name, node) = match offset {
            _ if inode.links == 0 => return Ok(None),
            0 => (".", inode.number),
            1 => ("..", inode.parent),
            _ => return Ok(self.volume.entry(inode.number, offset..=u64::MAX)?),
        };
        Ok(Some(DirectoryEntry {
            name: name.into(),
            node,
            file_type: DT_DIR,
            next_offset: offset + 1,
        }))
    }

    pub(super) fn read_directory(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Transfer { handle, mut offset, size, flags, .. } = call.take()?;
        let inode = self.volume.inode(self.clients.handle(call.client, handle)?.node)?;
        require(inode.is_directory(), ENOTDIR)?;
        let limit = size_of::<Reply>() + size.min(MAX_LISTING) as usize;
        while let Some(entry) = self.listed_from(&inode, offset)? {
            let DirectoryEntry { name, node: number, file_type, next_offset } = entry;
            let end = call.reply.len() + size_of::<Listed>() + name.len().next_multiple_of(8);
            if end > limit {
                // An empty reply would mean the end.
                require(call.reply.len() > size_of::<Reply>(), EINVAL)?;
                break;
            }
            call.answer(&Listed { number, next_offset, name_length: name.len() as u32, file_type });
            call.answer(&name[..]);
            call.reply.resize(end, 0);
            offset = next_offset;
        }
        if flags & O_NOATIME == 0 {
            self.note_access(call, inode);
        }
        Ok(())
    }

    pub(super) fn allocate(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Allocate { handle, offset, length, mode, .. } = call.take()?;
        let mut inode = self.file(call, handle, true)?;
        let bytes = offset..offset.saturating_add(length);
        require(length > 0, EINVAL)?;
        require(bytes.end <= MAX_FILE_SIZE, EFBIG)?;
        let keeps_size = mode & FALLOC_FL_KEEP_SIZE != 0;
        let (action, end) = (mode & !FALLOC_FL_KEEP_SIZE, bytes.end);
        match action {
            0 => self.volume.provide(&mut inode, bytes)?,
            FALLOC_FL_PUNCH_HOLE if keeps_size => self.volume.punch(&mut inode, bytes)?,
            FALLOC_FL_ZERO_RANGE => {
                self.volume.provide(&mut inode, bytes.clone())?;
                self.volume.zero(&mut inode, bytes)?;
            }
            _ => return Err(Fault::Refused(EOPNOTSUPP)),
        }
        let grows = !keeps_size && end > inode.size;
        inode.stamp(Time::Changed, call.now);
        if grows || action != 0 {
            inode.stamp(Time::Modified, call.now);
        }
        if grows {
            return Ok(self.volume.resize(&mut inode, end)?);
        }
        self.volume.prepare(Need::Nothing, 0)?;
        Ok(self.volume.store(&inode)?)
    }

    pub(super) fn seek(&mut self, call: &mut Call) -> Result<(), Fault> {
        let Seek { handle, offset, whence, .. } = call.take()?;
        require(matches!(whence, SEEK_DATA | SEEK_HOLE), EINVAL)?;
        let inode = self.file(call, handle, false)?;
        let found = self.volume.seek(&inode, offset, whence == SEEK_DATA)?;
        call.answer(&found.ok_or(Fault::Refused(ENXIO))?);
        Ok(())
    }
}
