//! Opening an image and finding its inodes.

use core::fmt;

use zerocopy::FromBytes;

use crate::format::{Header, InodeRecord, MAGIC, PAGE_SIZE, VERSION, slice};
use crate::{FileType, Inode, InodeNumber};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    #[error("it is not a Bulkhead image")]
    NotAnImage,
    #[error("it has format version {0}, and this Bulkhead reads version {VERSION}")]
    UnknownVersion(u32),
    #[error("it is shorter than its header says")]
    Truncated,
    #[error("its header or root directory is corrupt")]
    Corrupt,
}

#[derive(Clone, Copy)]
pub struct Image<'a> {
    bytes: &'a [u8],
    inodes: &'a [InodeRecord],
    root: &'a InodeRecord,
    metadata_size: u64,
}

impl<'a> Image<'a> {
    /// Reads only the first page. `bytes` may have any alignment, and may go on past the image.
    pub fn open(bytes: &'a [u8]) -> Result<Self, OpenError> {
        let (header, _) = Header::ref_from_prefix(bytes).map_err(|_| OpenError::NotAnImage)?;
        if header.magic != MAGIC {
            return Err(OpenError::NotAnImage);
        }
        if header.version.get() != VERSION {
            return Err(OpenError::UnknownVersion(header.version.get()));
        }
        let bytes = slice(bytes, 0, header.size.get()).ok_or(OpenError::Truncated)?;
        Self::with_header(header, bytes).ok_or(OpenError::Corrupt)
    }

    fn with_header(header: &Header, bytes: &'a [u8]) -> Option<Self> {
        let metadata_size = header.metadata_size.get();
        let table = slice(bytes, 0, metadata_size)?.get(size_of::<Header>()..)?;
        let count = header.inode_count.get() as usize;
        let (inodes, _) = <[InodeRecord]>::ref_from_prefix_with_elems(table, count).ok()?;
        let root = inodes.first()?;
        let sound = header.size.get().is_multiple_of(PAGE_SIZE)
            && FileType::from_mode(root.mode.get()) == Some(FileType::Directory);
        sound.then_some(Self { bytes, inodes, root, metadata_size })
    }

    #[inline]
    pub fn root(&self) -> Inode<'a> {
        let (number, file_type) = (InodeNumber::ROOT, FileType::Directory);
        Inode { image: self.bytes, record: self.root, number, file_type }
    }

    #[inline]
    pub fn inode(&self, number: InodeNumber) -> Option<Inode<'a>> {
        let record = self.inodes.get((number.0 as usize).wrapping_sub(1))?;
        let file_type = FileType::from_mode(record.mode.get())?;
        Some(Inode { image: self.bytes, record, number, file_type })
    }

    pub fn inode_count(&self) -> u32 {
        self.inodes.len() as u32
    }

    /// The whole image, which [`Inode::data_offset`] counts in.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The whole image's length, a multiple of the page size.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The length of the image's first part, which holds everything but file contents.
    pub fn metadata_size(&self) -> u64 {
        self.metadata_size
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} inodes, {} bytes)", self.inode_count(), self.size())
    }
}
