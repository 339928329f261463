//! Looking up and listing names. `.` and `..` are not stored.

use zerocopy::FromBytes;
use zerocopy::little_endian::U32;

use crate::format::{DirectoryHeader, EntryRecord};
use crate::{FileType, InodeNumber, name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub name: &'a [u8],
    pub inode: InodeNumber,
    pub file_type: FileType,
}

#[derive(Clone, Copy)]
pub struct Directory<'a> {
    header: &'a DirectoryHeader,
    block: &'a [u8],
}

impl<'a> Directory<'a> {
    #[inline]
    pub(crate) fn new(block: &'a [u8]) -> Option<Self> {
        let (header, _) = DirectoryHeader::ref_from_prefix(block).ok()?;
        Some(Self { header, block })
    }

    /// The root is its own parent.
    #[inline]
    pub fn parent(&self) -> InodeNumber {
        InodeNumber(self.header.parent.get())
    }

    #[inline]
    pub fn entry_count(&self) -> u32 {
        self.header.entry_count.get()
    }

    #[inline]
    pub fn lookup(&self, name: &[u8]) -> Option<Entry<'a>> {
        let hash = name::hash(name);
        let bucket = name::bucket(hash, self.header.bucket_count.get());
        let bounds = self.block.get(size_of::<DirectoryHeader>() + bucket * size_of::<U32>()..)?;
        let ([start, end], _) = <[U32; 2]>::ref_from_prefix(bounds).ok()?;
        let mut records = self.block.get(start.get() as usize..end.get() as usize)?;
        loop {
            let (record, candidate, rest) = split_record(records)?;
            if record.name_hash.get() == hash && name::same_given_hash(candidate, name) {
                return decode(record, candidate);
            }
            records = rest;
        }
    }

    /// Entries are numbered from zero, in the byte order of their names.
    pub fn entry(&self, index: u32) -> Option<Entry<'a>> {
        let count = self.entry_count() as usize;
        let (_, offsets) = <[U32]>::ref_from_suffix_with_elems(self.block, count).ok()?;
        let offset = offsets.get(index as usize)?.get() as usize;
        let (record, name, _) = split_record(self.block.get(offset..)?)?;
        decode(record, name)
    }

    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        (0..self.entry_count()).map_while(move |index| self.entry(index))
    }
}

#[inline]
fn split_record(bytes: &[u8]) -> Option<(&EntryRecord, &[u8], &[u8])> {
    let (record, rest) = EntryRecord::ref_from_prefix(bytes).ok()?;
    let (name, rest) = rest.split_at_checked(record.name_length.into())?;
    Some((record, name, rest))
}

#[inline]
fn decode<'a>(record: &EntryRecord, name: &'a [u8]) -> Option<Entry<'a>> {
    let file_type = FileType::from_code(record.file_type)?;
    Some(Entry { name, inode: InodeNumber(record.inode.get()), file_type })
}
