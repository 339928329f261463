//! A split virtqueue (Virtio 1.2, section 2.7) in which descriptor N always stands for page N of a
//! run of buffers.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, fence};

pub const SIZE: u16 = 32;
pub const BUFFER_SIZE: usize = 4096;

const DEVICE_WRITES: u16 = 2;
/// In the driver's flags, no interrupt; in the device's, no notification.
const QUIET: u16 = 1;

#[repr(C)]
struct Descriptor {
    address: AtomicU64,
    length: AtomicU32,
    flags: AtomicU16,
    next: AtomicU16,
}

#[repr(C, align(64))]
struct Ring<T> {
    flags: AtomicU16,
    index: AtomicU16,
    entries: [T; SIZE as usize],
}

/// One page, shared with the device.
#[repr(C)]
pub struct Layout {
    descriptors: [Descriptor; SIZE as usize],
    available: Ring<AtomicU16>,
    used: Ring<[AtomicU32; 2]>,
}

impl Layout {
    /// Of the descriptors, the available ring and the used ring.
    pub const OFFSETS: [usize; 3] =
        [0, core::mem::offset_of!(Layout, available), core::mem::offset_of!(Layout, used)];
}

pub struct Queue {
    layout: &'static Layout,
    doorbell: &'static AtomicU16,
    number: u16,
    offered: u16,
    notified: u16,
    collected: u16,
}

impl Queue {
    pub(crate) fn new(
        number: u16,
        layout: &'static Layout,
        doorbell: &'static AtomicU16,
        buffers: &[u64],
        inbound: bool,
    ) -> Self {
        for (descriptor, &address) in layout.descriptors.iter().zip(buffers) {
            descriptor.address.store(address, Relaxed);
            descriptor.flags.store(if inbound { DEVICE_WRITES } else { 0 }, Relaxed);
        }
        Queue { layout, doorbell, number, offered: 0, notified: 0, collected: 0 }
    }

    pub fn offer(&mut self, buffer: usize, length: usize) {
        self.layout.descriptors[buffer].length.store(length as u32, Relaxed);
        self.layout.available.entries[usize::from(self.offered % SIZE)]
            .store(buffer as u16, Relaxed);
        self.offered = self.offered.wrapping_add(1);
        self.layout.available.index.store(self.offered, Release);
    }

    pub fn notify(&mut self) {
        if core::mem::replace(&mut self.notified, self.offered) != self.offered {
            fence(SeqCst);
            if self.layout.used.flags.load(Relaxed) & QUIET == 0 {
                // SAFETY: the reference is to the device's register.
                unsafe { self.doorbell.as_ptr().write_volatile(self.number) };
            }
        }
    }

    /// A buffer that the device has finished with, and how much it wrote there.
    pub fn collect(&mut self) -> Option<(usize, usize)> {
        if self.layout.used.index.load(Acquire) == self.collected {
            return None;
        }
        let [buffer, length] = &self.layout.used.entries[usize::from(self.collected % SIZE)];
        self.collected = self.collected.wrapping_add(1);
        Some((buffer.load(Relaxed) as usize, length.load(Relaxed) as usize))
    }

    /// Collect again after turning them on, since the device may have finished just before.
    pub fn set_interrupts(&self, wanted: bool) {
        self.layout.available.flags.store(if wanted { 0 } else { QUIET }, SeqCst);
    }
}
