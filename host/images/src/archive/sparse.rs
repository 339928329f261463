//! Which parts of a file an archive stores (GNU tar manual, "Storing Sparse Files").

use std::collections::VecDeque;
use std::ops::Range;

use tar::GnuSparseHeader;

use super::header::{Field, number};
use super::pax::decimal;

pub(super) const FIELD: Field = "sparse map";

/// What is left to read of one file.
#[derive(Default)]
pub(super) struct Contents {
    position: u64,
    size: u64,
    /// Not empty, in rising order, and within `position..size`.
    stored: VecDeque<Range<u64>>,
}

pub(super) enum Run {
    Stored(u64),
    Hole(u64),
}

impl Contents {
    /// `map` holds offsets and lengths in turn, which must add up to `stored_size`.
    pub fn new(size: u64, map: &[u64], stored_size: u64) -> Option<Self> {
        let (pairs, []) = map.as_chunks() else { return None };
        let mut stored = VecDeque::new();
        let (mut end, mut total) = (0, 0);
        for &[offset, length] in pairs.iter().filter(|[_, length]| *length > 0) {
            end = offset.checked_add(length).filter(|&next| end <= offset && next <= size)?;
            total += length;
            stored.push_back(offset..end);
        }
        (total == stored_size).then_some(Self { position: 0, size, stored })
    }

    /// At the end, an empty hole.
    pub fn next_run(&self) -> Run {
        match self.stored.front() {
            Some(range) if range.start <= self.position => Run::Stored(range.end - self.position),
            Some(range) => Run::Hole(range.start - self.position),
            None => Run::Hole(self.size - self.position),
        }
    }

    pub fn advance(&mut self, count: u64) {
        self.position += count;
        self.stored.pop_front_if(|range| range.end == self.position);
    }
}

/// The old GNU format keeps its map in the header and in blocks after it.
pub(super) fn add_gnu_entries(map: &mut Vec<u64>, from: &[GnuSparseHeader]) -> Result<(), Field> {
    for entry in from.iter().take_while(|entry| entry.offset[0] != 0) {
        map.extend([number::<u64>(&entry.offset, FIELD)?, number(&entry.numbytes, FIELD)?]);
    }
    Ok(())
}

/// PAX 1.0's map: a count of pairs and then the pairs, one number a line.
#[derive(Default)]
pub(super) struct TextMap {
    numbers: Vec<u64>,
    line: Vec<u8>,
}

impl TextMap {
    /// Gives the map once it is complete. The rest of that block is padding.
    pub fn add_block(&mut self, block: &[u8]) -> Result<Option<Vec<u64>>, Field> {
        for &byte in block {
            if byte != b'\n' {
                self.line.push(byte);
                continue;
            }
            self.numbers.push(decimal(&self.line).ok_or(FIELD)?);
            self.line.clear();
            if self.numbers[0].checked_mul(2) == Some(self.numbers.len() as u64 - 1) {
                return Ok(Some(self.numbers.split_off(1)));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_must_be_ordered_within_the_file_and_match_the_stored_bytes() {
        assert!(Contents::new(10, &[0, 2, 8, 2, 10, 0], 4).is_some());
        assert!(Contents::new(10, &[8, 2, 0, 2], 4).is_none());
        assert!(Contents::new(10, &[9, 2], 2).is_none());
        assert!(Contents::new(10, &[u64::MAX, 2], 2).is_none());
        assert!(Contents::new(10, &[0, 2], 3).is_none());
        assert!(Contents::new(10, &[0, 2, 4], 2).is_none());
    }
}
