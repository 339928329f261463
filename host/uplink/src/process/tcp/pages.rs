//! A connection's buffers, which take memory only while they are in use.

use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;

use bulkhead_tcp::{Buffer, Direction, Storage};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::process::quota::Owner;

const PAGE: usize = 4096;
const SIZE: usize = PAGE * u64::BITS as usize;

/// For all of one member's connections. Beyond it, segments from the member are dropped.
const MAX_BUFFERED: usize = 128 << 20;

pub struct Pages {
    start: *mut u8,
    /// For each direction, a bit for each page that has been written.
    touched: [u64; 2],
    owner: Rc<Owner>,
}

impl Pages {
    pub fn new(owner: Rc<Owner>) -> Result<Self, Errno> {
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: Linux picks an address that is not in use.
        let start = unsafe { mm::mmap_anonymous(null_mut(), 2 * SIZE, access, flags)? };
        Ok(Pages { start: start.cast(), touched: [0; 2], owner })
    }

    pub fn are_touched(&self) -> bool {
        self.touched != [0; 2]
    }

    /// Whether the member should give pages back as soon as it can.
    pub fn are_scarce(&self) -> bool {
        self.owner.buffered.get() > MAX_BUFFERED / 2
    }

    fn start_of(&self, direction: Direction) -> *mut u8 {
        self.start.wrapping_add(direction as usize * SIZE)
    }
}

fn bytes(pages: u64) -> usize {
    pages.count_ones() as usize * PAGE
}

impl Storage for Pages {
    fn buffer(&mut self, direction: Direction) -> Buffer {
        // SAFETY: by the terms of `Storage`, each half is lent once, and outlives the loan.
        Buffer::new(unsafe { std::slice::from_raw_parts_mut(self.start_of(direction), SIZE) })
    }

    fn prepare(&mut self, direction: Direction, range: Range<usize>) -> bool {
        let below = |page: usize| !u64::MAX.unbounded_shl(page as u32);
        let touched = &mut self.touched[direction as usize];
        let new = below(range.end.div_ceil(PAGE)) & !below(range.start / PAGE) & !*touched;
        let buffered = self.owner.buffered.get() + bytes(new);
        // What goes to the member is bounded by what may be in flight.
        let fits = new == 0 || buffered <= MAX_BUFFERED || direction == Direction::Send;
        if fits {
            *touched |= new;
            self.owner.buffered.set(buffered);
        }
        fits
    }

    fn release(&mut self, direction: Direction) {
        let touched = std::mem::take(&mut self.touched[direction as usize]);
        if touched != 0 {
            self.owner.buffered.update(|buffered| buffered - bytes(touched));
            // SAFETY: the pages are ours, and hold nothing that will be read.
            let _ = unsafe {
                mm::madvise(self.start_of(direction).cast(), SIZE, Advice::LinuxDontNeed)
            };
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.owner
            .buffered
            .update(|buffered| buffered - self.touched.map(bytes).iter().sum::<usize>());
        // SAFETY: the buffers have been dropped.
        let _ = unsafe { mm::munmap(self.start.cast(), 2 * SIZE) };
    }
}
