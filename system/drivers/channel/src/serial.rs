//! Port 1 of a virtio console on PCI (Virtio 1.2, sections 4.1 and 5.3), as a stream of bytes.
//!
//! Port 0 would need no set-up, but QEMU drops a console's output when the host is slow to read it.

use bulkhead_abi::channel::DEVICE_PAGES;
use bulkhead_task::{Error, Grants, Result, Space};
use bulkhead_virtio::{BUFFER_SIZE, Device, QUEUE_LENGTH, Queue};

use crate::notes::{Notes, Stream};

const MULTIPORT: u32 = 1 << 1;

const CONTROL_OUT: u16 = 3;
const PORT_IN: u16 = 4;
const PORT_OUT: u16 = 5;
/// DEVICE_READY, then PORT_READY and PORT_OPEN for port 1. The host made that port before the node
/// started, so there is nothing to learn from the device's own control messages.
const GREETING: [[u16; 4]; 3] = [[0, 0, 0, 1], [1, 0, 3, 1], [1, 0, 6, 1]];

// Pages of the device memory, after the table of addresses.
const FIRST_LAYOUT: usize = 1;
const FIRST_OUT: usize = 4;
const FIRST_IN: usize = FIRST_OUT + QUEUE_LENGTH;
const INBOUND: u16 = (DEVICE_PAGES - FIRST_IN) as u16;

/// Buffers are used in turn, and QEMU finishes with them in that order.
pub struct Serial {
    device: Device,
    inbound: Queue,
    outbound: Queue,
}

fn layout_page(queue: u16) -> usize {
    FIRST_LAYOUT + usize::from(queue - CONTROL_OUT)
}

fn greet(device: &mut Device) -> Result<()> {
    device.reset(MULTIPORT)?;
    // The greeting borrows outbound buffers.
    let [mut control, mut inbound, _]: [Queue; 3] =
        [(CONTROL_OUT, FIRST_OUT), (PORT_IN, FIRST_IN), (PORT_OUT, FIRST_OUT)]
            .map(|(queue, first)| device.queue(queue, layout_page(queue), first, queue == PORT_IN));
    device.start();
    for (buffer, message) in GREETING.iter().map(zerocopy::IntoBytes::as_bytes).enumerate() {
        // SAFETY: the queues lie below that page, and it has not been offered.
        let page = unsafe { device.buffer(FIRST_OUT + buffer) };
        page[..message.len()].copy_from_slice(message);
        control.offer(buffer, message.len());
    }
    control.notify();
    while usize::from(control.used()) < GREETING.len() {
        bulkhead_task::thread::yield_now();
    }
    (0..INBOUND).for_each(|buffer| inbound.offer(buffer.into(), BUFFER_SIZE));
    Ok(())
}

impl Serial {
    /// Fails if the device has given up, since a reset would lose a part of the stream.
    pub fn start(grants: Grants, space: &Space, notes: &mut Notes) -> Result<Self> {
        let mut device = Device::find(grants, space)?;
        if notes.stream.is_started == 0 {
            greet(&mut device)?;
            notes.stream.is_started = 1;
            notes.commit(None);
        }
        let [mut inbound, mut outbound]: [Queue; 2] =
            [PORT_IN, PORT_OUT].map(|queue| device.existing_queue(queue, layout_page(queue)));
        inbound.resume(notes.stream.taken.wrapping_add(INBOUND), notes.stream.taken);
        outbound.resume(notes.stream.sealed, 0);
        outbound.set_interrupts(false);
        device.is_running().then_some(Serial { device, inbound, outbound }).ok_or(Error::Dead)
    }

    /// Some bytes from the host, which the caller must count in the stream's `offset`.
    pub fn unread(&mut self, notes: &mut Notes) -> Option<&[u8]> {
        while let Some((buffer, length)) = self.inbound.peek(0) {
            if notes.stream.offset < length {
                // SAFETY: the queues lie below that page, and the device has finished with it.
                let page = unsafe { self.device.buffer(FIRST_IN + buffer) };
                return Some(&page[notes.stream.offset..length]);
            }
            self.inbound.collect();
            self.inbound.offer(buffer, BUFFER_SIZE);
            (notes.stream.taken, notes.stream.offset) = (notes.stream.taken.wrapping_add(1), 0);
            notes.commit(None);
        }
        self.inbound.notify();
        None
    }

    /// At least `wanted` bytes to fill, which the caller must count in the stream's `filled`. Without
    /// room, an interrupt will follow.
    pub fn room(&mut self, wanted: usize, notes: &mut Notes) -> Option<&mut [u8]> {
        if notes.stream.filled + wanted > BUFFER_SIZE {
            self.seal(notes);
        }
        let Stream { sealed, filled, .. } = notes.stream;
        let is_free = || usize::from(sealed.wrapping_sub(self.outbound.used())) < QUEUE_LENGTH;
        if filled == 0 {
            if !is_free() {
                self.outbound.set_interrupts(true);
                is_free().then_some(())?;
            }
            self.outbound.set_interrupts(false);
        }
        // SAFETY: the queues lie below that page, and the device has finished with it.
        let page = unsafe { self.device.buffer(FIRST_OUT + usize::from(sealed) % QUEUE_LENGTH) };
        Some(&mut page[filled..])
    }

    fn seal(&mut self, notes: &mut Notes) {
        let Stream { sealed, filled, .. } = &mut notes.stream;
        if *filled > 0 {
            self.outbound.offer(usize::from(*sealed) % QUEUE_LENGTH, *filled);
            (*sealed, *filled) = (sealed.wrapping_add(1), 0);
            notes.commit(None);
        }
    }

    pub fn flush(&mut self, notes: &mut Notes) {
        self.seal(notes);
        self.outbound.notify();
    }
}
