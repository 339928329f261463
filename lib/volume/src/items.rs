//! What the tree holds. A key is a node's number, a kind and an index, so a node's items are together.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use bulkhead_abi::fuse::Attributes;
use bulkhead_disk::Disk;
use linux_raw_sys::general::{
    S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFMT, S_IFREG, S_IFSOCK,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Error;
use crate::device::BLOCK;
use crate::error::verify;
use crate::tree::{Key, MAX_VALUE};
use crate::volume::Volume;

pub const MAX_NODE: u64 = (1 << 56) - 2;
pub const MAX_FILE_SIZE: u64 = i64::MAX as u64;
pub const NANOSECONDS: u32 = 1_000_000_000;

#[derive(Clone, Copy)]
pub enum Kind {
    Inode = 1,
    Entry = 2,
    Extent = 3,
    LinkText = 4,
    XattrName = 5,
    XattrValue = 6,
    /// Of node 0. The index is a node that has no names, or is being cut short.
    Orphan = 7,
}

pub fn key(node: u64, kind: Kind, index: u64) -> Key {
    Key::from(node) << 72 | (kind as Key) << 64 | Key::from(index)
}

#[derive(Clone, Copy)]
pub enum Time {
    Accessed,
    Modified,
    Changed,
}

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Inode {
    pub number: u64,
    pub size: u64,
    /// In its extents.
    pub blocks: u64,
    /// Of a directory.
    pub parent: u64,
    pub seconds: [i64; 3],
    pub nanoseconds: [u32; 3],
    pub mode: u32,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub device: u32,
}

impl Inode {
    pub fn file_type(&self) -> u32 {
        self.mode & S_IFMT
    }

    pub fn is_directory(&self) -> bool {
        self.file_type() == S_IFDIR
    }

    pub fn time(&self, which: Time) -> (i64, u32) {
        (self.seconds[which as usize], self.nanoseconds[which as usize])
    }

    pub fn stamp(&mut self, which: Time, now: u64) {
        self.seconds[which as usize] = (now / u64::from(NANOSECONDS)) as i64;
        self.nanoseconds[which as usize] = (now % u64::from(NANOSECONDS)) as u32;
    }

    pub fn stamp_modified(&mut self, now: u64) {
        self.stamp(Time::Modified, now);
        self.stamp(Time::Changed, now);
    }

    pub fn attributes(&self) -> Attributes {
        Attributes {
            number: self.number,
            size: self.size,
            sectors: self.blocks.saturating_mul(BLOCK / 512),
            seconds: self.seconds,
            nanoseconds: self.nanoseconds,
            mode: self.mode,
            links: self.links,
            uid: self.uid,
            gid: self.gid,
            device: self.device,
            block_size: BLOCK as u32,
            unused: 0,
        }
    }

    fn is_sound(&self) -> bool {
        let types = [S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK];
        types.contains(&(self.mode & !0o7777))
            && self.size <= MAX_FILE_SIZE
            && self.nanoseconds.iter().all(|&part| part < NANOSECONDS)
    }
}

impl<D: Disk> Volume<D> {
    /// The first item with one of these indexes.
    pub fn item(
        &mut self,
        node: u64,
        kind: Kind,
        indexes: RangeInclusive<u64>,
    ) -> Result<Option<(u64, &[u8])>, Error> {
        let keys = key(node, kind, *indexes.start())..=key(node, kind, *indexes.end());
        Ok(self.tree.first(&mut self.device, keys)?.map(|(key, value)| (key as u64, value)))
    }

    pub fn put(&mut self, node: u64, kind: Kind, index: u64, value: &[u8]) -> Result<(), Error> {
        self.has_more_than_times = true;
        self.tree.put(&mut self.device, key(node, kind, index), value)
    }

    pub fn remove(&mut self, node: u64, kind: Kind, index: u64) -> Result<(), Error> {
        self.has_more_than_times = true;
        self.tree.remove(&mut self.device, key(node, kind, index))
    }

    /// Stores a long value in parts, at indexes from `first`.
    pub fn put_parts(
        &mut self,
        node: u64,
        kind: Kind,
        first: u64,
        value: &[u8],
    ) -> Result<(), Error> {
        let mut parts = value.chunks(MAX_VALUE).zip(0..);
        parts.try_for_each(|(part, index)| self.put(node, kind, first + index, part))
    }

    pub fn parts(
        &mut self,
        node: u64,
        kind: Kind,
        first: u64,
        most: usize,
    ) -> Result<Vec<u8>, Error> {
        let mut value = Vec::new();
        for index in (0..most.div_ceil(MAX_VALUE) as u64).map(|index| first + index) {
            let Some((_, part)) = self.item(node, kind, index..=index)? else { break };
            value.extend_from_slice(part);
        }
        Ok(value)
    }

    pub fn find_inode(&mut self, node: u64) -> Result<Option<Inode>, Error> {
        if !(1..self.census.next_node).contains(&node) {
            return Ok(None);
        }
        let Some((_, value)) = self.item(node, Kind::Inode, 0..=0)? else { return Ok(None) };
        let inode = Inode::read_from_bytes(value).unwrap_or_default();
        verify(inode.number == node && inode.is_sound(), "a file's attributes make no sense")?;
        Ok(Some(inode))
    }

    /// For a number that the volume itself gave.
    pub fn inode(&mut self, node: u64) -> Result<Inode, Error> {
        self.find_inode(node)?.ok_or(Error::Damaged("a file is missing"))
    }

    pub fn store(&mut self, inode: &Inode) -> Result<(), Error> {
        self.put(inode.number, Kind::Inode, 0, inode.as_bytes())
    }

    /// For an inode in which nothing else has changed.
    pub fn store_times(&mut self, inode: &Inode) -> Result<(), Error> {
        self.tree.put(&mut self.device, key(inode.number, Kind::Inode, 0), inode.as_bytes())
    }
}
