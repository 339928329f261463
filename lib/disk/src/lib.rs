//! A disk of 4 KiB blocks, which are moved in batches through one long-lived buffer.

#![no_std]

#[cfg(feature = "session")]
mod session;

use core::ops::Range;

#[cfg(feature = "session")]
pub use self::session::Session;

pub const BLOCK_SIZE: usize = bulkhead_abi::storage::BLOCK_SIZE as usize;

pub type Block = [u8; BLOCK_SIZE];

/// The device gives no reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed;

/// Blocks that are adjacent both on the disk and in the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub block: u64,
    pub buffer_block: usize,
    pub count: usize,
}

/// Each call waits until it is done. After a power cut, each sector of 512 bytes that was written
/// since the last `flush` holds any of the values that it has had since then.
pub trait Disk {
    fn blocks(&self) -> u64;

    fn buffer(&mut self) -> &mut [Block];

    /// The runs of one call must not overlap.
    fn read(&mut self, runs: &[Run]) -> Result<(), Failed>;

    fn write(&mut self, runs: &[Run]) -> Result<(), Failed>;

    fn flush(&mut self) -> Result<(), Failed>;

    /// Sets room aside on the host, so that no write there fails for want of it. The bytes stay as
    /// they are.
    fn reserve(&mut self, blocks: Range<u64>) -> Result<(), Failed>;
}
