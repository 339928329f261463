//! Truncation, holes, and room set aside. Each works an extent at a time, and may commit between them.

use core::ops::Range;

use bulkhead_disk::Disk;

use super::extents::{Extent, FILE_END, State};
use crate::Error;
use crate::device::BLOCK;
use crate::items::{Inode, Kind};
use crate::space::GROUP;
use crate::volume::{Need, Volume};

impl<D: Disk> Volume<D> {
    /// Stores the inode, with this size.
    pub fn resize(&mut self, inode: &mut Inode, size: u64) -> Result<(), Error> {
        self.prepare(Need::Nothing, 0)?;
        self.clear_tail(inode, size)?;
        let is_growing = size > inode.size;
        inode.size = size;
        self.store(inode)?;
        if is_growing || self.extent_from(inode.number, size.div_ceil(BLOCK))?.is_none() {
            return Ok(());
        }
        self.put(0, Kind::Orphan, inode.number, &[])?;
        self.trim(inode)
    }

    /// Frees what an orphan has beyond its size. If it has a name, it is then an orphan no more.
    pub fn trim(&mut self, inode: &mut Inode) -> Result<(), Error> {
        self.free(inode, inode.size.div_ceil(BLOCK)..FILE_END, Need::Nothing)?;
        if inode.links > 0 { self.remove(0, Kind::Orphan, inode.number) } else { Ok(()) }
    }

    pub fn free(
        &mut self,
        inode: &mut Inode,
        mut blocks: Range<u64>,
        need: Need,
    ) -> Result<(), Error> {
        while !blocks.is_empty() {
            let piece = self.piece(inode.number, blocks.clone())?;
            blocks.start = piece.end;
            if piece.state != State::Hole {
                self.prepare(need, 0)?;
                self.detach(inode, piece)?;
                self.cache.forget(piece.on_disk());
                self.space.release(&mut self.device, piece.block, piece.count())?;
                self.store(inode)?;
            }
        }
        Ok(())
    }

    /// Makes these bytes read as zeroes, and frees the blocks that are wholly among them.
    pub fn punch(&mut self, inode: &mut Inode, bytes: Range<u64>) -> Result<(), Error> {
        let whole = self.clear_edges(inode, bytes)?;
        self.free(inode, whole, Need::Promised)
    }

    /// Gives back the blocks between the edges.
    fn clear_edges(&mut self, inode: &Inode, bytes: Range<u64>) -> Result<Range<u64>, Error> {
        self.prepare(Need::Promised, 0)?;
        let whole = bytes.start.div_ceil(BLOCK)..bytes.end / BLOCK;
        self.clear(inode, bytes.start..bytes.end.min(whole.start * BLOCK))?;
        self.clear(inode, bytes.start.max(whole.end * BLOCK)..bytes.end)?;
        Ok(whole)
    }

    /// Makes these bytes read as zeroes, and keeps their blocks.
    pub fn zero(&mut self, inode: &mut Inode, bytes: Range<u64>) -> Result<(), Error> {
        let mut blocks = self.clear_edges(inode, bytes)?;
        while !blocks.is_empty() {
            let piece = self.piece(inode.number, blocks.clone())?;
            blocks.start = piece.end;
            if piece.state == State::Written {
                self.prepare(Need::Promised, 0)?;
                self.detach(inode, piece)?;
                self.cache.forget(piece.on_disk());
                self.attach(inode, Extent { state: State::Unwritten, ..piece })?;
            }
        }
        Ok(())
    }

    /// Gives blocks to the holes among these bytes.
    pub fn provide(&mut self, inode: &mut Inode, bytes: Range<u64>) -> Result<(), Error> {
        let mut blocks = bytes.start / BLOCK..bytes.end.div_ceil(BLOCK);
        let [.., available] = self.room();
        if (blocks.end - blocks.start).saturating_sub(inode.blocks) > available {
            return Err(Error::Full);
        }
        while !blocks.is_empty() {
            let mut piece =
                self.piece(inode.number, blocks.start..blocks.end.min(blocks.start + GROUP))?;
            if piece.state == State::Hole {
                self.prepare(Need::More, piece.count())?;
                piece = self.allocate_start(inode.number, piece)?;
                self.attach(inode, Extent { state: State::Unwritten, ..piece })?;
                self.store(inode)?;
            }
            blocks.start = piece.end;
        }
        Ok(())
    }

    /// As `SEEK_DATA`, or `SEEK_HOLE`.
    pub fn seek(
        &mut self,
        inode: &Inode,
        offset: u64,
        is_for_data: bool,
    ) -> Result<Option<u64>, Error> {
        let mut at = offset;
        while at < inode.size {
            let piece = self.piece(inode.number, at / BLOCK..FILE_END)?;
            if (piece.state == State::Written) == is_for_data {
                return Ok(Some(at));
            }
            at = piece.end * BLOCK;
        }
        Ok((!is_for_data && offset < inode.size).then_some(inode.size))
    }
}
