//! Where a file's blocks are. An extent's index is its *last* block in the file, so that one search
//! finds the extent that has a block, or else the next.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_disk::Disk;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Error;
use crate::device::BLOCK;
use crate::error::verify;
use crate::items::{Inode, Kind, MAX_FILE_SIZE};
use crate::volume::Volume;

/// No file has this block.
pub const FILE_END: u64 = MAX_FILE_SIZE.div_ceil(BLOCK);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// It is never stored.
    Hole,
    /// It has blocks, but reads as zeroes.
    Unwritten,
    Written,
}

#[derive(Clone, Copy)]
pub struct Extent {
    /// In the file.
    pub start: u64,
    pub end: u64,
    /// On the disk.
    pub block: u64,
    pub state: State,
}

#[repr(C)]
#[derive(Default, FromBytes, IntoBytes, Immutable)]
struct Stored {
    block: u32,
    count: u16,
    is_written: u16,
}

impl Extent {
    fn hole(start: u64, end: u64) -> Self {
        Extent { start, end, block: 0, state: State::Hole }
    }

    pub fn count(&self) -> u64 {
        self.end - self.start
    }

    pub fn on_disk(&self) -> Range<u64> {
        self.block..self.block + self.count()
    }

    /// The part within these blocks of the file, if there is one.
    pub fn within(&self, blocks: Range<u64>) -> Option<Extent> {
        let (start, end) = (self.start.max(blocks.start), self.end.min(blocks.end));
        (start < end).then(|| Extent {
            start,
            end,
            block: self.block + (start - self.start),
            ..*self
        })
    }

    fn runs_into(&self, next: &Extent) -> bool {
        self.end == next.start && self.on_disk().end == next.block && self.state == next.state
    }
}

impl<D: Disk> Volume<D> {
    /// The extent that has this block of the file, or else the next.
    pub fn extent_from(&mut self, node: u64, from: u64) -> Result<Option<Extent>, Error> {
        let Some((last, value)) = self.item(node, Kind::Extent, from..=u64::MAX)? else {
            return Ok(None);
        };
        let stored = Stored::read_from_bytes(value).unwrap_or_default();
        let (block, count) = (stored.block.into(), stored.count.into());
        let is_sound =
            self.space.is_plausible(block, count) && (count - 1..FILE_END).contains(&last);
        verify(is_sound, "an extent makes no sense")?;
        let state = if stored.is_written != 0 { State::Written } else { State::Unwritten };
        Ok(Some(Extent { start: last + 1 - count, end: last + 1, block, state }))
    }

    /// The extent or the hole that these blocks, of which there are some, start with.
    pub fn piece(&mut self, node: u64, blocks: Range<u64>) -> Result<Extent, Error> {
        let next = self.extent_from(node, blocks.start)?;
        Ok(match next.and_then(|extent| extent.within(blocks.clone())) {
            Some(extent) if extent.start == blocks.start => extent,
            Some(extent) => Extent::hole(blocks.start, extent.start),
            None => Extent::hole(blocks.start, blocks.end),
        })
    }

    pub fn pieces(&mut self, node: u64, mut blocks: Range<u64>) -> Result<Vec<Extent>, Error> {
        let mut pieces = Vec::new();
        while !blocks.is_empty() {
            let piece = self.piece(node, blocks.clone())?;
            blocks.start = piece.end;
            pieces.push(piece);
        }
        Ok(pieces)
    }

    fn put_extent(&mut self, node: u64, extent: Extent) -> Result<(), Error> {
        let is_written = (extent.state == State::Written).into();
        let stored =
            Stored { block: extent.block as u32, count: extent.count() as u16, is_written };
        self.put(node, Kind::Extent, extent.end - 1, stored.as_bytes())
    }

    fn extent_before(&mut self, node: u64, start: u64) -> Result<Option<Extent>, Error> {
        let Some(last) = start.checked_sub(1) else { return Ok(None) };
        Ok(self.extent_from(node, last)?.filter(|extent| extent.end == start))
    }

    /// The block of the disk that would carry on the extent before this block of the file.
    pub fn goal(&mut self, node: u64, start: u64) -> Result<Option<u64>, Error> {
        Ok(self.extent_before(node, start)?.map(|extent| extent.on_disk().end))
    }

    /// Fills a hole. Fixed blocks part the groups, so no extent grows longer than one.
    pub fn attach(&mut self, inode: &mut Inode, mut extent: Extent) -> Result<(), Error> {
        let node = inode.number;
        inode.blocks = inode.blocks.saturating_add(extent.count());
        if let Some(before) = self.extent_before(node, extent.start)?
            && before.runs_into(&extent)
        {
            self.remove(node, Kind::Extent, before.end - 1)?;
            extent = Extent { end: extent.end, ..before };
        }
        if let Some(after) = self.extent_from(node, extent.end)?
            && extent.runs_into(&after)
        {
            extent.end = after.end;
        }
        self.put_extent(node, extent)
    }

    /// Makes a hole of a piece of one extent, whose blocks stay allocated.
    pub fn detach(&mut self, inode: &mut Inode, piece: Extent) -> Result<(), Error> {
        let node = inode.number;
        let whole = self.extent_from(node, piece.start)?;
        let whole = whole.ok_or(Error::Damaged("an extent is missing"))?;
        inode.blocks = inode.blocks.saturating_sub(piece.count());
        match whole.within(piece.end..FILE_END) {
            Some(after) => self.put_extent(node, after)?,
            None => self.remove(node, Kind::Extent, whole.end - 1)?,
        }
        whole.within(0..piece.start).map_or(Ok(()), |before| self.put_extent(node, before))
    }
}
