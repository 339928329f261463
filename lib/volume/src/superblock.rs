//! The start of block 0. It is within one sector, which no power cut tears, so a bad one is damage.

use bulkhead_disk::{Block, Disk};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Error;
use crate::device::{BLOCK, Device, checksum};
use crate::error::verify;
use crate::items::MAX_NODE;
use crate::space::{Summary, usable};
use crate::tree::Pointer;

pub const VERSION: u32 = 1;
/// In bytes.
pub const MIN_SIZE: u64 = 1 << 20;
pub const MAX_SIZE: u64 = 1 << 44;

pub const MAGIC: [u8; 12] = *b"bulkhead-vol";
/// Every version keeps the magic, the version and the checksum in their places.
const CHECKSUM_AT: usize = 504;

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Superblock {
    pub magic: [u8; 12],
    pub version: u32,
    pub space: Summary,
    pub tree: Pointer,
    pub census: Census,
}

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Census {
    pub nodes: u64,
    /// No number is used twice.
    pub next_node: u64,
    /// The seed of the hashes of names.
    pub salt: u64,
}

impl Superblock {
    pub fn load(device: &mut Device<impl Disk>) -> Result<Self, Error> {
        let bytes = device.read_block(0)?;
        let mut this = Superblock::default();
        this.as_mut_bytes().copy_from_slice(&bytes[..size_of::<Self>()]);
        verify(this.magic == MAGIC, "it has no superblock")?;
        let sum = checksum(&bytes[..CHECKSUM_AT]).to_le_bytes();
        verify(bytes[CHECKSUM_AT..].starts_with(&sum), "the superblock fails its checksum")?;
        if this.version > VERSION {
            return Err(Error::NewerVersion(this.version));
        }
        let Summary { blocks, granted, used, .. } = this.space;
        verify(blocks <= device.disk.blocks(), "its disk has been cut short")?;
        let is_sound = this.version == VERSION
            && (MIN_SIZE / BLOCK..=MAX_SIZE / BLOCK).contains(&blocks)
            && granted <= blocks
            && used <= usable(granted)
            && this.census.nodes < this.census.next_node
            && this.census.next_node <= MAX_NODE;
        verify(is_sound, "the superblock makes no sense")?;
        Ok(this)
    }

    pub fn encode(&self, bytes: &mut Block) {
        bytes.fill(0);
        bytes[..size_of::<Self>()].copy_from_slice(self.as_bytes());
        let sum = checksum(&bytes[..CHECKSUM_AT]).to_le_bytes();
        bytes[CHECKSUM_AT..][..sum.len()].copy_from_slice(&sum);
    }
}
