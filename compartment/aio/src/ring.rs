//! The ring of results. A program may take them out itself, so the layout is Linux's.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Pages, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const MAGIC: u32 = 0xa10a_10a1;
const SLOT: u64 = size_of::<Completion>() as u64;
/// Offsets in the header, which takes the room of one slot.
const HEAD: u64 = 8;
const TAIL: u64 = 12;

/// A `struct io_event`.
#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Completion {
    pub data: u64,
    pub request: u64,
    pub result: i64,
    pub second_result: i64,
}

/// Only the head is ever read back from the program's side, and any value of it is harmless.
pub struct Ring {
    pages: Arc<Pages>,
    slots: u32,
    tail: u32,
    /// For requests that have not completed.
    promised: u32,
}

impl Ring {
    /// In bytes. One slot always stays empty.
    pub fn size_for(requests: u32) -> u64 {
        ((u64::from(requests) + 2) * SLOT).next_multiple_of(4096)
    }

    pub fn new(pages: Arc<Pages>, size: u64) -> Result<Self> {
        let slots = (size / SLOT - 1) as u32;
        pages.write(0, [0, slots, 0, 0, MAGIC, 1, 0, SLOT as u32].as_bytes())?;
        Ok(Self { pages, slots, tail: 0, promised: 0 })
    }

    fn head(&self) -> Result<u32> {
        let mut head = 0_u32;
        self.pages.read(HEAD, head.as_mut_bytes()).map(|()| head % self.slots)
    }

    pub fn promise_slot(&mut self) -> Result<()> {
        let unread = (self.tail + self.slots - self.head()?) % self.slots;
        if unread + self.promised + 1 >= self.slots {
            return Err(Errno::EAGAIN);
        }
        self.promised += 1;
        Ok(())
    }

    pub fn withdraw_promise(&mut self) {
        self.promised -= 1;
    }

    /// Keeps a promise.
    pub fn push(&mut self, completion: &Completion) -> Result<()> {
        self.promised -= 1;
        self.pages.write((1 + u64::from(self.tail)) * SLOT, completion.as_bytes())?;
        self.tail = (self.tail + 1) % self.slots;
        self.pages.write(TAIL, self.tail.as_bytes())
    }

    /// Removes the oldest result if `take` accepts it, and returns whether there was one.
    pub fn pop(&mut self, take: impl FnOnce(&Completion) -> Result<()>) -> Result<bool> {
        let (head, mut completion) = (self.head()?, Completion::default());
        if head == self.tail {
            return Ok(false);
        }
        self.pages.read((1 + u64::from(head)) * SLOT, completion.as_mut_bytes())?;
        take(&completion)?;
        self.pages.write(HEAD, ((head + 1) % self.slots).as_bytes()).map(|()| true)
    }
}
