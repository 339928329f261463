//! From the device to the switch. A frame's buffers go back to the device only after its copy has
//! been published, so a kill can repeat a frame but not lose one.

use core::convert::Infallible;

use bulkhead_abi::network::{MAX_FRAME, Record};
use bulkhead_packet_ring::Producer;
use bulkhead_virtio::{BUFFER_SIZE, Device, Queue};

use crate::{FIRST_BUFFER, HEADER_SIZE, QUEUE_LENGTH, RECEIVE_PAGE};

const QUEUE: u16 = 0;

pub struct Receiver<'a> {
    device: &'a Device,
    queue: Queue<QUEUE_LENGTH>,
    ring: Producer,
    is_ring_full: bool,
}

impl<'a> Receiver<'a> {
    pub fn new(device: &'a Device, mut ring: Producer, is_fresh: bool) -> Self {
        ring.resume();
        if is_fresh {
            let mut queue = device.queue::<QUEUE_LENGTH>(QUEUE, RECEIVE_PAGE, FIRST_BUFFER, true);
            (0..QUEUE_LENGTH).for_each(|buffer| queue.offer(buffer, BUFFER_SIZE));
            queue.publish();
        }
        let queue = device.existing_queue(QUEUE, RECEIVE_PAGE);
        Receiver { device, queue, ring, is_ring_full: false }
    }

    /// Says whether to ring the switch.
    pub fn work(&mut self) -> bool {
        self.queue.set_interrupts(false);
        self.is_ring_full = false;
        while self.pass_on_frame().is_some() {}
        let wanted = self.ring.publish();
        self.queue.notify();
        wanted
    }

    fn pass_on_frame(&mut self) -> Option<()> {
        let Receiver { device, queue, ring, .. } = self;
        let filled = |index| {
            let (buffer, length) = queue.peek(index)?;
            // SAFETY: the device has finished with it.
            Some(&unsafe { &*device.page(FIRST_BUFFER + buffer) }[..length])
        };
        let (header, first) = filled(0)?.split_at(HEADER_SIZE);
        let count = u16::from_le_bytes([header[10], header[11]]).max(1);
        let parts = || [first].into_iter().chain((1..count).filter_map(filled));
        let length = parts().map(<[u8]>::len).sum();
        if length <= MAX_FRAME {
            if !ring.has_room_or_wait(length) {
                self.is_ring_full = true;
                return None;
            }
            ring.push(Record { length: length as u32, ..Record::default() }, |mut room| {
                let mut offset = 0;
                for part in parts() {
                    room.write(offset, part);
                    offset += part.len();
                }
                Ok::<_, Infallible>(())
            });
        }
        (0..count).try_for_each(|_| queue.collect().map(|used| queue.offer(used.0, BUFFER_SIZE)))
    }

    /// With `true`, an interrupt or the switch's doorbell will come when there is work.
    pub fn may_sleep(&self) -> bool {
        self.is_ring_full || {
            self.queue.set_interrupts(true);
            self.queue.peek(0).is_none()
        }
    }
}
