//! Reads a volume whose bytes are not trusted.

use alloc::vec::Vec;

use bulkhead_abi::fuse::Attributes;
use bulkhead_disk::Disk;

use crate::device::BLOCK;
use crate::files::Caching;
use crate::volume::Volume;
use crate::{DirectoryEntry, Error};

/// A volume as of its last commit. It never writes, and each call ends, with bounded memory.
///
/// A walk starts at [`ROOT`](bulkhead_abi::fuse::ROOT), and must keep its own bounds: in a forged
/// volume, a directory may be reached twice, and the files' data may exceed [`Reader::used_bytes`].
pub struct Reader<D>(Volume<D>);

impl<D: Disk> Reader<D> {
    pub fn open(disk: D) -> Result<Self, Error> {
        Volume::open(disk).map(Reader)
    }

    /// Of data and metadata.
    pub fn used_bytes(&self) -> u64 {
        self.0.space.summary().used * BLOCK
    }

    pub fn attributes(&mut self, node: u64) -> Result<Attributes, Error> {
        Ok(self.0.inode(node)?.attributes())
    }

    /// `offset` is zero, or the `next_offset` of the entry before. `.` and `..` are left out.
    pub fn next_entry(
        &mut self,
        directory: u64,
        offset: u64,
    ) -> Result<Option<DirectoryEntry>, Error> {
        self.0.entry(directory, offset..=u64::MAX)
    }

    /// Of a symbolic link.
    pub fn link_text(&mut self, node: u64) -> Result<Vec<u8>, Error> {
        let inode = self.0.inode(node)?;
        self.0.link_text(&inode)
    }

    /// Names and values, of 16 MiB at most.
    #[expect(clippy::type_complexity)]
    pub fn xattrs(&mut self, node: u64) -> Result<Vec<(Vec<u8>, Vec<u8>)>, Error> {
        let names = self.0.xattr_names(node)?.into_iter();
        names.map(|(slot, name)| Ok((name, self.0.xattr_value(node, slot)?))).collect()
    }

    /// Fills the buffer, unless the file ends first.
    pub fn read(&mut self, node: u64, offset: u64, buffer: &mut [u8]) -> Result<usize, Error> {
        let inode = self.0.inode(node)?;
        let mut done = 0;
        loop {
            let part =
                self.0.read(&inode, offset + done as u64, buffer.len() - done, Caching::Direct)?;
            if part.is_empty() {
                return Ok(done);
            }
            buffer[done..][..part.len()].copy_from_slice(part);
            done += part.len();
        }
    }

    /// As `SEEK_DATA`: none if only a hole is left.
    pub fn next_data(&mut self, node: u64, offset: u64) -> Result<Option<u64>, Error> {
        let inode = self.0.inode(node)?;
        self.0.seek(&inode, offset, true)
    }

    /// As `SEEK_HOLE`, but the file's size for an offset beyond it.
    pub fn next_hole(&mut self, node: u64, offset: u64) -> Result<u64, Error> {
        let inode = self.0.inode(node)?;
        Ok(self.0.seek(&inode, offset, false)?.unwrap_or(inode.size))
    }
}
