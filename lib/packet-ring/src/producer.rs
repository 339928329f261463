//! The side that writes packets.

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, SeqCst};

use bulkhead_abi::network::{MAX_FRAME, RING_SIZE, Record};

use crate::{Packet, RECORD_SIZE, Ring, footprint, publish};

pub struct Producer {
    ring: Ring,
    position: u32,
    published: u32,
}

/// Where one packet goes.
pub struct Room<'a> {
    start: NonNull<u8>,
    length: usize,
    producer: PhantomData<&'a mut Producer>,
}

impl Producer {
    pub(crate) fn new(ring: Ring) -> Self {
        Producer { ring, position: 0, published: 0 }
    }

    /// The bytes that the consumer has yet to release. It can claim any number.
    #[inline]
    pub fn backlog(&self) -> u32 {
        self.position.wrapping_sub(self.ring.header().consumer.position.load(Acquire))
    }

    #[inline]
    pub fn has_room(&self, length: usize) -> bool {
        length <= MAX_FRAME && self.backlog() <= RING_SIZE - footprint(length)
    }

    /// As `has_room`, but with `false` the doorbell will ring when the consumer next releases.
    pub fn has_room_or_wait(&self, length: usize) -> bool {
        self.has_room(length) || {
            self.ring.header().producer.waiting.store(1, SeqCst);
            core::sync::atomic::fence(SeqCst);
            self.has_room(length)
        }
    }

    /// Adds a packet, unless there is no room or `fill` fails. The consumer sees it once published.
    #[inline]
    pub fn push<Error>(
        &mut self,
        record: Record,
        fill: impl FnOnce(Room) -> Result<(), Error>,
    ) -> Option<Result<(), Error>> {
        let length = record.length as usize;
        if !self.has_room(length) {
            return None;
        }
        let at = self.ring.at(self.position);
        // SAFETY: `at` is aligned, and the longest record fits there.
        let start = unsafe {
            at.cast::<u64>().write_volatile(zerocopy::transmute!(record));
            at.add(RECORD_SIZE)
        };
        let filled = fill(Room { start, length, producer: PhantomData });
        Some(filled.map(|()| self.position = self.position.wrapping_add(footprint(length))))
    }

    #[inline]
    pub fn publish(&mut self) -> bool {
        let header = self.ring.header();
        core::mem::replace(&mut self.published, self.position) != self.position
            && publish(&header.producer, self.position, &header.consumer)
    }
}

impl<'a> Room<'a> {
    /// # Panics
    /// If the bytes do not fit.
    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset <= self.length && bytes.len() <= self.length - offset);
        // SAFETY: that has been checked, and no reference points into a ring.
        unsafe {
            self.start.add(offset).as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    /// Copies as much of `packet`, from `skip` bytes into it, as fits from `offset` on.
    #[inline]
    pub fn copy(&mut self, offset: usize, packet: &Packet, skip: usize) {
        let count = self.length.saturating_sub(offset).min(packet.len().saturating_sub(skip));
        if count > 0 {
            // SAFETY: both ranges have been checked, and they lie in different records.
            unsafe {
                self.start.add(offset).copy_from_nonoverlapping(packet.start.add(skip), count)
            }
        }
    }

    /// # Safety
    /// The consumer must be trusted not to write there.
    #[inline]
    pub unsafe fn into_bytes(self) -> &'a mut [u8] {
        // SAFETY: the caller's promise.
        unsafe { NonNull::slice_from_raw_parts(self.start, self.length).as_mut() }
    }
}
