//! Port 1 of a virtio console on PCI (Virtio 1.2, sections 4.1 and 5.3), as a stream of bytes.
//!
//! Port 0 would need no set-up, but QEMU drops a console's output when the host is slow to read it.

use bulkhead_abi::call::{MapFlags, MapRequest, NEVER, Protection};
use bulkhead_abi::channel::DEVICE_PAGES;
use bulkhead_abi::layout::{COMMON, PAGE_SIZE};
use bulkhead_task::{Capability, Error, Grants, Memory, Port, Result, Space};

use crate::queue::{self, BUFFER_SIZE, Layout, Queue};

// Offsets in the common configuration.
const FEATURE_SELECT: u64 = 0x08;
const FEATURES: u64 = 0x0c;
const STATUS: u64 = 0x14;
const QUEUE_SELECT: u64 = 0x16;
const QUEUE_SIZE: u64 = 0x18;
const QUEUE_VECTOR: u64 = 0x1a;
const QUEUE_ENABLE: u64 = 0x1c;
const QUEUE_NOTIFY_OFFSET: u64 = 0x1e;
const QUEUE_ADDRESSES: u64 = 0x20;

const FOUND: u8 = 0b11;
const FEATURES_OK: u8 = FOUND | 8;
const DRIVER_OK: u8 = FEATURES_OK | 4;
/// MULTIPORT in the first word, and VERSION_1 in the second.
const WANTED_FEATURES: [u32; 2] = [1 << 1, 1];

const CONTROL_OUT: u16 = 3;
const PORT_IN: u16 = 4;
const PORT_OUT: u16 = 5;
/// DEVICE_READY, then PORT_READY and PORT_OPEN for port 1. The host made that port before the node
/// started, so there is nothing to learn from the device's own control messages.
const GREETING: [[u16; 4]; 3] = [[0, 0, 0, 1], [1, 0, 3, 1], [1, 0, 6, 1]];

// Pages of the device memory, after the table of addresses.
const FIRST_LAYOUT: usize = 1;
const FIRST_OUT: usize = 4;
const FIRST_IN: usize = FIRST_OUT + queue::SIZE as usize;

pub struct Serial {
    pages: u64,
    inbound: Queue,
    outbound: Queue,
    /// One bit for each outbound buffer that is ours and empty.
    free: u32,
    /// The outbound buffer being filled, and how full it is.
    current: Option<(usize, usize)>,
}

fn map(space: &Space, memory: Memory) -> Result<u64> {
    let (protection, flags, size) =
        (Protection::READ | Protection::WRITE, MapFlags::SHARED, memory.info()?.size);
    // SAFETY: the mapping replaces nothing.
    unsafe {
        space.map(&MapRequest {
            address: COMMON.end,
            size,
            memory: memory.handle(),
            protection,
            flags,
            ..MapRequest::default()
        })
    }
}

struct Configuration(u64);

impl Configuration {
    fn read<T>(&self, offset: u64) -> T {
        // SAFETY: each offset above is that of a register, and is used with that register's type.
        unsafe { ((self.0 + offset) as *const T).read_volatile() }
    }

    fn write<T>(&self, offset: u64, value: T) {
        // SAFETY: as in `read`.
        unsafe { ((self.0 + offset) as *mut T).write_volatile(value) }
    }
}

impl Serial {
    pub fn start(grants: Grants, space: &Space, port: &Port) -> Result<Self> {
        let (registers, pages) =
            (map(space, grants.take("registers"))?, map(space, grants.take("buffers"))?);
        let device = Configuration(registers + grants.value("common"));
        device.write(STATUS, 0u8);
        while device.read::<u8>(STATUS) != 0 {}
        device.write(STATUS, FOUND);
        for (word, features) in (0u32..).zip(WANTED_FEATURES) {
            device.write(FEATURE_SELECT, word);
            device.write(FEATURES, features);
        }
        device.write(STATUS, FEATURES_OK);
        if device.read::<u8>(STATUS) != FEATURES_OK {
            return Err(Error::Denied);
        }

        // SAFETY: the supervisor wrote this table, and nobody writes it again.
        let addresses = unsafe { &*(pages as *const [u64; DEVICE_PAGES]) };
        let make_queue = |number: u16, first_buffer: usize| {
            let page = FIRST_LAYOUT + usize::from(number - CONTROL_OUT);
            device.write(QUEUE_SELECT, number);
            device.write(QUEUE_SIZE, queue::SIZE);
            device.write(QUEUE_VECTOR, 0u16);
            for (register, offset) in (QUEUE_ADDRESSES..).step_by(8).zip(Layout::OFFSETS) {
                let address = addresses[page] + offset as u64;
                device.write(register, address as u32);
                device.write(register + 4, (address >> 32) as u32);
            }
            device.write(QUEUE_ENABLE, 1u16);
            let doorbell = grants.value("notify")
                + grants.value("notify stride")
                    * u64::from(device.read::<u16>(QUEUE_NOTIFY_OFFSET));
            // SAFETY: both stay mapped, and are reached only through atomics.
            let (layout, doorbell) = unsafe {
                (
                    &*((pages + page as u64 * PAGE_SIZE) as *const _),
                    &*((registers + doorbell) as *const _),
                )
            };
            Queue::new(number, layout, doorbell, &addresses[first_buffer..], number == PORT_IN)
        };
        // The greeting borrows an outbound buffer.
        let mut control = make_queue(CONTROL_OUT, FIRST_OUT);
        let (inbound, outbound) = (make_queue(PORT_IN, FIRST_IN), make_queue(PORT_OUT, FIRST_OUT));
        device.write(STATUS, DRIVER_OK);

        let mut serial = Serial { pages, inbound, outbound, free: u32::MAX, current: None };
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
        // SAFETY: the page is mapped, and `self` is borrowed.
        unsafe { &mut *((self.pages + page as u64 * PAGE_SIZE) as *mut _) }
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
