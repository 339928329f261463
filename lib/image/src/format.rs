//! The records on disk. All are little-endian and unaligned, and offsets count from the image's
//! first byte unless they say otherwise.

use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub(crate) const MAGIC: [u8; 8] = *b"BULKHIMG";

/// The version of the format that this crate reads and writes.
pub const VERSION: u32 = 1;

/// File contents start at a multiple of this, and are padded with zeros to the next.
pub const PAGE_SIZE: u64 = 4096;

/// The longest name of a directory entry or an extended attribute, as on Linux.
pub const MAX_NAME: usize = 255;

/// The longest value of an extended attribute, as on Linux.
pub const MAX_XATTR_VALUE: usize = 65536;

/// The inode table follows at once.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Header {
    pub magic: [u8; 8],
    pub version: U32,
    pub inode_count: U32,
    pub metadata_size: U64,
    pub size: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct InodeRecord {
    /// The length of the contents, the link target or the directory block.
    pub size: U64,
    /// Where those bytes start. For a device, its major number above its minor, 32 bits each.
    pub location: U64,
    pub mtime_seconds: I64,
    pub mtime_nanoseconds: U32,
    pub mode: U32,
    pub uid: U32,
    pub gid: U32,
    pub nlink: U32,
    /// Where a count and that many [`XattrRecord`]s start, or zero.
    pub xattrs: U32,
}

/// Starts a directory block. Offsets in the block count from its start. After the header come:
///
/// 1. `bucket_count + 1` offsets; a bucket's entries lie between its offset and the next;
/// 2. the [`EntryRecord`]s, bucket by bucket;
/// 3. `entry_count` offsets of entries, in the byte order of their names.
///
/// Only listing needs the last part, so it lies out of the way of lookups.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct DirectoryHeader {
    pub parent: U32,
    pub entry_count: U32,
    pub bucket_count: U32,
}

/// The name follows.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct EntryRecord {
    pub name_hash: U64,
    pub inode: U32,
    pub file_type: u8,
    pub name_length: u8,
}

/// The name follows, and then the value.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct XattrRecord {
    pub value_length: U32,
    pub name_length: u8,
}

#[inline]
pub(crate) fn slice(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
}
