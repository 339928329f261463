//! The bytes in a pipe. Memory is taken as they come, and a large buffer goes when they do.

use alloc::vec::Vec;
use core::mem;

use bulkhead_base::{Mutex, Result};

use crate::{Sink, Source};

const SMALLEST: usize = 128;
/// An empty ring keeps a buffer of up to this size.
const SMALL: usize = 4096;
/// The next size after `SMALL`: a pipe that outgrows that is usually about to fill.
pub(super) const LARGE: usize = 64 * 1024;

/// A busy pipe runs empty all the time. These save it from allocating and clearing a buffer each time.
static SPARES: Mutex<[Vec<u8>; 2]> = Mutex::new([Vec::new(), Vec::new()]);

#[derive(Default)]
pub(super) struct Ring {
    /// Its length is zero or a power of two.
    buffer: Vec<u8>,
    start: usize,
    length: usize,
}

impl Ring {
    pub fn len(&self) -> usize {
        self.length
    }

    /// Takes up to `count` bytes, and at least one unless it fails.
    #[inline]
    pub fn fill(&mut self, source: &mut Source, count: usize) -> Result<()> {
        if self.length + count > self.buffer.len() {
            self.grow(self.length + count)?;
        }
        let end = (self.start + self.length) & (self.buffer.len() - 1);
        let before_wrap = count.min(self.buffer.len() - end);
        let mut taken = source.take(&mut self.buffer[end..][..before_wrap])?;
        if taken == before_wrap && taken < count {
            taken += source.take(&mut self.buffer[..count - taken]).unwrap_or(0);
        }
        self.length += taken;
        Ok(())
    }

    /// Gives as much as the sink takes. The ring must not be empty.
    #[inline]
    pub fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        self.peek(sink, self.length).map(|given| self.consume(given))
    }

    /// Gives up to `limit` bytes and keeps them. Returns how many.
    #[inline]
    pub fn peek(&self, sink: &mut Sink, limit: usize) -> Result<usize> {
        let (first, second) = self.halves(limit.min(self.length));
        let mut given = sink.put(first)?;
        if given == first.len() && !second.is_empty() {
            given += sink.put(second).unwrap_or(0);
        }
        Ok(given)
    }

    /// The ring must not be empty, nor hold less than that.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start = (self.start + count) & (self.buffer.len() - 1);
        self.length -= count;
        if self.length == 0 {
            self.clear();
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.start, self.length) = (0, 0);
        if self.buffer.len() > SMALL {
            retire(mem::take(&mut self.buffer));
        }
    }

    #[inline]
    fn halves(&self, count: usize) -> (&[u8], &[u8]) {
        let before_wrap = count.min(self.buffer.len() - self.start);
        (&self.buffer[self.start..][..before_wrap], &self.buffer[..count - before_wrap])
    }

    #[inline(never)]
    fn grow(&mut self, needed: usize) -> Result<()> {
        let least = if needed > SMALL { LARGE } else { SMALLEST };
        let mut buffer = obtain(needed.next_power_of_two().max(least))?;
        let (first, second) = self.halves(self.length);
        buffer[..first.len()].copy_from_slice(first);
        buffer[first.len()..self.length].copy_from_slice(second);
        (self.buffer, self.start) = (buffer, 0);
        Ok(())
    }
}

pub(super) fn obtain(size: usize) -> Result<Vec<u8>> {
    if size == LARGE
        && let Some(spare) = SPARES.lock().iter_mut().find(|spare| !spare.is_empty())
    {
        return Ok(mem::take(spare));
    }
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(size)?;
    buffer.resize(size, 0);
    Ok(buffer)
}

#[inline(never)]
pub(super) fn retire(buffer: Vec<u8>) {
    if buffer.len() == LARGE
        && let Some(spare) = SPARES.lock().iter_mut().find(|spare| spare.is_empty())
    {
        *spare = buffer;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_keep_their_order_across_wraps_and_growth() {
        let sent: Vec<u8> = (0..200_000).map(|index| (index % 251) as u8).collect();
        let (mut source, mut ring, mut received) = (Source::own(&sent), Ring::default(), vec![]);
        while received.len() < sent.len() {
            let count = source.remaining().min(97);
            if count != 0 {
                ring.fill(&mut source, count).unwrap();
            }
            let mut piece = [0; 61];
            let mut sink = Sink::own(&mut piece);
            ring.drain(&mut sink).unwrap();
            let count = sink.done();
            received.extend_from_slice(&piece[..count]);
        }
        assert!(received == sent);
    }

    #[test]
    fn a_ring_that_runs_empty_gives_up_a_large_buffer() {
        let (mut bytes, mut ring) = (vec![1; LARGE], Ring::default());
        ring.fill(&mut Source::own(&bytes), LARGE).unwrap();
        ring.drain(&mut Sink::own(&mut bytes)).unwrap();
        assert_eq!(ring.buffer.capacity(), 0);
    }
}
