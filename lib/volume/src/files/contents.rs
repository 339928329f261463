//! Reads and writes, a window at a time.
//!
//! What a file's last block holds beyond its size means nothing. It is cleared as the file grows.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_disk::{BLOCK_SIZE, Disk};

use super::extents::{Extent, State};
use crate::device::{BLOCK, run};
use crate::error::Fault;
use crate::items::Inode;
use crate::volume::{Need, Volume};
use crate::{DeskFailed, Error};

/// A longer transfer passes the cache by.
const MAX_CACHED: usize = 64 * 1024;
const READ_AHEAD_BLOCKS: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Direct,
    Cached,
    /// As `Cached`, and a read that misses fetches what follows too.
    Ahead,
}

impl Caching {
    fn for_length(self, length: usize) -> Self {
        if length > MAX_CACHED { Caching::Direct } else { self }
    }
}

fn blocks_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / BLOCK..bytes.end.div_ceil(BLOCK)
}

impl<D: Disk> Volume<D> {
    /// Where these bytes of a file are, in a window that starts with their first block.
    fn window_bytes(&mut self, bytes: &Range<u64>) -> &mut [u8] {
        let (start, length) = ((bytes.start % BLOCK) as usize, (bytes.end - bytes.start) as usize);
        &mut self.device.window().as_flattened_mut()[start..][..length]
    }

    fn is_at_hand(&self, piece: &Extent) -> bool {
        piece.state != State::Written || self.cache.has_all(piece.on_disk())
    }

    /// Brings pieces into a window that starts with the file's block `first`.
    fn gather(&mut self, pieces: &[Extent], first: u64, caching: Caching) -> Result<(), Error> {
        let slot = |piece: &Extent| (piece.start - first) as usize;
        let missing = pieces.iter().filter(|piece| !self.is_at_hand(piece));
        let runs: Vec<_> =
            missing.map(|piece| run(piece.block, slot(piece), piece.count() as usize)).collect();
        if !runs.is_empty() {
            self.device.disk.read(&runs)?;
        }
        for piece in pieces {
            let blocks = &mut self.device.window()[slot(piece)..][..piece.count() as usize];
            if piece.state != State::Written {
                blocks.as_flattened_mut().fill(0);
                continue;
            }
            for (block, bytes) in self.cache.within(piece.on_disk()) {
                blocks[(block - piece.block) as usize].copy_from_slice(bytes);
            }
        }
        for run in runs.iter().filter(|_| caching != Caching::Direct) {
            let blocks = &self.device.disk.buffer()[run.buffer_block..][..run.count];
            (run.block..).zip(blocks).for_each(|(block, bytes)| self.cache.keep(block, bytes));
        }
        Ok(())
    }

    /// Up to `length` bytes, and at least one unless the file ends before `offset`.
    pub fn read(
        &mut self,
        inode: &Inode,
        offset: u64,
        length: usize,
        caching: Caching,
    ) -> Result<&[u8], Error> {
        if offset >= inode.size || length == 0 {
            return Ok(&[]);
        }
        let (caching, first) = (caching.for_length(length), offset / BLOCK);
        let limit = inode.size.min((first + self.device.window().len() as u64) * BLOCK);
        let bytes = offset..limit.min(offset.saturating_add(length as u64));
        let mut pieces = self.pieces(inode.number, blocks_of(&bytes))?;
        if caching == Caching::Ahead && !pieces.iter().all(|piece| self.is_at_hand(piece)) {
            let end = limit.div_ceil(BLOCK).min(first + READ_AHEAD_BLOCKS);
            pieces = self.pieces(inode.number, first..end)?;
        }
        self.gather(&pieces, first, caching)?;
        Ok(self.window_bytes(&bytes))
    }

    /// Clears some bytes of one block.
    pub fn clear(&mut self, inode: &Inode, bytes: Range<u64>) -> Result<(), Error> {
        if bytes.is_empty() {
            return Ok(());
        }
        let piece = self.piece(inode.number, blocks_of(&bytes))?;
        if piece.state == State::Written {
            self.gather(&[piece], piece.start, Caching::Cached)?;
            let part = self.window_bytes(&bytes);
            if *part != [0; BLOCK_SIZE][..part.len()] {
                part.fill(0);
                self.cache.write(piece.block, &self.device.window()[0]);
            }
        }
        Ok(())
    }

    /// Comes before the file grows to `end`.
    pub fn clear_tail(&mut self, inode: &Inode, end: u64) -> Result<(), Error> {
        self.clear(inode, inode.size..end.min(inode.size.next_multiple_of(BLOCK)))
    }

    /// Says how much it wrote, which is less if the volume fills. `fill` is asked for each part
    /// once, by its position in the data.
    pub fn write(
        &mut self,
        inode: &mut Inode,
        bytes: Range<u64>,
        caching: Caching,
        now: u64,
        mut fill: impl FnMut(usize, &mut [u8]) -> Result<(), DeskFailed>,
    ) -> Result<usize, Fault> {
        let caching = caching.for_length((bytes.end - bytes.start) as usize);
        let (mut at, mut most) = (bytes.start, self.device.window().len() as u64);
        while at < bytes.end {
            let part = at..bytes.end.min((at / BLOCK + most) * BLOCK);
            let blocks = blocks_of(&part);
            let pieces = self.pieces(inode.number, blocks.clone())?;
            match self.prepare_write(&pieces) {
                Err(Error::Full) if blocks.end - blocks.start > 1 => {
                    most = (blocks.end - blocks.start) / 2;
                    continue;
                }
                Err(Error::Full) if at > bytes.start => break,
                result => result?,
            }
            self.clear_tail(inode, at)?;
            self.gather_edges(&pieces, &part)?;
            fill((at - bytes.start) as usize, self.window_bytes(&part))?;
            self.scatter(inode, &pieces, blocks.start, caching)?;
            inode.stamp_modified(now);
            if part.end > inode.size {
                inode.size = part.end;
                self.has_more_than_times = true;
            }
            self.store_times(inode)?;
            at = part.end;
        }
        Ok((at - bytes.start) as usize)
    }

    fn prepare_write(&mut self, pieces: &[Extent]) -> Result<(), Error> {
        let count = |state| pieces.iter().filter(|it| it.state == state).map(Extent::count).sum();
        match (count(State::Hole), count(State::Unwritten)) {
            (0, 0) => self.prepare(Need::Nothing, 0),
            (0, _) => self.prepare(Need::Promised, 0),
            (holes, _) => self.prepare(Need::More, holes),
        }
    }

    /// Brings in the blocks that these bytes cover only in part.
    fn gather_edges(&mut self, pieces: &[Extent], bytes: &Range<u64>) -> Result<(), Error> {
        let partial = [bytes.start, bytes.end].into_iter().filter(|at| at % BLOCK != 0);
        let piece_of = |block| pieces.iter().find_map(|piece| piece.within(block..block + 1));
        let mut edges: Vec<_> = partial.filter_map(|at| piece_of(at / BLOCK)).collect();
        edges.dedup_by_key(|edge| edge.start);
        self.gather(&edges, bytes.start / BLOCK, Caching::Direct)
    }

    /// Writes the window, which starts with the file's block `first`, to these pieces.
    fn scatter(
        &mut self,
        inode: &mut Inode,
        pieces: &[Extent],
        first: u64,
        caching: Caching,
    ) -> Result<(), Error> {
        let mut targets = Vec::new();
        for &(mut piece) in pieces {
            while piece.state == State::Hole && piece.count() > 0 {
                let target = self.allocate_start(inode.number, piece)?;
                piece.start = target.end;
                targets.push(target);
            }
            targets.extend((piece.state != State::Hole).then_some(piece));
        }
        let place = |it: &Extent| run(it.block, (it.start - first) as usize, it.count() as usize);
        let runs: Vec<_> = targets.iter().map(place).collect();
        if caching == Caching::Direct {
            self.device.write(&runs)?;
            targets.iter().for_each(|target| self.cache.forget(target.on_disk()));
        } else {
            for run in runs {
                let blocks = &self.device.disk.buffer()[run.buffer_block..][..run.count];
                (run.block..).zip(blocks).for_each(|(block, bytes)| self.cache.write(block, bytes));
            }
        }
        // Only now, so that a write that fails leaves no way to the blocks' old bytes.
        for target in targets.into_iter().filter(|target| target.state != State::Written) {
            if target.state == State::Unwritten {
                self.detach(inode, target)?;
            }
            self.attach(inode, Extent { state: State::Written, ..target })?;
        }
        Ok(())
    }

    /// Finds blocks for the first part of a hole.
    pub fn allocate_start(&mut self, node: u64, hole: Extent) -> Result<Extent, Error> {
        let goal = self.goal(node, hole.start)?;
        let Range { start, end } = self.space.allocate(&mut self.device, goal, hole.count())?;
        Ok(Extent { end: hole.start + (end - start), block: start, ..hole })
    }
}
