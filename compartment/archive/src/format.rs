//! What packing and unpacking agree on: POSIX's `pax` format, GNU tar's sparse format 1.0, and OCI's
//! whiteouts. `docs/images.md` describes the comments that a layer carries besides.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_base::{Errno, Result};
pub use bulkhead_image::layer::{OPAQUE, Role, WHITEOUT, XATTR_PREFIX};

use crate::error::Fault;

pub const BLOCK: usize = 512;
pub type Block = [u8; BLOCK];

/// How much passes through a stream at once.
pub const CHUNK: usize = 16 * 1024;

/// The most bytes of PAX records or long names for one entry. The host has the same limit.
pub const MAX_EXTENSION: usize = 1 << 20;
pub const TOO_MUCH_METADATA: Fault =
    Fault(Errno::E2BIG, Some("its path and extended attributes take more than 1 MiB"));

/// The fields of a header.
pub mod field {
    use super::Range;

    pub const NAME: Range<usize> = 0..100;
    pub const MODE: Range<usize> = 100..108;
    pub const UID: Range<usize> = 108..116;
    pub const GID: Range<usize> = 116..124;
    pub const SIZE: Range<usize> = 124..136;
    pub const MTIME: Range<usize> = 136..148;
    pub const CHECKSUM: Range<usize> = 148..156;
    pub const FLAG: usize = 156;
    pub const TARGET: Range<usize> = 157..257;
    pub const MAGIC: Range<usize> = 257..265;
    pub const MAJOR: Range<usize> = 329..337;
    pub const MINOR: Range<usize> = 337..345;
    pub const PREFIX: Range<usize> = 345..500;
}

/// The values of [`field::FLAG`].
pub mod flag {
    pub const REGULAR: u8 = b'0';
    pub const HARD_LINK: u8 = b'1';
    pub const SYMLINK: u8 = b'2';
    pub const CHARACTER_DEVICE: u8 = b'3';
    pub const BLOCK_DEVICE: u8 = b'4';
    pub const DIRECTORY: u8 = b'5';
    pub const FIFO: u8 = b'6';
    pub const PAX: u8 = b'x';
    pub const GLOBAL_PAX: u8 = b'g';
    pub const LONG_NAME: u8 = b'L';
    pub const LONG_TARGET: u8 = b'K';
}

pub const USTAR: &[u8] = b"ustar\x0000";
pub const IMAGE_OFFSET_COMMENT: &str = "bulkhead.v1.image-offset=";

/// The field itself counts as spaces.
pub fn checksum(header: &Block) -> u64 {
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    sum(header) - sum(&header[field::CHECKSUM]) + sum(&[b' '; 8])
}

pub fn padding(size: u64) -> usize {
    size.wrapping_neg() as usize % BLOCK
}

/// Fails where `extend_from_slice` would end the compartment.
pub fn append(to: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    to.try_reserve(bytes.len())?;
    to.extend_from_slice(bytes);
    Ok(())
}

pub fn zeros(length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length)?;
    bytes.resize(length, 0);
    Ok(bytes)
}

pub fn push<T>(to: &mut Vec<T>, item: T) -> Result<()> {
    to.try_reserve(1)?;
    to.push(item);
    Ok(())
}
