//! A virtio block device (Virtio 1.2, section 5.2). Each request in flight has a *tag*, and a page
//! for its chain of descriptors.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64};

use bulkhead_abi::storage::{BLOCK_SIZE, DEVICE_PAGES, DiskOperation};
use bulkhead_task::{Grants, Result, Space};
use bulkhead_virtio::{BUFFER_SIZE, Descriptor, Device, Queue};

use crate::request::{PIECE_BLOCKS, Piece};

/// Without the first, the device would flush each write.
const FLUSH: u32 = 1 << 9;
const WRITE_ZEROES: u32 = 1 << 14;
const INDIRECT_DESCRIPTORS: u32 = 1 << 28;

const IN: u64 = 0;
const OUT: u64 = 1;
const ZEROES: u64 = 13;
const SECTORS: u64 = BLOCK_SIZE / 512;

/// No chain may be longer.
const QUEUE_LENGTH: usize = 128;
const TAGS: usize = u32::BITS as usize;

// Pages of the device memory, after the table of addresses.
const QUEUE_PAGE: usize = 1;
/// What is written to a barrier.
const BLANK_PAGE: usize = 2;
const FIRST_TAG: usize = 3;

const _: () = assert!(FIRST_TAG + TAGS == DEVICE_PAGES && size_of::<TagPage>() <= BUFFER_SIZE);

#[repr(C)]
struct TagPage {
    chain: [Descriptor; PIECE_BLOCKS + 2],
    /// The type and the sector.
    header: [AtomicU64; 2],
    /// The sector and the count, for zeroes.
    range: [AtomicU64; 2],
    status: AtomicU8,
}

pub struct BlockDevice {
    device: Device,
    queue: Queue<QUEUE_LENGTH>,
    /// One bit for each tag.
    free: u32,
    slots: [u32; TAGS],
}

impl BlockDevice {
    pub fn start(grants: Grants, space: &Space) -> Result<Self> {
        let device = Device::open(grants, space, FLUSH | WRITE_ZEROES | INDIRECT_DESCRIPTORS)?;
        let queue = device.queue(0, QUEUE_PAGE, FIRST_TAG, false);
        device.start();
        Ok(BlockDevice { device, queue, free: u32::MAX, slots: [0; TAGS] })
    }

    fn page(&self, tag: usize) -> &TagPage {
        // SAFETY: the page holds nothing else, and is reached only through atomics.
        unsafe { &*self.device.page(FIRST_TAG + tag).cast() }
    }

    pub fn has_room(&self) -> bool {
        self.free != 0
    }

    /// `pages` are the addresses of the piece's part of the buffer.
    pub fn submit(&mut self, slot: u32, piece: &Piece, pages: &[u64]) {
        let tag = self.free.trailing_zeros() as usize;
        (self.free, self.slots[tag]) = (self.free & !(1 << tag), slot);
        let (page, sector) = (self.page(tag), piece.block * SECTORS);
        let own = |offset: usize| self.device.addresses[FIRST_TAG + tag] + offset as u64;
        let (kind, data, size) = match piece.operation {
            DiskOperation::Read => (IN, pages, BUFFER_SIZE),
            DiskOperation::Write => (OUT, pages, BUFFER_SIZE),
            DiskOperation::Flush => (OUT, &[self.device.addresses[BLANK_PAGE]][..], BUFFER_SIZE),
            DiskOperation::Reserve => {
                page.range[0].store(sector, Relaxed);
                page.range[1].store(u64::from(piece.count) * SECTORS, Relaxed);
                (ZEROES, &[own(offset_of!(TagPage, range))][..], size_of_val(&page.range))
            }
        };
        page.header[0].store(kind, Relaxed);
        page.header[1].store(sector, Relaxed);
        page.status.store(u8::MAX, Relaxed);
        page.chain[0].set(
            own(offset_of!(TagPage, header)),
            size_of_val(&page.header),
            false,
            Some(1),
        );
        for (number, &address) in (1..).zip(data) {
            page.chain[number].set(address, size, kind == IN, Some(number + 1));
        }
        let count = data.len() + 2;
        page.chain[count - 1].set(own(offset_of!(TagPage, status)), 1, true, None);
        self.queue.offer_chain(tag, count);
    }

    pub fn notify(&mut self) {
        self.queue.notify();
    }

    /// The slot of a piece that is done, and whether it has failed.
    pub fn collect(&mut self) -> Option<(u32, bool)> {
        let (tag, _) = self.queue.collect()?;
        self.free |= 1 << tag;
        Some((self.slots[tag], self.page(tag).status.load(Relaxed) != 0))
    }
}
