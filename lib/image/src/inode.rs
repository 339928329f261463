//! One file, directory, link or special file.

use core::fmt;

use crate::format::{InodeRecord, PAGE_SIZE, slice};
use crate::{Device, Directory, Entry, FileType, InodeNumber, Timestamp, Xattrs};

/// Accessors for one type of file give `None` for the other types, and where the image is corrupt.
#[derive(Clone, Copy)]
pub struct Inode<'a> {
    pub(crate) image: &'a [u8],
    pub(crate) record: &'a InodeRecord,
    pub(crate) number: InodeNumber,
    pub(crate) file_type: FileType,
}

impl<'a> Inode<'a> {
    #[inline]
    pub fn number(&self) -> InodeNumber {
        self.number
    }

    #[inline]
    pub fn file_type(&self) -> FileType {
        self.file_type
    }

    /// The type and the permissions, as in `st_mode`.
    #[inline]
    pub fn mode(&self) -> u32 {
        self.record.mode.get() & 0xffff
    }

    #[inline]
    pub fn uid(&self) -> u32 {
        self.record.uid.get()
    }

    #[inline]
    pub fn gid(&self) -> u32 {
        self.record.gid.get()
    }

    /// For a directory, two more than its subdirectories.
    #[inline]
    pub fn nlink(&self) -> u32 {
        self.record.nlink.get()
    }

    /// For `st_size`. To read a file, go by the length of [`Inode::data`], which is checked.
    #[inline]
    pub fn size(&self) -> u64 {
        self.record.size.get()
    }

    #[inline]
    pub fn mtime(&self) -> Timestamp {
        let nanoseconds = self.record.mtime_nanoseconds.get().min(999_999_999);
        Timestamp { seconds: self.record.mtime_seconds.get(), nanoseconds }
    }

    /// Zero for anything but a device.
    #[inline]
    pub fn rdev(&self) -> Device {
        let number = match self.file_type {
            FileType::CharacterDevice | FileType::BlockDevice => self.record.location.get(),
            _ => 0,
        };
        Device { major: (number >> 32) as u32, minor: number as u32 }
    }

    #[inline]
    pub fn directory(&self) -> Option<Directory<'a>> {
        Directory::new(self.body(FileType::Directory)?)
    }

    /// Short for [`Directory::lookup`].
    #[inline]
    pub fn lookup(&self, name: &[u8]) -> Option<Entry<'a>> {
        self.directory()?.lookup(name)
    }

    /// Short for [`Directory::entry`].
    pub fn entry(&self, index: u32) -> Option<Entry<'a>> {
        self.directory()?.entry(index)
    }

    #[inline]
    pub fn symlink_target(&self) -> Option<&'a [u8]> {
        self.body(FileType::Symlink)
    }

    /// A regular file's contents.
    #[inline]
    pub fn data(&self) -> Option<&'a [u8]> {
        self.body(FileType::Regular)
    }

    /// Where [`Inode::data`] starts in the image: a multiple of the page size. The last page lies
    /// wholly within the image and is padded with zeros, so the file can be mapped as it is.
    #[inline]
    pub fn data_offset(&self) -> Option<u64> {
        let offset = self.record.location.get();
        self.data().filter(|_| offset.is_multiple_of(PAGE_SIZE)).map(|_| offset)
    }

    /// The extended attributes, in the byte order of their names.
    pub fn xattrs(&self) -> Xattrs<'a> {
        Xattrs::at(self.image, self.record.xattrs.get())
    }

    pub fn xattr(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.xattrs().find(|xattr| xattr.name == name).map(|xattr| xattr.value)
    }

    #[inline]
    fn body(&self, expected: FileType) -> Option<&'a [u8]> {
        if self.file_type != expected {
            return None;
        }
        slice(self.image, self.record.location.get(), self.record.size.get())
    }
}

impl fmt::Debug for Inode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inode({}, {:o})", self.number.0, self.mode())
    }
}
