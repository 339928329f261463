//! Rings of packets in memory that two Domains share. [`bulkhead_abi::network`] has the layout.
//!
//! Each side keeps its own position to itself and checks all that the other wrote, so a hostile peer
//! can spoil only the packets. A method that returns `true` asks for the other's doorbell to be rung.

#![cfg_attr(not(test), no_std)]

mod consumer;
mod pair;
mod producer;

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bulkhead_abi::network::{MAX_FRAME, RING_SIZE, RING_SLACK, Record, RingHeader, RingSide};
pub use consumer::{Consumer, Corrupt, Packet};
pub use pair::{Pair, Side};
pub use producer::{Producer, Room};

const RECORD_SIZE: usize = size_of::<Record>();
const _: () = assert!(footprint(MAX_FRAME) <= RING_SLACK);

/// How much of a ring a packet takes.
pub const fn footprint(length: usize) -> u32 {
    (RECORD_SIZE + length).next_multiple_of(RECORD_SIZE) as u32
}

/// Valid for as long as the [`Pair`] that made it.
struct Ring {
    header: NonNull<RingHeader>,
    bytes: NonNull<u8>,
}

// SAFETY: it belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    fn header(&self) -> &RingHeader {
        // SAFETY: it is mapped, and holds only atomics.
        unsafe { self.header.as_ref() }
    }

    /// Aligned for a [`Record`], and followed by room for the longest.
    fn at(&self, position: u32) -> NonNull<u8> {
        // SAFETY: the offset lies within the ring.
        unsafe { self.bytes.add((position % RING_SIZE) as usize & !(RECORD_SIZE - 1)) }
    }

    #[inline]
    fn record(&self, position: u32) -> Record {
        // SAFETY: see `at`.
        let word = unsafe { self.at(position).cast::<u64>().read_volatile() };
        zerocopy::transmute!(word)
    }
}

/// The store and the load are ordered, as are their counterparts in a side that is about to wait: so
/// either that side sees the new position, or this one sees its flag.
#[inline]
fn publish(own: &RingSide, position: u32, other: &RingSide) -> bool {
    own.position.store(position, SeqCst);
    other.waiting.load(SeqCst) != 0 && other.waiting.swap(0, Relaxed) != 0
}
