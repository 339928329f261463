//! Walking through a tar stream.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_vfs::{Caller, OpenFile, Sink, TransferFlags};

use super::entry::{BAD_HEADER, Entry, copy, decimal, until_nul};
use crate::error::{Fault, Result};
use crate::format::*;

const TRUNCATED: Fault = Fault::bad_archive("the archive ends too early");
const NOT_PLAIN: Fault = Fault::bad_archive("the archive is compressed, and must be a plain tar");
/// How gzip, zstd, xz and bzip2 begin.
const COMPRESSED: [&[u8]; 4] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh"];
const BAD_MAP: Fault = Fault::bad_archive("its map of holes is corrupt");

pub struct Reader<'a> {
    caller: &'a Caller,
    input: &'a OpenFile,
    /// Of the latest entry's data.
    unread: u64,
    padding: usize,
}

impl<'a> Reader<'a> {
    pub fn new(caller: &'a Caller, input: &'a OpenFile) -> Self {
        Self { caller, input, unread: 0, padding: 0 }
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        let (mut extensions, mut room) = (Vec::new(), MAX_EXTENSION as u64 + BLOCK as u64);
        let mut entry = loop {
            let Some(entry) = self.next_header()? else {
                return if extensions.is_empty() { Ok(None) } else { Err(TRUNCATED) };
            };
            self.expect_data(entry.stored);
            match entry.flag {
                // Docker ignores these too.
                flag::GLOBAL_PAX => {}
                flag::PAX | flag::LONG_NAME | flag::LONG_TARGET => {
                    let cost = entry.stored.saturating_add(BLOCK as u64);
                    room = room.checked_sub(cost).ok_or(TOO_MUCH_METADATA)?;
                    let mut data = zeros(entry.stored as usize)?;
                    self.read(&mut data)?;
                    push(&mut extensions, (entry.flag, data))?;
                }
                _ => break entry,
            }
        };
        for (flag, data) in extensions {
            match flag {
                flag::LONG_NAME => entry.path = copy(until_nul(&data))?,
                flag::LONG_TARGET => entry.target = copy(until_nul(&data))?,
                _ => entry.add_records(&data)?,
            }
        }
        // Other types have no data, whatever their size field says.
        self.expect_data(if entry.flag == flag::REGULAR { entry.stored } else { 0 });
        Ok(Some(entry))
    }

    /// Which parts of a regular file [`Reader::read`] will give.
    pub fn extents(&mut self, entry: &Entry) -> Result<Vec<Range<u64>>> {
        let mut extents = Vec::new();
        let Some(size) = entry.sparse_size else {
            push(&mut extents, 0..entry.stored)?;
            return Ok(extents);
        };
        let mut map = TextMap { block: [0; BLOCK], used: BLOCK };
        let (mut end, mut total) = (0, 0);
        for _ in 0..map.number(self)? {
            let (start, length) = (map.number(self)?, map.number(self)?);
            let next = start.checked_add(length);
            end = next.filter(|&next| end <= start && next <= size).ok_or(BAD_MAP)?;
            total += length;
            if length != 0 {
                push(&mut extents, start..end)?;
            }
        }
        if total == self.unread { Ok(extents) } else { Err(BAD_MAP) }
    }

    /// From the latest entry's data.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.unread = self.unread.checked_sub(buffer.len() as u64).ok_or(BAD_MAP)?;
        self.receive_all(buffer)
    }

    fn expect_data(&mut self, size: u64) {
        (self.unread, self.padding) = (size, padding(size));
    }

    fn next_header(&mut self) -> Result<Option<Entry>> {
        let mut block = [0; BLOCK];
        while self.unread != 0 {
            self.read(&mut block[..self.unread.min(BLOCK as u64) as usize])?;
        }
        self.receive_all(&mut block[..self.padding])?;
        let received = self.receive_all(&mut block);
        if block != [0; BLOCK] {
            let is_compressed = COMPRESSED.iter().any(|magic| block.starts_with(magic));
            let entry = received.and_then(|()| Entry::from_header(&block));
            return entry.map(Some).map_err(|fault| if is_compressed { NOT_PLAIN } else { fault });
        }
        received?;
        // One block of zeros that is followed by anything else is a wiped header.
        self.receive(&mut block)?;
        if block == [0; BLOCK] { Ok(None) } else { Err(BAD_HEADER) }
    }

    fn receive_all(&self, buffer: &mut [u8]) -> Result<()> {
        if self.receive(buffer)? == buffer.len() { Ok(()) } else { Err(TRUNCATED) }
    }

    /// Returns how much there was.
    fn receive(&self, buffer: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            let mut sink = Sink::own(&mut buffer[done..]);
            match self.input.read(self.caller, &mut sink, None, TransferFlags::empty())? {
                0 => break,
                count => done += count,
            }
        }
        Ok(done)
    }
}

/// A count of extents, and the offset and length of each, one number a line.
struct TextMap {
    block: Block,
    used: usize,
}

impl TextMap {
    fn number(&mut self, reader: &mut Reader) -> Result<u64> {
        let mut digits = [0; 21];
        for length in 0..digits.len() {
            if self.used == BLOCK {
                reader.read(&mut self.block)?;
                self.used = 0;
            }
            digits[length] = self.block[self.used];
            self.used += 1;
            if digits[length] == b'\n' {
                return decimal(&digits[..length]);
            }
        }
        Err(BAD_MAP)
    }
}
