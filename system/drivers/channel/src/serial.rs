//! Port 1 of a virtio console on PCI (Virtio 1.2, sections 4.1 and 5.3), as a stream of bytes.
//!
//! Port 0 would need no set-up, but QEMU drops a console's output when the host is slow to read it.

use bulkhead_abi::call::NEVER;
use bulkhead_abi::channel::DEVICE_PAGES;
use bulkhead_task::{Grants, Port, Result, Space};
use bulkhead_virtio::{BUFFER_SIZE, Device, QUEUE_LENGTH, Queue};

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

pub struct Serial {
    device: Device,
    inbound: Queue,
    outbound: Queue,
    /// One bit for each outbound buffer that is ours and empty.
    free: u32,
    /// The outbound buffer being filled, and how full it is.
    current: Option<(usize, usize)>,
}

impl Serial {
    pub fn start(grants: Grants, space: &Space, port: &Port) -> Result<Self> {
        let device = Device::open(grants, space, MULTIPORT)?;
        let make_queue = |number: u16, first_buffer: usize| {
            device.queue(
                number,
                FIRST_LAYOUT + usize::from(number - CONTROL_OUT),
                first_buffer,
                number == PORT_IN,
            )
        };
        // The greeting borrows an outbound buffer.
        let mut control = make_queue(CONTROL_OUT, FIRST_OUT);
        let (inbound, outbound) = (make_queue(PORT_IN, FIRST_IN), make_queue(PORT_OUT, FIRST_OUT));
        device.start();

        let mut serial = Serial { device, inbound, outbound, free: u32::MAX, current: None };
        for (buffer, message) in GREETING.iter().map(zerocopy::IntoBytes::as_bytes).enumerate() {
            serial.buffer(FIRST_OUT + buffer)[..message.len()].copy_from_slice(message);
            control.offer(buffer, message.len());
        }
        control.notify();
        for _ in GREETING {
            while control.collect().is_none() {
                port.wait(NEVER)?;
            }
        }
        (0..DEVICE_PAGES - FIRST_IN).for_each(|buffer| serial.inbound.offer(buffer, BUFFER_SIZE));
        serial.inbound.notify();
        serial.outbound.set_interrupts(false);
        Ok(serial)
    }

    /// For a page that the device does not have at the moment.
    fn buffer(&mut self, page: usize) -> &mut [u8; BUFFER_SIZE] {
        assert!((FIRST_OUT..DEVICE_PAGES).contains(&page));
        // SAFETY: the queues lie below those pages.
        unsafe { self.device.buffer(page) }
    }

    pub fn receive(&mut self, mut consume: impl FnMut(&[u8])) {
        while let Some((buffer, length)) = self.inbound.collect() {
            consume(&self.buffer(FIRST_IN + buffer)[..length]);
            self.inbound.offer(buffer, BUFFER_SIZE);
        }
        self.inbound.notify();
    }

    /// At least `wanted` bytes to fill and then `commit`. Without room, an interrupt will follow.
    pub fn room(&mut self, wanted: usize) -> Option<&mut [u8]> {
        if self.current.is_some_and(|(_, filled)| filled + wanted > BUFFER_SIZE) {
            self.offer_current();
        }
        if self.current.is_none() {
            if !self.reclaim() {
                self.outbound.set_interrupts(true);
                self.reclaim().then_some(())?;
            }
            self.outbound.set_interrupts(false);
            self.current = Some((self.free.trailing_zeros() as usize, 0));
            self.free &= self.free - 1;
        }
        let (buffer, filled) = self.current?;
        Some(&mut self.buffer(FIRST_OUT + buffer)[filled..])
    }

    fn reclaim(&mut self) -> bool {
        while let Some((buffer, _)) = self.outbound.collect() {
            self.free |= 1 << buffer;
        }
        self.free != 0
    }

    pub fn commit(&mut self, count: usize) {
        if let Some((_, filled)) = &mut self.current {
            *filled += count;
        }
    }

    fn offer_current(&mut self) {
        if let Some((buffer, filled)) = self.current.take_if(|(_, filled)| *filled > 0) {
            self.outbound.offer(buffer, filled);
        }
    }

    pub fn flush(&mut self) {
        self.offer_current();
        self.outbound.notify();
    }
}
