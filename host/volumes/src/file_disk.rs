//! A [`Disk`] on a file of the host's.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bulkhead_abi::storage::{BLOCK_SIZE, MAX_BUFFER_BLOCKS};
use bulkhead_disk::{Block, Disk, Failed, Run};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::{Errno, retry_on_intr};

pub struct FileDisk<'a> {
    file: &'a File,
    blocks: u64,
    buffer: Vec<Block>,
    /// The reason for the last failure, which a [`Disk`] has no way to give.
    cause: &'a Cell<Option<io::Error>>,
}

impl<'a> FileDisk<'a> {
    pub fn new(file: &'a File, cause: &'a Cell<Option<io::Error>>) -> io::Result<Self> {
        let buffer = vec![[0; BLOCK_SIZE as usize]; MAX_BUFFER_BLOCKS as usize];
        Ok(Self { file, blocks: file.metadata()?.len() / BLOCK_SIZE, buffer, cause })
    }

    fn transfer(
        &mut self,
        runs: &[Run],
        act: impl Fn(&File, &mut [u8], u64) -> io::Result<()>,
    ) -> Result<(), Failed> {
        let done = runs.iter().try_for_each(|run| {
            let is_inside = run.block.saturating_add(run.count as u64) <= self.blocks;
            let blocks = self.buffer.get_mut(run.buffer_block..);
            let blocks = blocks.and_then(|rest| rest.get_mut(..run.count)).filter(|_| is_inside);
            let bytes = blocks.ok_or(ErrorKind::UnexpectedEof)?.as_flattened_mut();
            act(self.file, bytes, run.block * BLOCK_SIZE)
        });
        self.judge(done)
    }

    fn judge(&self, result: io::Result<()>) -> Result<(), Failed> {
        result.map_err(|error| {
            self.cause.set(Some(error));
            Failed
        })
    }
}

impl Disk for FileDisk<'_> {
    fn blocks(&self) -> u64 {
        self.blocks
    }

    fn buffer(&mut self) -> &mut [Block] {
        &mut self.buffer
    }

    fn read(&mut self, runs: &[Run]) -> Result<(), Failed> {
        self.transfer(runs, File::read_exact_at)
    }

    fn write(&mut self, runs: &[Run]) -> Result<(), Failed> {
        self.transfer(runs, |file, bytes, offset| file.write_all_at(bytes, offset))
    }

    fn flush(&mut self) -> Result<(), Failed> {
        self.judge(self.file.sync_data())
    }

    fn reserve(&mut self, blocks: Range<u64>) -> Result<(), Failed> {
        let [start, end] = [blocks.start, blocks.end].map(|it| it.min(self.blocks) * BLOCK_SIZE);
        self.judge(reserve(self.file, start..end))
    }
}

/// On a file system that cannot set room aside, a full disk shows only when it is written.
pub fn reserve(file: &File, bytes: Range<u64>) -> io::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    let length = bytes.end - bytes.start;
    match retry_on_intr(|| fallocate(file, FallocateFlags::KEEP_SIZE, bytes.start, length)) {
        Err(Errno::OPNOTSUPP) => Ok(()),
        result => Ok(result?),
    }
}

/// Adds the host's reason, if a [`FileDisk`] has left one in `cause`.
pub fn explain(error: bulkhead_volume::Error, cause: &Cell<Option<io::Error>>) -> String {
    cause.take().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}
