//! Writing a file from start to end through one fixed buffer, leaving holes for zeros.

use std::borrow::Borrow;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use sha2::{Digest as _, Sha256};

use crate::Digest;

/// Digests depend on this, so another value gives imported images other IDs.
const CHUNK: usize = 256 << 10;

static ZEROS: [u8; 4096] = [0; _];

pub(super) enum CopyError {
    Read(io::Error),
    Write(io::Error),
}

impl From<CopyError> for io::Error {
    fn from((CopyError::Read(error) | CopyError::Write(error)): CopyError) -> Self {
        error
    }
}

pub(super) struct SparseWriter<F> {
    file: F,
    chunk: Box<[u8]>,
    /// The chunk's offset in the file, and how much of it is in use.
    start: u64,
    filled: usize,
    hasher: Option<Sha256>,
}

impl<F: Borrow<File>> SparseWriter<F> {
    pub fn new(file: F) -> Self {
        Self { file, chunk: vec![0; CHUNK].into(), start: 0, filled: 0, hasher: None }
    }

    /// The digest covers each chunk that is not a hole, with its offset, so holes cost no time.
    pub fn hashing(file: F) -> Self {
        Self { hasher: Some(Sha256::new()), ..Self::new(file) }
    }

    pub fn position(&self) -> u64 {
        self.start + self.filled as u64
    }

    /// `read` is told how many of the bytes are done, and fills a buffer with the next ones.
    pub fn append(
        &mut self,
        size: u64,
        mut read: impl FnMut(u64, &mut [u8]) -> io::Result<()>,
    ) -> Result<(), CopyError> {
        let mut done = 0;
        while done < size {
            let count = (size - done).min((CHUNK - self.filled) as u64) as usize;
            read(done, &mut self.chunk[self.filled..][..count]).map_err(CopyError::Read)?;
            self.filled += count;
            done += count as u64;
            if self.filled == CHUNK {
                self.flush().map_err(CopyError::Write)?;
            }
        }
        Ok(())
    }

    pub fn append_bytes(&mut self, mut bytes: &[u8]) -> Result<(), CopyError> {
        self.append(bytes.len() as u64, |_, buffer| io::Read::read_exact(&mut bytes, buffer))
    }

    pub fn pad_to(&mut self, offset: u64) -> Result<(), CopyError> {
        self.append(offset - self.position(), |_, buffer| {
            buffer.fill(0);
            Ok(())
        })
    }

    /// The digest means something only if the writer was made by [`SparseWriter::hashing`].
    pub fn finish(mut self) -> io::Result<(F, Digest)> {
        self.flush()?;
        self.file.borrow().set_len(self.start)?;
        let hasher = self.hasher.unwrap_or_default().chain_update(self.start.to_le_bytes());
        Ok((self.file, Digest::finish(hasher)))
    }

    fn flush(&mut self) -> io::Result<()> {
        let chunk = &self.chunk[..self.filled];
        if chunk.chunks(ZEROS.len()).any(|page| *page != ZEROS[..page.len()]) {
            self.file.borrow().write_all_at(chunk, self.start)?;
            if let Some(hasher) = &mut self.hasher {
                hasher.update(self.start.to_le_bytes());
                hasher.update(chunk);
            }
        }
        (self.start, self.filled) = (self.position(), 0);
        Ok(())
    }
}
