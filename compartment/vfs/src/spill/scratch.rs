//! The disk's blocks: which are free, and which the buffer still holds.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::ops::Range;

use bulkhead_base::{Errno, Mutex, Result, clock};
use bulkhead_disk::{BLOCK_SIZE, Disk, Run};

pub(super) static SCRATCH: Mutex<Option<Scratch>> = Mutex::new(None);

/// After a request in vain, so that not every write waits for another.
const PAUSE: u64 = 5 * clock::SECOND;

pub(crate) struct Scratch {
    disk: Box<dyn Disk + Send>,
    /// The ends of the free runs, by their starts. Low ones go first, to keep the host's file small.
    free: BTreeMap<u64, u64>,
    used: u64,
    buffered: Range<u64>,
}

/// For a file that has spilled, so that there is a disk. It is locked after that file's contents.
pub(crate) fn with_scratch<T>(work: impl FnOnce(&mut Scratch) -> Result<T>) -> Result<T> {
    work(SCRATCH.lock().as_mut().ok_or(Errno::EIO)?)
}

impl Scratch {
    pub(super) fn request(patience: u64) -> Result<()> {
        static REFUSED_UNTIL: Mutex<u64> = Mutex::new(0);
        let mut refused_until = REFUSED_UNTIL.lock();
        if SCRATCH.lock().is_some() {
            return Ok(());
        }
        let overflow = super::overflow().filter(|_| clock::monotonic() >= *refused_until);
        let Some(disk) = (overflow.ok_or(Errno::ENOSPC)?.request)(patience) else {
            *refused_until = clock::monotonic() + PAUSE;
            return Err(Errno::ENOSPC);
        };
        let free = [(0, disk.blocks())].into_iter().filter(|(_, end)| *end != 0).collect();
        *SCRATCH.lock() = Some(Scratch { disk, free, used: 0, buffered: 0..0 });
        Ok(())
    }

    /// In bytes.
    pub(super) fn used(&self) -> u64 {
        self.used * BLOCK_SIZE as u64
    }

    pub fn most_at_once(&mut self) -> u64 {
        self.disk.buffer().len() as u64
    }

    /// Stores up to `count` blocks, which `fill` is given to fill, and returns where they are.
    pub fn store(
        &mut self,
        count: u64,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Range<u64>> {
        let (&start, &end) = self.free.first_key_value().ok_or(Errno::ENOSPC)?;
        let count = count.min(end - start).min(self.most_at_once()) as usize;
        self.buffered = 0..0;
        fill(self.disk.buffer()[..count].as_flattened_mut())?;
        // The host's own disk is full, as far as anyone here can tell.
        self.disk.write(&[Run { block: start, buffer_block: 0, count }]).or(Err(Errno::ENOSPC))?;
        let taken = start..start + count as u64;
        self.free.remove(&start);
        self.free.extend((taken.end < end).then_some((taken.end, end)));
        self.used += count as u64;
        Ok(taken)
    }

    /// The bytes from that block on: at least that block. It reads as far ahead as the buffer allows.
    pub fn fetch(&mut self, block: u64) -> Result<&[u8]> {
        if !self.buffered.contains(&block) {
            let end =
                self.free.range(block..).next().map_or(self.disk.blocks(), |(start, _)| *start);
            let count = (end - block).min(self.most_at_once());
            self.buffered = 0..0;
            self.disk
                .read(&[Run { block, buffer_block: 0, count: count as usize }])
                .or(Err(Errno::EIO))?;
            self.buffered = block..block + count;
        }
        let Range { start, end } = self.buffered;
        Ok(self.disk.buffer()[(block - start) as usize..(end - start) as usize].as_flattened())
    }

    pub(super) fn release(&mut self, Range { mut start, mut end }: Range<u64>) {
        self.used -= end - start;
        if let Some((&before, _)) =
            self.free.range(..start).next_back().filter(|(_, it)| **it == start)
        {
            start = before;
        }
        end = self.free.remove(&end).unwrap_or(end);
        self.free.insert(start, end);
    }
}
