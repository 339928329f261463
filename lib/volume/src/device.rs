//! The disk, and how its buffer is shared.
//!
//! Metadata is read through the first block of the buffer, so that can happen at any time. The rest
//! is the *window*, which holds either a part of a file or a batch of writes.

use alloc::vec::Vec;

use bulkhead_disk::{BLOCK_SIZE, Block, Disk, Run};
use twox_hash::XxHash64;

use crate::Error;

pub const BLOCK: u64 = BLOCK_SIZE as u64;
const WINDOW_START: usize = 1;
const LEAST_BUFFER_BLOCKS: usize = 32;

pub fn checksum(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}

/// `slot` counts from the start of the window.
pub fn run(block: u64, slot: usize, count: usize) -> Run {
    Run { block, buffer_block: WINDOW_START + slot, count }
}

pub struct Device<D> {
    pub disk: D,
    batch: Vec<Run>,
    staged: usize,
    has_unflushed: bool,
}

impl<D: Disk> Device<D> {
    pub fn new(mut disk: D) -> Result<Self, Error> {
        if disk.buffer().len() < LEAST_BUFFER_BLOCKS {
            return Err(Error::Io);
        }
        Ok(Device { disk, batch: Vec::new(), staged: 0, has_unflushed: false })
    }

    pub fn read_block(&mut self, block: u64) -> Result<&Block, Error> {
        if block >= self.disk.blocks() {
            return Err(Error::Damaged("a block lies beyond the end of the disk"));
        }
        self.disk.read(&[Run { block, buffer_block: 0, count: 1 }])?;
        Ok(&self.disk.buffer()[0])
    }

    pub fn window(&mut self) -> &mut [Block] {
        &mut self.disk.buffer()[WINDOW_START..]
    }

    pub fn write(&mut self, runs: &[Run]) -> Result<(), Error> {
        self.has_unflushed = true;
        Ok(self.disk.write(runs)?)
    }

    /// Adds a block to the batch. The caller fills all of it.
    pub fn stage(&mut self, block: u64) -> Result<&mut Block, Error> {
        if self.staged == self.window().len() {
            self.submit()?;
        }
        let slot = self.staged;
        self.staged += 1;
        match self.batch.last_mut() {
            Some(last) if last.block + last.count as u64 == block => last.count += 1,
            _ => self.batch.push(run(block, slot, 1)),
        }
        Ok(&mut self.window()[slot])
    }

    pub fn submit(&mut self) -> Result<(), Error> {
        if core::mem::take(&mut self.staged) == 0 {
            return Ok(());
        }
        let batch = core::mem::take(&mut self.batch);
        self.write(&batch)
    }

    /// Makes the batch durable, and all before it.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.submit()?;
        if self.has_unflushed {
            self.disk.flush()?;
            self.has_unflushed = false;
        }
        Ok(())
    }

    pub fn has_unflushed(&self) -> bool {
        self.has_unflushed
    }
}

/// Lends a disk to something that would take it.
pub struct Borrowed<'a, D>(pub &'a mut D);

impl<D: Disk> Disk for Borrowed<'_, D> {
    fn blocks(&self) -> u64 {
        self.0.blocks()
    }

    fn buffer(&mut self) -> &mut [Block] {
        self.0.buffer()
    }

    fn read(&mut self, runs: &[Run]) -> Result<(), bulkhead_disk::Failed> {
        self.0.read(runs)
    }

    fn write(&mut self, runs: &[Run]) -> Result<(), bulkhead_disk::Failed> {
        self.0.write(runs)
    }

    fn flush(&mut self) -> Result<(), bulkhead_disk::Failed> {
        self.0.flush()
    }

    fn reserve(&mut self, blocks: core::ops::Range<u64>) -> Result<(), bulkhead_disk::Failed> {
        self.0.reserve(blocks)
    }
}
