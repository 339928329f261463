//! The stream that an archive goes to.

use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, OpenFile, Source, TransferFlags};

use crate::format::{BLOCK, CHUNK, padding, zeros};

pub struct Output<'a> {
    caller: &'a Caller,
    file: &'a OpenFile,
    buffer: Vec<u8>,
    filled: usize,
}

impl<'a> Output<'a> {
    pub fn new(caller: &'a Caller, file: &'a OpenFile) -> Self {
        Self { caller, file, buffer: Vec::new(), filled: 0 }
    }

    /// Has `fill` provide `count` bytes, piece by piece. It is told how many came before.
    pub fn produce(
        &mut self,
        count: u64,
        mut fill: impl FnMut(u64, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        if self.buffer.is_empty() {
            self.buffer = zeros(CHUNK)?;
        }
        let mut done = 0;
        while done < count {
            let length = (count - done).min((CHUNK - self.filled) as u64);
            fill(done, &mut self.buffer[self.filled..][..length as usize])?;
            self.filled += length as usize;
            done += length;
            if self.filled == CHUNK {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.produce(bytes.len() as u64, |done, piece| {
            piece.copy_from_slice(&bytes[done as usize..][..piece.len()]);
            Ok(())
        })
    }

    /// A chunk is a whole number of blocks.
    pub fn end_block(&mut self) -> Result<()> {
        self.put(&[0; BLOCK][..padding(self.filled as u64)])
    }

    pub fn end_archive(&mut self) -> Result<()> {
        self.put(&[0; 2 * BLOCK])?;
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        let mut rest = &self.buffer[..core::mem::take(&mut self.filled)];
        while !rest.is_empty() {
            let mut source = Source::own(rest);
            match self.file.write(self.caller, &mut source, None, TransferFlags::empty())? {
                0 => return Err(Errno::EIO),
                count => rest = &rest[count..],
            }
        }
        Ok(())
    }
}
