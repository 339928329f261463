//! Two rings, one each way, and the mapping that holds them.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_abi::call::{MapFlags, MapRequest, Protection};
use bulkhead_abi::layout::{COMMON, PAGE_SIZE};
use bulkhead_abi::network::{PAIR_SIZE, RING_SIZE, RING_SLACK, RingHeader};
use bulkhead_task::{Capability, Error, Memory, Result, Space};

use crate::{Consumer, Producer, Ring};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Switch,
    /// A compartment or the driver.
    Client,
    /// Receives what it sends, and so uses only the first [`Pair::LOOP_SIZE`] bytes.
    Loop,
}

pub struct Pair {
    pub sender: Producer,
    pub receiver: Consumer,
}

impl Pair {
    pub const LOOP_SIZE: u64 = PAGE_SIZE + (RING_SIZE + RING_SLACK) as u64;

    /// Takes every fault now, so that a Budget that cannot pay for the rings is an error here.
    /// Returns their address too. They stay mapped for good, unless the caller drops both ends and
    /// unmaps [`PAIR_SIZE`] bytes there.
    pub fn map(space: &Space, memory: &Memory, side: Side) -> Result<(Self, u64)> {
        let (size, memory, flags) = (PAIR_SIZE, memory.handle(), MapFlags::SHARED);
        Self::place(space, MapRequest { size, memory, flags, ..MapRequest::default() }, side)
    }

    /// As `map`, for [`Side::Loop`]. The pages are the Space's own, so that a clone gets a copy.
    pub fn looped(space: &Space) -> Result<(Self, u64)> {
        Self::place(
            space,
            MapRequest { size: Self::LOOP_SIZE, ..MapRequest::default() },
            Side::Loop,
        )
    }

    fn place(space: &Space, request: MapRequest, side: Side) -> Result<(Self, u64)> {
        let (size, protection) = (request.size, Protection::READ | Protection::WRITE);
        let request = MapRequest { address: COMMON.end, protection, ..request };
        // SAFETY: the mapping replaces nothing, and nothing else refers to it.
        unsafe {
            let address = space.map(&request)?;
            if let Err(error) = space.populate(address..address + size) {
                return space.unmap(address..address + size).and(Err(error));
            }
            Ok((Self::at(NonNull::new(address as *mut u8).ok_or(Error::Unmapped)?, side), address))
        }
    }

    /// # Safety
    /// `start` must be aligned to a page, and begin [`PAIR_SIZE`] bytes that outlive both ends, that
    /// were zero before either side used them, and that nothing else in this program refers to.
    pub unsafe fn at(start: NonNull<u8>, side: Side) -> Self {
        // SAFETY: the caller's promise.
        let ring = |index: usize| unsafe {
            let offset = PAGE_SIZE as usize + index * (RING_SIZE + RING_SLACK) as usize;
            Ring { header: start.cast::<RingHeader>().add(index), bytes: start.add(offset) }
        };
        let (sends, receives) = match side {
            Side::Switch => (1, 0),
            Side::Client => (0, 1),
            Side::Loop => (0, 0),
        };
        if side == Side::Client {
            // The switch may not have mapped the rings yet, and then cannot say that it waits.
            ring(sends).header().consumer.waiting.store(1, SeqCst);
        }
        Pair { sender: Producer::new(ring(sends)), receiver: Consumer::new(ring(receives)) }
    }
}
