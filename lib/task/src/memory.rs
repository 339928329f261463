use bulkhead_abi::call::{Call, MemoryInfo, MemoryKind};

use crate::handle::{capability, create};
use crate::raw::{call, harmless, query};
use crate::{Budget, Error, Result};

capability! {
    /// Pages, which can be mapped, or read and written in place.
    Memory
}

impl Memory {
    pub fn new(budget: &Budget, size: u64, kind: MemoryKind) -> Result<Self> {
        create(Call::MemoryCreate, [budget.0, size, kind as u64])
    }

    pub fn slice(&self, budget: &Budget, offset: u64, size: u64) -> Result<Self> {
        create(Call::MemorySlice, [self.0, budget.0, offset, size])
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        harmless(Call::MemoryResize, [self.0, size]).map(drop)
    }

    pub fn discard(&self, offset: u64, size: u64) -> Result<()> {
        harmless(Call::MemoryDiscard, [self.0, offset, size]).map(drop)
    }

    pub fn info(&self) -> Result<MemoryInfo> {
        Ok(query(Call::MemoryInfo, |info| [self.0, info])?.1)
    }

    pub fn seek(&self, offset: u64) -> Result<u64> {
        harmless(Call::MemorySeek, [self.0, offset])
    }

    /// Returns how much was copied, which is zero only at the end.
    ///
    /// # Safety
    /// No reference may point into the buffer.
    #[inline]
    pub unsafe fn read_some(&self, offset: u64, buffer: u64, size: usize) -> Result<usize> {
        // SAFETY: the caller's promise.
        Ok(unsafe { call(Call::MemoryRead, [self.0, offset, buffer, size as u64]) }? as usize)
    }

    /// Returns how much was copied. A local Memory grows to hold it.
    #[inline]
    pub fn write_some(&self, offset: u64, buffer: u64, size: usize) -> Result<usize> {
        Ok(harmless(Call::MemoryWrite, [self.0, offset, buffer, size as u64])? as usize)
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let (start, size) = (buffer.as_mut_ptr() as u64, buffer.len());
        // SAFETY: the buffer is borrowed, and not touched meanwhile.
        copy_all(size, |done, left| unsafe { self.read_some(offset + done, start + done, left) })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let start = bytes.as_ptr() as u64;
        copy_all(bytes.len(), |done, left| self.write_some(offset + done, start + done, left))
    }
}

fn copy_all(size: usize, copy_some: impl Fn(u64, usize) -> Result<usize>) -> Result<()> {
    let mut done = 0;
    while done < size {
        match copy_some(done as u64, size - done)? {
            0 => return Err(Error::OutOfRange),
            count => done += count,
        }
    }
    Ok(())
}
