//! Where a read's bytes go and a write's come from: ranges of the program, or the personality's own
//! memory. A buffer counts what has passed through it.

use bulkhead_base::{Errno, Pages, Result, UserSlice};
use bulkhead_image::PAGE_SIZE;

/// The most that Linux moves in one call.
pub const MAX_TRANSFER: usize = 0x7fff_f000;

pub type Sink<'a> = Buffer<'a, &'a mut [u8]>;
pub type Source<'a> = Buffer<'a, Stored<'a>>;

pub enum Stored<'a> {
    Bytes(&'a [u8]),
    /// From this offset on.
    Pages(&'a Pages, u64),
}

/// Each copy returns how much it moved. After a fault that is what came before it, and only a copy
/// that moves nothing fails.
pub struct Buffer<'a, Own> {
    memory: Memory<'a, Own>,
    done: usize,
    length: usize,
}

enum Memory<'a, Own> {
    Program(Ranges<'a>),
    Own(Own),
}

struct Ranges<'a> {
    current: UserSlice,
    rest: &'a [UserSlice],
}

impl Ranges<'_> {
    /// Calls `copy` with each piece of the next `count` bytes, and how many came before it.
    #[inline(always)]
    fn each_piece(
        &mut self,
        count: usize,
        mut copy: impl FnMut(UserSlice, usize) -> Result<usize>,
    ) -> Result<usize> {
        let (mut done, mut seeks_fault) = (0, false);
        while done < count {
            if self.current.is_empty() {
                let Some((next, rest)) = self.rest.split_first() else { break };
                (self.current, self.rest) = (*next, rest);
                continue;
            }
            let mut piece = self.current.take(count - done);
            if seeks_fault {
                piece = piece.take((PAGE_SIZE - piece.address().0 % PAGE_SIZE) as usize);
            }
            match copy(piece, done) {
                Ok(0) => break,
                Ok(copied) => (self.current, done) = (self.current.skip(copied), done + copied),
                // A copy that faults does not say how far it got, so go again a page at a time.
                Err(Errno::EFAULT) if !seeks_fault => seeks_fault = true,
                Err(errno) if done == 0 => return Err(errno),
                Err(_) => break,
            }
        }
        Ok(done)
    }
}

impl<'a, Own> Buffer<'a, Own> {
    /// How much a long copy moves between looks at pending signals.
    pub const STRIDE: usize = 1 << 20;

    #[inline]
    pub fn program(range: UserSlice) -> Self {
        let memory = Memory::Program(Ranges { current: range, rest: &[] });
        Self { memory, done: 0, length: range.len().min(MAX_TRANSFER) }
    }

    pub fn scattered(ranges: &'a [UserSlice]) -> Self {
        let length = ranges.iter().fold(0, |sum, range| (sum + range.len()).min(MAX_TRANSFER));
        let memory = Memory::Program(Ranges { current: UserSlice::default(), rest: ranges });
        Self { memory, done: 0, length }
    }

    #[inline]
    pub fn done(&self) -> usize {
        self.done
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.length - self.done
    }

    /// Lets no more than that many further bytes pass.
    pub(crate) fn limit_to(&mut self, count: usize) {
        self.length = self.done + self.remaining().min(count);
    }

    /// Ends the transfer, and counts only that many of the bytes that have passed.
    pub(crate) fn end_at(&mut self, done: usize) {
        (self.done, self.length) = (done, done);
    }

    #[inline]
    fn advance(&mut self, count: usize) -> Result<usize> {
        self.done += count;
        Ok(count)
    }
}

impl<'a> Sink<'a> {
    pub fn own(bytes: &'a mut [u8]) -> Self {
        Self { length: bytes.len(), memory: Memory::Own(bytes), done: 0 }
    }

    /// Copies as much of `bytes` as there is room for.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<usize> {
        let mut count = bytes.len().min(self.remaining());
        match &mut self.memory {
            Memory::Program(ranges) => {
                count = ranges.each_piece(count, |piece, done| piece.write(&bytes[done..]))?
            }
            Memory::Own(own) => own[self.done..][..count].copy_from_slice(&bytes[..count]),
        }
        self.advance(count)
    }

    /// Counts up to that many bytes as given, and writes none. Nothing may be put after this.
    pub fn skip(&mut self, count: usize) -> usize {
        let count = count.min(self.remaining());
        self.done += count;
        count
    }

    /// The range must lie within the pages.
    #[inline]
    pub fn put_pages(&mut self, pages: &Pages, offset: u64, count: usize) -> Result<usize> {
        let mut count = count.min(self.remaining());
        match &mut self.memory {
            Memory::Program(ranges) => {
                let copy = |piece, done| pages.read_to_user(offset + done as u64, piece);
                count = ranges.each_piece(count, copy)?;
            }
            Memory::Own(own) => pages.read(offset, &mut own[self.done..][..count])?,
        }
        self.advance(count)
    }
}

impl<'a> Source<'a> {
    pub fn own(bytes: &'a [u8]) -> Self {
        Self::stored(Stored::Bytes(bytes), bytes.len())
    }

    pub(crate) fn stored(stored: Stored<'a>, length: usize) -> Self {
        Self { memory: Memory::Own(stored), done: 0, length }
    }

    /// Fills as much of `bytes` as it has left.
    #[inline]
    pub fn take(&mut self, bytes: &mut [u8]) -> Result<usize> {
        let mut count = bytes.len().min(self.remaining());
        match &mut self.memory {
            Memory::Program(ranges) => {
                count = ranges.each_piece(count, |piece, done| piece.read(&mut bytes[done..]))?
            }
            Memory::Own(Stored::Bytes(own)) => {
                bytes[..count].copy_from_slice(&own[self.done..][..count])
            }
            Memory::Own(Stored::Pages(pages, start)) => {
                pages.read(*start + self.done as u64, &mut bytes[..count])?
            }
        }
        self.advance(count)
    }

    /// Counts all that is left as taken, without reading it.
    pub fn discard(&mut self) {
        self.done = self.length;
    }

    /// Ends the write, and counts nothing as taken, so that the program sees its error.
    pub fn abandon(&mut self) {
        self.end_at(0);
    }

    /// Moves at least one byte, or fails.
    #[inline]
    pub fn take_into_pages(&mut self, pages: &Pages, offset: u64, count: usize) -> Result<usize> {
        let mut count = count.min(self.remaining());
        match &mut self.memory {
            Memory::Program(ranges) => {
                let copy = |piece, done| pages.write_from_user(offset + done as u64, piece);
                count = ranges.each_piece(count, copy)?;
            }
            Memory::Own(Stored::Pages(from, start)) => {
                count = copy_pages((from, *start + self.done as u64), (pages, offset), count)?
            }
            Memory::Own(Stored::Bytes(own)) => {
                // A write that fails half way would grow the pages by an unknown amount.
                count = count.min((PAGE_SIZE - offset % PAGE_SIZE) as usize);
                pages.write(offset, &own[self.done..][..count])?;
            }
        }
        if count == 0 { Err(Errno::ENOSPC) } else { self.advance(count) }
    }
}

/// Goes a page at a time, so that it knows how far it got. Fails only if that is nowhere.
#[inline(never)]
fn copy_pages(from: (&Pages, u64), to: (&Pages, u64), count: usize) -> Result<usize> {
    let (mut page, mut done) = ([0; PAGE_SIZE as usize], 0);
    while done < count {
        let (source, target) = (from.1 + done as u64, to.1 + done as u64);
        let piece = &mut page[..(count - done).min((PAGE_SIZE - target % PAGE_SIZE) as usize)];
        match from.0.read(source, piece).and_then(|()| to.0.write(target, piece)) {
            Ok(()) => done += piece.len(),
            Err(errno) if done == 0 => return Err(errno),
            Err(_) => break,
        }
    }
    Ok(done)
}
