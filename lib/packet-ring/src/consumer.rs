//! The side that reads packets.

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, SeqCst};

use bulkhead_abi::network::{MAX_FRAME, RING_SIZE, Record};

use crate::{RECORD_SIZE, Ring, footprint, publish};

pub struct Consumer {
    ring: Ring,
    position: u32,
    released: u32,
}

/// The producer has written a position or a length that cannot be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

/// Its bytes can change at any time if the producer is hostile, so check only a copy.
pub struct Packet<'a> {
    pub(crate) start: NonNull<u8>,
    record: Record,
    consumer: PhantomData<&'a Consumer>,
}

impl Consumer {
    pub(crate) fn new(ring: Ring) -> Self {
        Consumer { ring, position: 0, released: 0 }
    }

    /// Carries on from where an earlier consumer last released.
    pub fn resume(&mut self) {
        self.released = self.ring.header().consumer.position.load(Acquire);
        self.position = self.released;
    }

    /// The footprints of all that has been popped, modulo 2^32.
    #[inline]
    pub fn position(&self) -> u32 {
        self.position
    }

    /// Moves to a `position` that an earlier consumer reached.
    pub fn skip_to(&mut self, position: u32) {
        self.position = position;
    }

    #[inline]
    fn available(&self) -> u32 {
        self.ring.header().producer.position.load(Acquire).wrapping_sub(self.position)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.available() == 0
    }

    /// As `is_empty`, but with `true` the doorbell will ring when the producer next publishes.
    #[inline]
    pub fn is_empty_and_wait(&self) -> bool {
        let header = self.ring.header();
        header.consumer.waiting.store(1, SeqCst);
        header.producer.position.load(SeqCst) == self.position
    }

    /// Shows `take` the next packet, and moves past it if that returns `true`. `None` if there is
    /// no packet, and otherwise what `take` returned.
    #[inline]
    pub fn pop_if(&mut self, take: impl FnOnce(&Packet) -> bool) -> Result<Option<bool>, Corrupt> {
        let available = self.available();
        if available == 0 {
            return Ok(None);
        }
        let record = self.ring.record(self.position);
        // SAFETY: the longest record fits there.
        let start = unsafe { self.ring.at(self.position).add(RECORD_SIZE) };
        let length = record.length as usize;
        if length > MAX_FRAME || !(footprint(length)..=RING_SIZE).contains(&available) {
            return Err(Corrupt);
        }
        let taken = take(&Packet { start, record, consumer: PhantomData });
        if taken {
            self.position = self.position.wrapping_add(footprint(length));
        }
        Ok(Some(taken))
    }

    /// Gives the producer back the room of all that has been popped.
    #[inline]
    pub fn release(&mut self) -> bool {
        self.release_to(self.position)
    }

    /// As `release`, for what had been popped at that `position`.
    #[inline]
    pub fn release_to(&mut self, position: u32) -> bool {
        let header = self.ring.header();
        core::mem::replace(&mut self.released, position) != position
            && publish(&header.consumer, position, &header.producer)
    }
}

impl Packet<'_> {
    #[inline]
    pub fn record(&self) -> Record {
        self.record
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.record.length as usize
    }

    /// Where its bytes are mapped.
    #[inline]
    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }

    /// Copies as much from `offset` on as both hold, and returns that part of the buffer.
    #[inline]
    pub fn read<'a>(&self, offset: usize, buffer: &'a mut [u8]) -> &'a [u8] {
        let count = self.len().saturating_sub(offset).min(buffer.len());
        if count > 0 {
            // SAFETY: both ranges have been checked, and no reference points into a ring.
            unsafe {
                buffer.as_mut_ptr().copy_from_nonoverlapping(self.start.add(offset).as_ptr(), count)
            };
        }
        // The compiler must not answer later reads of the buffer from the ring.
        core::hint::black_box(&mut *buffer);
        &buffer[..count]
    }

    /// # Safety
    /// The producer must be trusted not to change the bytes.
    #[inline]
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the caller's promise.
        unsafe { NonNull::slice_from_raw_parts(self.start, self.len()).as_ref() }
    }
}
