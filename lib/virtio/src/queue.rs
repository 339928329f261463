//! A split virtqueue (Virtio 1.2, section 2.7) in which each descriptor stands for the page with its
//! number in a run of buffers, unless it is described anew.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, fence};

pub const QUEUE_LENGTH: usize = 32;
pub const BUFFER_SIZE: usize = 4096;

const CONTINUES: u16 = 1;
const DEVICE_WRITES: u16 = 2;
const INDIRECT: u16 = 4;
/// In the driver's flags, no interrupt; in the device's, no notification.
const QUIET: u16 = 1;

#[repr(C)]
pub struct Descriptor {
    address: AtomicU64,
    length: AtomicU32,
    flags: AtomicU16,
    next: AtomicU16,
}

impl Descriptor {
    #[inline]
    pub fn set(&self, address: u64, length: usize, is_inbound: bool, next: Option<usize>) {
        let direction = if is_inbound { DEVICE_WRITES } else { 0 };
        self.address.store(address, Relaxed);
        self.length.store(length as u32, Relaxed);
        self.flags.store(direction | next.map_or(0, |_| CONTINUES), Relaxed);
        self.next.store(next.unwrap_or(0) as u16, Relaxed);
    }
}

#[repr(C, align(64))]
struct Ring<T, const N: usize> {
    flags: AtomicU16,
    index: AtomicU16,
    entries: [T; N],
}

/// One page, shared with the device.
#[repr(C)]
pub struct Layout<const N: usize> {
    descriptors: [Descriptor; N],
    available: Ring<AtomicU16, N>,
    used: Ring<[AtomicU32; 2], N>,
}

impl<const N: usize> Layout<N> {
    /// Of the descriptors, the available ring and the used ring.
    pub const OFFSETS: [usize; 3] =
        [0, core::mem::offset_of!(Self, available), core::mem::offset_of!(Self, used)];
}

pub struct Queue<const N: usize = QUEUE_LENGTH> {
    layout: &'static Layout<N>,
    doorbell: &'static AtomicU16,
    number: u16,
    offered: u16,
    notified: u16,
    collected: u16,
}

impl<const N: usize> Queue<N> {
    /// Assumes that every buffer was offered again once it had been collected, and that the last
    /// notification is still owed.
    pub(crate) fn new(
        number: u16,
        layout: &'static Layout<N>,
        doorbell: &'static AtomicU16,
    ) -> Self {
        let offered = layout.available.index.load(Relaxed);
        let (notified, collected) = (offered.wrapping_sub(1), offered.wrapping_sub(N as u16));
        Queue { layout, doorbell, number, offered, notified, collected }
    }

    /// For a driver that has kept its own counts.
    pub fn resume(&mut self, offered: u16, collected: u16) {
        (self.offered, self.notified, self.collected) =
            (offered, offered.wrapping_sub(1), collected);
    }

    pub(crate) fn clear(&mut self, buffers: &[u64], inbound: bool) {
        let Layout { descriptors, available, used } = self.layout;
        for (descriptor, &address) in descriptors.iter().zip(buffers) {
            descriptor.address.store(address, Relaxed);
            descriptor.flags.store(if inbound { DEVICE_WRITES } else { 0 }, Relaxed);
        }
        for word in [&available.flags, &available.index, &used.flags, &used.index] {
            word.store(0, Relaxed);
        }
        (self.offered, self.notified, self.collected) = (0, 0, 0);
    }

    /// Makes a descriptor stand for bytes that the device reads. A chain goes on with the next one.
    #[inline]
    pub fn describe(&self, number: usize, address: u64, length: usize, is_last: bool) {
        let next = (!is_last).then_some((number + 1) % N);
        self.layout.descriptors[number % N].set(address, length, false, next);
    }

    /// As `offer`, for a buffer that starts with a chain of so many descriptors.
    pub fn offer_chain(&mut self, buffer: usize, count: usize) {
        self.layout.descriptors[buffer].flags.store(INDIRECT, Relaxed);
        self.offer(buffer, count * size_of::<Descriptor>());
    }

    /// The device sees it at the next `publish` or `notify`, together with all others.
    #[inline]
    pub fn offer(&mut self, buffer: usize, length: usize) {
        self.layout.descriptors[buffer].length.store(length as u32, Relaxed);
        self.layout.available.entries[usize::from(self.offered) % N].store(buffer as u16, Relaxed);
        self.offered = self.offered.wrapping_add(1);
    }

    #[inline]
    pub fn publish(&self) {
        self.layout.available.index.store(self.offered, Release);
    }

    #[inline]
    pub fn notify(&mut self) {
        if core::mem::replace(&mut self.notified, self.offered) != self.offered {
            self.publish();
            fence(SeqCst);
            if self.layout.used.flags.load(Relaxed) & QUIET == 0 {
                // SAFETY: the reference is to the device's register.
                unsafe { self.doorbell.as_ptr().write_volatile(self.number) };
            }
        }
    }

    /// How many offers there have been, modulo 2^16.
    pub fn offered(&self) -> u16 {
        self.offered
    }

    /// How many of them the device has finished with.
    pub fn used(&self) -> u16 {
        self.layout.used.index.load(Acquire)
    }

    /// What `collect` would return after `skip` others.
    #[inline]
    pub fn peek(&self, skip: u16) -> Option<(usize, usize)> {
        let slot = usize::from(self.collected.wrapping_add(skip)) % N;
        let [buffer, length] = &self.layout.used.entries[slot];
        (self.used().wrapping_sub(self.collected) > skip)
            .then(|| (buffer.load(Relaxed) as usize, length.load(Relaxed) as usize))
    }

    /// A buffer that the device has finished with, and how much it wrote there.
    #[inline]
    pub fn collect(&mut self) -> Option<(usize, usize)> {
        self.peek(0).inspect(|_| self.collected = self.collected.wrapping_add(1))
    }

    /// Collect again after turning them on, since the device may have finished just before.
    pub fn set_interrupts(&self, wanted: bool) {
        self.layout.available.flags.store(if wanted { 0 } else { QUIET }, SeqCst);
    }
}
