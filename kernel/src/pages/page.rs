//! A page as a [`PageTree`](super::PageTree) holds it: a last-level page-table entry.
//! The format is that of the Intel SDM, volume 3, section 4.5.

use core::mem::ManuallyDrop;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use bulkhead_kernel_abi::call::Protection;
use bulkhead_kernel_abi::layout::PAGE_SIZE;

use super::free::{self, Wear};
use super::{Frame, Physical, Ref};
use crate::objects::Budget;
use crate::{Result, arch};

pub(super) const PRESENT: u64 = 1 << 0;
/// Also means that nothing at or beneath the entry is shared with another tree by copy-on-write.
pub(super) const WRITABLE: u64 = 1 << 1;
/// User, accessed and dirty. With the last two set, the CPU never writes to a table.
pub(super) const ALWAYS: u64 = 1 << 2 | 1 << 5 | 1 << 6;
const UNCACHED: u64 = 1 << 3 | 1 << 4;
/// The entry owns a reference to a [`Frame`].
pub(super) const COUNTED: u64 = 1 << 9;
/// The page was made for a Space, and belongs to no Memory.
const PRIVATE: u64 = 1 << 10;
const NO_EXECUTE: u64 = 1 << 63;
pub(super) const ADDRESS: u64 = 0x000f_ffff_ffff_f000;

static ZEROES: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Access {
    Read,
    Write,
    Execute,
}

pub struct Page(u64);

impl Page {
    pub fn initialise() {
        ZEROES.store(free::take_forever().0, Relaxed);
    }

    /// The one page that all untouched memory reads from.
    pub fn zeroes() -> Page {
        Page::outside(Physical(ZEROES.load(Relaxed)), false)
    }

    /// A page that the allocator does not manage.
    pub fn outside(address: Physical, device: bool) -> Page {
        Page(address.0 | ALWAYS | if device { UNCACHED | WRITABLE } else { 0 })
    }

    /// A new, writable page with this one's contents.
    pub fn copy(&self, budget: &Ref<Budget>) -> Result<Page> {
        let frame = if self.address().0 == ZEROES.load(Relaxed) {
            Frame::zeroed(budget)?
        } else {
            let (frame, _) = Frame::allocate(budget, Wear::Used)?;
            // SAFETY: the new page is ours alone, and all of it gets written.
            unsafe {
                arch::copy_page(arch::pointer_to(frame.address()), arch::pointer_to(self.address()))
            };
            frame
        };
        Ok(Page(frame.into_raw().0 | ALWAYS | COUNTED | WRITABLE))
    }

    pub fn private(self) -> Page {
        Page(self.into_raw() | PRIVATE)
    }

    pub fn writable(self, writable: bool) -> Page {
        Page(self.into_raw() & !WRITABLE | if writable { WRITABLE } else { 0 })
    }

    /// Makes it visible to the CPU as `protection` allows. This never makes it writable.
    #[inline]
    pub fn limited_to(self, protection: Protection) -> Page {
        Page(limit(self.into_raw(), protection))
    }

    pub fn address(&self) -> Physical {
        Physical(self.0 & ADDRESS)
    }

    pub fn is_device(&self) -> bool {
        self.0 & UNCACHED != 0
    }

    pub fn is_writable(&self) -> bool {
        self.0 & WRITABLE != 0
    }

    pub fn is_private(&self) -> bool {
        self.0 & PRIVATE != 0
    }

    pub fn permits(&self, access: Access) -> bool {
        match access {
            Access::Read => self.0 & PRESENT != 0,
            Access::Write => self.0 & (PRESENT | WRITABLE) == PRESENT | WRITABLE,
            Access::Execute => self.0 & (PRESENT | NO_EXECUTE) == PRESENT,
        }
    }

    pub fn is_only_reference(&self) -> bool {
        self.frame().is_some_and(|frame| frame.record().references.load(Acquire) == 1)
    }

    /// Where the kernel reaches `size` bytes at `offset`, for as long as this lives. Ring 3 may
    /// change them at any time, so they are only ever copied.
    pub fn bytes(&self, offset: u64, size: u64) -> *mut u8 {
        assert!(offset + size <= PAGE_SIZE && !self.is_device());
        arch::pointer_to(self.address()).wrapping_add(offset as usize)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        assert!(self.is_writable());
        // SAFETY: `bytes` has checked the range, and the page holds nothing of the kernel's.
        unsafe {
            self.bytes(offset, bytes.len() as u64)
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
    }

    pub fn clear(&self, offset: u64, size: u64) {
        assert!(self.is_writable());
        // SAFETY: as in `write`.
        unsafe { self.bytes(offset, size).write_bytes(0, size as usize) };
    }

    fn frame(&self) -> Option<ManuallyDrop<Frame>> {
        // SAFETY: a counted entry owns a reference.
        (self.0 & COUNTED != 0)
            .then(|| ManuallyDrop::new(unsafe { Frame::from_raw(self.address()) }))
    }

    pub(super) fn into_raw(self) -> u64 {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    /// The caller must own an entry that `into_raw` gave up, or else not drop the result.
    pub(super) unsafe fn from_raw(entry: u64) -> Page {
        Page(entry)
    }
}

#[inline]
pub(super) fn limit(entry: u64, protection: Protection) -> u64 {
    let bit = |wanted: bool, bit: u64| if wanted { bit } else { 0 };
    entry & !(PRESENT | NO_EXECUTE | bit(!protection.contains(Protection::WRITE), WRITABLE))
        | bit(!protection.is_empty(), PRESENT)
        | bit(!protection.contains(Protection::EXECUTE), NO_EXECUTE)
}

impl Clone for Page {
    fn clone(&self) -> Self {
        if let Some(frame) = self.frame() {
            Frame::clone(&frame).into_raw();
        }
        Page(self.0)
    }
}

impl Drop for Page {
    #[inline]
    fn drop(&mut self) {
        drop(self.frame().map(ManuallyDrop::into_inner));
    }
}
