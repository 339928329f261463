//! From the switch to the device, which reads each frame where it lies in the ring. Its room there is
//! released only once the device has used it. QEMU uses frames in the order of their offers.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bulkhead_abi::network::{DEVICE_PAGES, RING_SIZE};
use bulkhead_packet_ring::Consumer;
use bulkhead_virtio::{BUFFER_SIZE, Device, Queue};

use crate::{HEADER_SIZE, NOTES_PAGE, QUEUE_LENGTH, TRANSMIT_PAGE};

const QUEUE: u16 = 1;

/// What a successor needs beside the queue.
#[repr(C)]
struct Notes {
    /// Every frame's. It stays zero.
    _header: [u8; HEADER_SIZE],
    /// How things stood after each number of offers. An offer takes two descriptors or more, so no
    /// mark is overwritten while it counts.
    marks: [Mark; QUEUE_LENGTH],
}

#[repr(C)]
struct Mark {
    /// In the ring.
    position: AtomicU32,
    /// How many have been used, modulo 2^32. They are used in turn.
    descriptors: AtomicU32,
}

pub struct Transmitter<'a> {
    device: &'a Device,
    queue: Queue<QUEUE_LENGTH>,
    notes: &'a Notes,
    ring: Consumer,
    pair_address: u64,
    used: u16,
    is_queue_full: bool,
}

impl Notes {
    fn after(&self, offers: u16) -> &Mark {
        &self.marks[usize::from(offers) % QUEUE_LENGTH]
    }
}

impl<'a> Transmitter<'a> {
    pub fn new(device: &'a Device, mut ring: Consumer, pair_address: u64, is_fresh: bool) -> Self {
        // SAFETY: the page holds nothing else, and any bytes are `Notes`.
        let notes: &Notes = unsafe { &*device.page(NOTES_PAGE).cast() };
        ring.resume();
        if is_fresh {
            device.queue::<QUEUE_LENGTH>(QUEUE, TRANSMIT_PAGE, DEVICE_PAGES, false);
            notes.after(0).position.store(ring.position(), Relaxed);
        }
        let queue = device.existing_queue(QUEUE, TRANSMIT_PAGE);
        ring.skip_to(notes.after(queue.offered()).position.load(Relaxed));
        Transmitter { device, queue, notes, ring, pair_address, used: 0, is_queue_full: false }
    }

    /// Says whether to ring the switch.
    pub fn work(&mut self) -> bool {
        self.used = self.queue.used();
        while self.offer_frame() {}
        self.queue.notify();
        self.ring.release_to(self.notes.after(self.used).position.load(Relaxed))
    }

    fn offer_frame(&mut self) -> bool {
        let Transmitter { device, queue, notes, ring, .. } = self;
        let head = notes.after(queue.offered()).descriptors.load(Relaxed);
        let in_use = head.wrapping_sub(notes.after(self.used).descriptors.load(Relaxed)) as usize;
        let mut count = 0;
        let taken = ring.pop_if(|frame| {
            let start = (frame.address() - self.pair_address) as usize;
            let end = start + frame.record().length as usize;
            let pages = start / BUFFER_SIZE..end.div_ceil(BUFFER_SIZE);
            count = 1 + pages.len();
            if in_use + count > QUEUE_LENGTH {
                return false;
            }
            queue.describe(head as usize, device.addresses[NOTES_PAGE], HEADER_SIZE, false);
            for (number, page) in (head as usize + 1..).zip(pages) {
                let (from, to) = (start.max(page * BUFFER_SIZE), end.min((page + 1) * BUFFER_SIZE));
                let address = device.addresses[DEVICE_PAGES + page] + (from % BUFFER_SIZE) as u64;
                queue.describe(number, address, to - from, to == end);
            }
            true
        });
        let taken = taken.expect("the switch's ring is corrupt");
        self.is_queue_full = taken == Some(false);
        if taken == Some(true) {
            queue.offer(head as usize % QUEUE_LENGTH, HEADER_SIZE);
            let mark = notes.after(queue.offered());
            mark.position.store(ring.position(), Relaxed);
            mark.descriptors.store(head.wrapping_add(count as u32), Relaxed);
        }
        taken == Some(true)
    }

    /// With `true`, an interrupt or the switch's doorbell will come when there is work. Used frames
    /// are worth an interrupt only when the switch or the queue is short of room.
    pub fn may_sleep(&self) -> bool {
        let released = self.notes.after(self.used).position.load(Relaxed);
        let is_short =
            self.is_queue_full || self.ring.position().wrapping_sub(released) > RING_SIZE / 2;
        self.queue.set_interrupts(is_short);
        (!is_short || self.queue.used() == self.used)
            && (self.is_queue_full || self.ring.is_empty_and_wait())
    }
}
