//! A connection's buffers: a large range of addresses, with pages only where there are bytes.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_abi::call::{MapRequest, Protection};
use bulkhead_abi::layout::{COMMON, PAGE_SIZE};
use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_tcp::{Buffer, Direction, Storage};

use crate::allowance;

const PAGE: usize = PAGE_SIZE as usize;
/// The most that each holds: one page for each bit of a word.
pub const SIZE: usize = 128 * PAGE;
const SLOT_SIZE: u64 = 2 * SIZE as u64;
const SLOTS_AT_ONCE: usize = 64;
/// So many free slots keep their first two pages, which is all that a short connection needs.
const WARM_SLOTS: usize = 32;
const WARM_PAGES: u128 = 0b11;

#[derive(Clone, Copy)]
struct Slot {
    address: u64,
    /// By direction, the pages that are there.
    present: [u128; 2],
}

struct Free {
    warm: Vec<Slot>,
    /// It has room for every slot that was ever mapped.
    cold: Vec<u64>,
    mapped: usize,
}

static FREE: Mutex<Free> = Mutex::new(Free { warm: Vec::new(), cold: Vec::new(), mapped: 0 });

impl Free {
    fn take(&mut self) -> Result<Slot> {
        if self.warm.is_empty() && self.cold.is_empty() {
            self.cold.try_reserve(self.mapped + SLOTS_AT_ONCE)?;
            let (size, protection) =
                (SLOTS_AT_ONCE as u64 * SLOT_SIZE, Protection::READ | Protection::WRITE);
            let request =
                MapRequest { address: COMMON.end, size, protection, ..MapRequest::default() };
            // SAFETY: the mapping replaces nothing.
            let start = unsafe { PLATFORM.common.map(&request) }?;
            self.cold.extend((start..start + size).step_by(SLOT_SIZE as usize));
            self.mapped += SLOTS_AT_ONCE;
        }
        let cold = || Some(Slot { address: self.cold.pop()?, present: [0; 2] });
        self.warm.pop().or_else(cold).ok_or(Errno::ENOBUFS)
    }
}

pub struct Buffers {
    slot: Slot,
    sizes: [usize; 2],
}

impl Buffers {
    /// Each size is a power of two, and at most [`SIZE`].
    pub fn new(receive: usize, send: usize) -> Result<Self> {
        Ok(Buffers { slot: FREE.lock().take()?, sizes: [receive, send].map(|size| size.min(SIZE)) })
    }

    pub fn has_pages(&self) -> bool {
        self.slot.present != [0; 2]
    }

    fn addresses(&self, direction: Direction, pages: Range<u32>) -> Range<u64> {
        let start = self.slot.address + direction as u64 * SIZE as u64;
        start + u64::from(pages.start) * PAGE_SIZE..start + u64::from(pages.end) * PAGE_SIZE
    }

    /// From the first of the pages to the last.
    fn span(&self, direction: Direction, pages: u128) -> Range<u64> {
        self.addresses(direction, pages.trailing_zeros()..u128::BITS - pages.leading_zeros())
    }

    #[cold]
    fn provide(&mut self, direction: Direction, missing: u128) -> bool {
        let is_provided = allowance::claim(missing.count_ones() as usize * PAGE).is_ok()
            && PLATFORM.common.populate(self.span(direction, missing)).is_ok();
        if is_provided {
            self.slot.present[direction as usize] |= missing;
        }
        is_provided
    }

    /// `kept` is a run of pages from the first.
    fn discard(&mut self, direction: Direction, kept: u128) {
        let pages = self.slot.present[direction as usize] & !kept;
        if pages != 0 {
            self.slot.present[direction as usize] &= kept;
            // SAFETY: the connection has no bytes there, and cannot tell what they turn into.
            let _ = unsafe { PLATFORM.common.discard(self.span(direction, pages)) };
        }
    }
}

impl Storage for Buffers {
    fn buffer(&mut self, direction: Direction) -> Buffer {
        let (start, size) = (self.addresses(direction, 0..0).start, self.sizes[direction as usize]);
        // SAFETY: the range is mapped for good. It is this slot's alone, it is asked for once, and
        // the buffer is dropped before the slot is given back.
        Buffer::new(unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size) })
    }

    #[inline]
    fn prepare(&mut self, direction: Direction, range: Range<usize>) -> bool {
        let Some(last) = range.clone().next_back() else { return true };
        let pages = (u128::MAX << (range.start / PAGE)) & (u128::MAX >> (127 - last / PAGE));
        let missing = pages & !self.slot.present[direction as usize];
        missing == 0 || self.provide(direction, missing)
    }

    fn release(&mut self, direction: Direction) {
        self.discard(direction, 0);
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        let mut free = FREE.lock();
        let stays_warm = free.warm.len() < WARM_SLOTS;
        for direction in [Direction::Receive, Direction::Send] {
            self.discard(direction, if stays_warm { WARM_PAGES } else { 0 });
        }
        if stays_warm { free.warm.push(self.slot) } else { free.cold.push(self.slot.address) }
    }
}
