//! A virtio device on PCI (Virtio 1.2, section 4.1), as the supervisor grants it: `registers`, and
//! `buffers`, whose first page lists the device's address for each.

#![no_std]

mod queue;

use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_task::{Error, Grants, Result, Space};

use crate::queue::Layout;
pub use crate::queue::{BUFFER_SIZE, Descriptor, QUEUE_LENGTH, Queue};

// Offsets in the common configuration.
const OFFER_SELECT: u64 = 0x00;
const OFFER: u64 = 0x04;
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
/// In the second word of features. The latter is offered by a device that is behind an IOMMU.
const VERSION_1: u32 = 1;
const ACCESS_PLATFORM: u32 = 2;

pub struct Device {
    common: u64,
    notify: u64,
    notify_stride: u64,
    pages: u64,
    page_count: usize,
    pub addresses: &'static [u64; BUFFER_SIZE / 8],
}

impl Device {
    /// Resets the device, and agrees on the first word of features. Its queues come next.
    pub fn open(grants: Grants, space: &Space, features: u32) -> Result<Self> {
        let device = Self::find(grants, space)?;
        device.reset(features).and(Ok(device))
    }

    /// Leaves the device as it is.
    pub fn find(grants: Grants, space: &Space) -> Result<Self> {
        let (registers, buffers) =
            (space.share(&grants.take("registers"))?, grants.take("buffers"));
        let pages = space.share(&buffers)?;
        let page_count = (buffers.info()?.size / PAGE_SIZE) as usize;
        Ok(Device {
            common: registers + grants.value("common"),
            notify: registers + grants.value("notify"),
            notify_stride: grants.value("notify stride"),
            pages,
            // SAFETY: the supervisor wrote this table, and nobody writes it again.
            addresses: unsafe { &*(pages as *const _) },
            page_count,
        })
    }

    pub fn is_running(&self) -> bool {
        self.read::<u8>(STATUS) == DRIVER_OK
    }

    pub fn reset(&self, features: u32) -> Result<()> {
        // A needless reset would lose what QEMU has queued for the device.
        if self.read::<u8>(STATUS) != 0 {
            self.write(STATUS, 0u8);
            while self.read::<u8>(STATUS) != 0 {}
        }
        self.write(STATUS, FOUND);
        for (word, needed, welcome) in [(0u32, features, 0), (1, VERSION_1, ACCESS_PLATFORM)] {
            self.write(OFFER_SELECT, word);
            let offer = self.read::<u32>(OFFER);
            if offer & needed != needed {
                return Err(Error::Denied);
            }
            self.write(FEATURE_SELECT, word);
            self.write(FEATURES, needed | offer & welcome);
        }
        self.write(STATUS, FEATURES_OK);
        if self.read::<u8>(STATUS) == FEATURES_OK { Ok(()) } else { Err(Error::Denied) }
    }

    fn read<T>(&self, offset: u64) -> T {
        // SAFETY: each offset above is that of a register, and is used with that register's type.
        unsafe { ((self.common + offset) as *const T).read_volatile() }
    }

    fn write<T>(&self, offset: u64, value: T) {
        // The device may look at its queues at once.
        compiler_fence(SeqCst);
        // SAFETY: as in `read`.
        unsafe { ((self.common + offset) as *mut T).write_volatile(value) }
    }

    /// The queue itself lies in `page`, and its buffers are the pages from `first_buffer` on.
    pub fn queue<const N: usize>(
        &self,
        number: u16,
        page: usize,
        first_buffer: usize,
        inbound: bool,
    ) -> Queue<N> {
        let mut queue = self.existing_queue(number, page);
        queue.clear(&self.addresses[first_buffer..self.page_count], inbound);
        assert!(usize::from(self.read::<u16>(QUEUE_SIZE)) >= N, "the device's queue is too short");
        self.write(QUEUE_SIZE, N as u16);
        self.write(QUEUE_VECTOR, 0u16);
        for (register, offset) in (QUEUE_ADDRESSES..).step_by(8).zip(Layout::<N>::OFFSETS) {
            let address = self.addresses[page] + offset as u64;
            self.write(register, address as u32);
            self.write(register + 4, (address >> 32) as u32);
        }
        self.write(QUEUE_ENABLE, 1u16);
        queue
    }

    /// Selects a queue, and takes it as an earlier driver left it.
    pub fn existing_queue<const N: usize>(&self, number: u16, page: usize) -> Queue<N> {
        const { assert!(N.is_power_of_two() && size_of::<Layout<N>>() <= BUFFER_SIZE) };
        self.write(QUEUE_SELECT, number);
        let doorbell =
            self.notify + self.notify_stride * u64::from(self.read::<u16>(QUEUE_NOTIFY_OFFSET));
        // SAFETY: both stay mapped, and are reached only through atomics.
        let (layout, doorbell) = unsafe { (&*self.page(page).cast(), &*(doorbell as *const _)) };
        Queue::new(number, layout, doorbell)
    }

    pub fn start(&self) {
        self.write(STATUS, DRIVER_OK);
    }

    pub fn page(&self, page: usize) -> *mut [u8; BUFFER_SIZE] {
        assert!((1..self.page_count).contains(&page));
        (self.pages + page as u64 * PAGE_SIZE) as *mut _
    }

    /// # Safety
    /// The page must hold no queue, and the device must not have it at the moment.
    pub unsafe fn buffer(&mut self, page: usize) -> &mut [u8; BUFFER_SIZE] {
        // SAFETY: the page is mapped, and `self` is borrowed.
        unsafe { &mut *self.page(page) }
    }
}
