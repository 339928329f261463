//! Byte rings between two Domains that do not trust each other.
//!
//! Each side keeps its own position to itself and checks the other's, so a hostile peer can spoil
//! only the bytes. The Memory is reached through kernel calls and never mapped: a page that its owner
//! cannot pay for is then an error for that session, and not a fault in a server. Each call is also a
//! full barrier, which the wake-up flag relies on.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

use core::mem::offset_of;

use bulkhead_abi::channel::{Lane, RING_SIZE, RingHeader, RingSide};
use bulkhead_task::{Error, Memory, Result};
use zerocopy::IntoBytes;

/// A session's Memory.
pub trait Store {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()>;
}

impl Store for Memory {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        Memory::read(self, offset, buffer)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        Memory::write(self, offset, bytes)
    }
}

/// What one side can do now: the bytes that it may consume, or the room in which it may produce.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub total: usize,
    /// The part of that before the ring wraps, and where in the Memory it starts.
    pub contiguous: usize,
    pub offset: u64,
    pub other_finished: bool,
}

/// One side of one lane's ring. A method that returns `true` asks for the other's doorbell to be rung.
pub struct End {
    lane: Lane,
    produces: bool,
    position: u32,
}

impl End {
    pub const fn producer(lane: Lane) -> Self {
        End { lane, produces: true, position: 0 }
    }

    pub const fn consumer(lane: Lane) -> Self {
        End { lane, produces: false, position: 0 }
    }

    /// The channel driver's side, when it has passed on that many bytes.
    pub const fn of_driver(lane: Lane, position: u32) -> Self {
        End { lane, produces: !lane.to_host(), position }
    }

    /// The bytes that this side has passed on, modulo 2^32.
    pub fn position(&self) -> u32 {
        self.position
    }

    /// For a ring that has been replaced by an empty one.
    pub fn rewind(&mut self) {
        self.position = 0;
    }

    fn side(&self, producer: bool) -> u64 {
        let offset = if producer {
            offset_of!(RingHeader, producer)
        } else {
            offset_of!(RingHeader, consumer)
        };
        self.lane.header_offset() + offset as u64
    }

    fn other(&self, store: &impl Store) -> Result<RingSide> {
        let mut side = RingSide::default();
        store.read(self.side(!self.produces), side.as_mut_bytes())?;
        Ok(side)
    }

    fn publish(&self, store: &impl Store, field: usize, value: u32) -> Result<()> {
        store.write(self.side(self.produces) + field as u64, value.as_bytes())
    }

    /// Fails with `OutOfRange` if the other side's position is impossible.
    pub fn look(&self, store: &impl Store) -> Result<View> {
        let other = self.other(store)?;
        let ahead = other.position.wrapping_sub(self.position);
        let total = if self.produces { ahead.wrapping_add(RING_SIZE) } else { ahead };
        if total > RING_SIZE {
            return Err(Error::OutOfRange);
        }
        let at = self.position % RING_SIZE;
        Ok(View {
            total: total as usize,
            contiguous: total.min(RING_SIZE - at) as usize,
            offset: self.lane.data_offset() + u64::from(at),
            other_finished: other.finished != 0,
        })
    }

    /// Passes on `count` bytes of the last view.
    pub fn advance(&mut self, store: &impl Store, count: usize) -> Result<bool> {
        let position = self.position.wrapping_add(count as u32);
        self.publish(store, offset_of!(RingSide, position), position)?;
        self.position = position;
        Ok(self.other(store)?.waiting != 0)
    }

    pub fn finish(&self, store: &impl Store) -> Result<bool> {
        self.publish(store, offset_of!(RingSide, finished), 1)?;
        Ok(self.other(store)?.waiting != 0)
    }

    /// Look again after setting this, since the other side may have moved just before.
    pub fn set_waiting(&self, store: &impl Store, waiting: bool) -> Result<()> {
        self.publish(store, offset_of!(RingSide, waiting), waiting.into())
    }

    /// Returns how much fitted, and whether to ring.
    pub fn send(&mut self, store: &impl Store, bytes: &[u8]) -> Result<(usize, bool)> {
        let count = self.stage(store, bytes)?;
        Ok((count, count > 0 && self.advance(store, count)?))
    }

    /// Returns how much there was, and whether to ring.
    pub fn receive(&mut self, store: &impl Store, buffer: &mut [u8]) -> Result<(usize, bool)> {
        let count = self.peek(store, buffer)?;
        Ok((count, count > 0 && self.advance(store, count)?))
    }

    /// As `send`, but it passes nothing on.
    pub fn stage(&self, store: &impl Store, bytes: &[u8]) -> Result<usize> {
        self.transfer(store, bytes.len(), |offset, part| store.write(offset, &bytes[part]))
    }

    /// As `receive`, but it passes nothing on.
    pub fn peek(&self, store: &impl Store, buffer: &mut [u8]) -> Result<usize> {
        self.transfer(store, buffer.len(), |offset, part| store.read(offset, &mut buffer[part]))
    }

    fn transfer(
        &self,
        store: &impl Store,
        limit: usize,
        mut copy: impl FnMut(u64, core::ops::Range<usize>) -> Result<()>,
    ) -> Result<usize> {
        let view = self.look(store)?;
        let (count, first) = (limit.min(view.total), limit.min(view.contiguous));
        copy(view.offset, 0..first)?;
        copy(self.lane.data_offset(), first..count).and(Ok(count))
    }
}

#[cfg(test)]
mod tests;
