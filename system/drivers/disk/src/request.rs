//! Checking a request against its session's terms, and cutting it into pieces for the device.

use core::ops::Range;

use bulkhead_abi::storage::{
    BARRIER_BLOCK, BLOCK_SIZE, DiskOperation, DiskRequest, DiskTerms, MAX_RESERVED, SLOT_SIZE,
};

pub const PIECE_BLOCKS: usize = 96;
/// What a piece that moves no data counts as, in blocks.
const LEAST_COST: u32 = 16;

#[derive(Debug, PartialEq, Eq)]
pub struct Piece {
    pub operation: DiskOperation,
    /// On the device.
    pub block: u64,
    pub count: u32,
    /// In blocks.
    pub buffer: Range<usize>,
}

impl Piece {
    /// Takes the first piece off a request. `None` if any part of that lies outside the terms.
    pub fn cut_from(request: &mut DiskRequest, terms: &DiskTerms) -> Option<Self> {
        let operation = DiskOperation::from_number(request.operation.into())?;
        let (first, start) = (u64::from(terms.slot) * (SLOT_SIZE / BLOCK_SIZE), request.block);
        let (at, all) = (usize::from(request.buffer_block), request.count);
        let is_on_disk = all != 0 && start.checked_add(all.into())? <= terms.blocks;
        let (block, count, buffer) = match operation {
            DiskOperation::Flush if all == 0 => (BARRIER_BLOCK, 0, 0..0),
            DiskOperation::Reserve if is_on_disk && all <= MAX_RESERVED => (start, all, 0..0),
            DiskOperation::Read | DiskOperation::Write
                if is_on_disk && at + all as usize <= terms.buffer_blocks as usize =>
            {
                let count = all.min(PIECE_BLOCKS as u32);
                request.buffer_block += count as u16;
                (start, count, at..at + count as usize)
            }
            _ => return None,
        };
        (request.block, request.count) = (start + u64::from(count), all - count);
        Some(Piece { operation, block: first + block, count, buffer })
    }

    /// In bytes.
    pub fn cost(&self) -> u32 {
        BLOCK_SIZE as u32 * if self.buffer.is_empty() { LEAST_COST } else { self.count }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMS: DiskTerms = DiskTerms { slot: 3, buffer_blocks: 128, blocks: 5000, rate: 1 };
    const FIRST: u64 = 3 * SLOT_SIZE / BLOCK_SIZE;

    fn request(operation: DiskOperation, block: u64, at: u16, count: u32) -> DiskRequest {
        DiskRequest { block, operation: operation as u16, buffer_block: at, count }
    }

    #[test]
    fn a_long_request_comes_in_pieces_within_its_slot() {
        let mut long = request(DiskOperation::Write, 4900, 28, 100);
        let pieces = [(); 2].map(|()| Piece::cut_from(&mut long, &TERMS).unwrap());
        let places = pieces.map(|piece| (piece.block - FIRST, piece.buffer));
        assert_eq!((places, long.count), ([(4900, 28..124), (4996, 124..128)], 0));
        let flush = Piece::cut_from(&mut request(DiskOperation::Flush, 7, 7, 0), &TERMS);
        assert_eq!(flush.map(|piece| piece.block), Some(FIRST + BARRIER_BLOCK));
    }

    #[test]
    fn nothing_reaches_past_the_disk_or_the_buffer() {
        use DiskOperation::*;
        for mut bad in [
            request(Read, 4901, 0, 100),
            request(Write, 0, 29, 100),
            request(Write, u64::MAX, 0, 2),
            request(Write, BARRIER_BLOCK, 0, 1),
            request(Read, 0, 0, 0),
            request(Read, 0, u16::MAX, u32::MAX),
            request(Reserve, 4999, 0, 2),
            request(Reserve, 0, 0, MAX_RESERVED + 1),
            request(Flush, 0, 0, 1),
            DiskRequest { operation: 9, ..request(Read, 0, 0, 1) },
        ] {
            assert_eq!(Piece::cut_from(&mut bad, &TERMS), None, "{bad:?}");
        }
    }
}
