//! The entries of directories. An entry's index comes from a hash of its name and never changes, so
//! it serves as the offset in a listing.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use bulkhead_disk::Disk;
use linux_raw_sys::errno::{EINVAL, ENAMETOOLONG, ENOSPC};
use twox_hash::XxHash64;

use crate::Error;
use crate::error::{Fault, require};
use crate::items::{Inode, Kind};
use crate::volume::Volume;

pub const MAX_NAME: usize = 255;
/// Set in every index, which leaves low offsets to `.` and `..`.
const INDEX_BASE: u64 = 1 << 61;
/// Names with the same hash differ in these bits of their indexes.
const COLLISIONS: u64 = 0xff;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirectoryEntry {
    /// From 1 to 255 bytes, with no slash or NUL, and not `.` or `..`.
    pub name: Vec<u8>,
    pub node: u64,
    /// The mode, shifted right by 12.
    pub file_type: u32,
    /// Where the listing goes on.
    pub next_offset: u64,
}

impl DirectoryEntry {
    pub(crate) fn index(&self) -> u64 {
        self.next_offset - 1
    }

    fn decode(index: u64, value: &[u8]) -> Option<Self> {
        let (node, rest) = value.split_first_chunk()?;
        let (&file_type, name) = rest.split_first()?;
        (check_name(name).is_ok() && index / INDEX_BASE == 1).then(|| DirectoryEntry {
            name: name.to_vec(),
            node: u64::from_le_bytes(*node),
            file_type: file_type.into(),
            next_offset: index + 1,
        })
    }
}

fn check_name(name: &[u8]) -> Result<(), Fault> {
    require(name.len() <= MAX_NAME, ENAMETOOLONG)?;
    let is_special = matches!(name, b"" | b"." | b"..");
    require(!is_special && !name.iter().any(|byte| matches!(byte, b'/' | 0)), EINVAL)
}

impl<D: Disk> Volume<D> {
    fn indexes_for(&self, name: &[u8]) -> RangeInclusive<u64> {
        let index = (XxHash64::oneshot(self.census.salt, name) % INDEX_BASE) | INDEX_BASE;
        index & !COLLISIONS..=index | COLLISIONS
    }

    /// The first entry with one of these indexes.
    pub fn entry(
        &mut self,
        directory: u64,
        indexes: RangeInclusive<u64>,
    ) -> Result<Option<DirectoryEntry>, Error> {
        let item = self.item(directory, Kind::Entry, indexes)?;
        let damage = Error::Damaged("an entry of a directory makes no sense");
        item.map(|(index, value)| DirectoryEntry::decode(index, value).ok_or(damage)).transpose()
    }

    pub fn find(&mut self, directory: u64, name: &[u8]) -> Result<Option<DirectoryEntry>, Fault> {
        check_name(name)?;
        let (mut from, to) = self.indexes_for(name).into_inner();
        while let Some(entry) = self.entry(directory, from..=to)? {
            if entry.name == name {
                return Ok(Some(entry));
            }
            from = entry.next_offset;
        }
        Ok(None)
    }

    /// The index for a name that the directory lacks.
    pub fn vacancy(&mut self, directory: u64, name: &[u8]) -> Result<u64, Fault> {
        for index in self.indexes_for(name) {
            if self.item(directory, Kind::Entry, index..=index)?.is_none() {
                return Ok(index);
            }
        }
        Err(Fault::Refused(ENOSPC))
    }

    pub fn put_entry(
        &mut self,
        directory: u64,
        index: u64,
        name: &[u8],
        inode: &Inode,
    ) -> Result<(), Error> {
        let value = [&inode.number.to_le_bytes()[..], &[(inode.mode >> 12) as u8], name].concat();
        self.put(directory, Kind::Entry, index, &value)
    }
}
