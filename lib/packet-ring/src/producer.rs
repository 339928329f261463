//! The side that writes packets.

use core::cell::Cell;
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, SeqCst};
#[cfg(not(loom))]
use core::sync::atomic::fence;

use bulkhead_abi::network::{MAX_FRAME, RING_SIZE, Record};
#[cfg(loom)]
use bulkhead_loom::sync::atomic::fence;

use crate::{Packet, RECORD_SIZE, Ring, footprint, publish};

pub struct Producer {
    ring: Ring,
    position: u32,
    published: u32,
    released: Cell<u32>,
}

/// Where one packet goes.
pub struct Room<'a> {
    start: NonNull<u8>,
    length: usize,
    producer: PhantomData<&'a mut Producer>,
}

impl Producer {
    pub(crate) fn new(ring: Ring) -> Self {
        Producer { ring, position: 0, published: 0, released: Cell::new(0) }
    }

    /// Carries on from where an earlier producer last published.
    pub fn resume(&mut self) {
        let header = self.ring.header();
        self.position = header.producer.position.load(Acquire);
        self.published = self.position;
        self.released.set(header.consumer.position.load(Acquire));
    }

    /// The bytes that the consumer has yet to release. It can neither take back what it has
    /// released, nor release what has not been published.
    #[inline]
    pub fn backlog(&self) -> u32 {
        let claimed = self.ring.header().consumer.position.load(Acquire);
        let released = self.released.get();
        if claimed.wrapping_sub(released) <= self.published.wrapping_sub(released) {
            self.released.set(claimed);
        }
        self.position.wrapping_sub(self.released.get())
    }

    #[inline]
    pub fn unpublished(&self) -> u32 {
        self.position.wrapping_sub(self.published)
    }

    #[inline]
    pub fn has_room(&self, length: usize) -> bool {
        length <= MAX_FRAME && self.backlog() <= RING_SIZE - footprint(length)
    }

    /// As `has_room`, but with `false` the doorbell will ring when the consumer next releases.
    pub fn has_room_or_wait(&self, length: usize) -> bool {
        length <= MAX_FRAME && self.is_down_to_or_wait(RING_SIZE - footprint(length))
    }

    /// Whether the backlog is no more than that. If not, as `has_room_or_wait`.
    #[inline]
    pub fn is_down_to_or_wait(&self, backlog: u32) -> bool {
        self.backlog() <= backlog || {
            self.ring.header().producer.waiting.store(1, SeqCst);
            fence(SeqCst);
            self.backlog() <= backlog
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
        self.publish_to(self.position)
    }

    /// Publishes packets for as long as `may` agrees to each one's footprint. A hostile consumer can
    /// change those, but not their sum.
    pub fn publish_while(&mut self, mut may: impl FnMut(u32) -> bool) -> bool {
        let mut end = self.published;
        while end != self.position {
            let length = (self.ring.record(end).length as usize).min(MAX_FRAME);
            let step = footprint(length).min(self.position.wrapping_sub(end));
            if !may(step) {
                break;
            }
            end = end.wrapping_add(step);
        }
        self.publish_to(end)
    }

    #[inline]
    fn publish_to(&mut self, end: u32) -> bool {
        let header = self.ring.header();
        core::mem::replace(&mut self.published, end) != end
            && publish(&header.producer, end, &header.consumer)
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
