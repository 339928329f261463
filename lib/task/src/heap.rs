//! A native program's heap. Its pages are committed as it grows, so running out of memory fails an
//! allocation instead of faulting later.

use core::alloc::Layout;
use core::ptr::{NonNull, null_mut};

use bulkhead_abi::call::{Call, MapFlags, MapRequest, Protection};
use bulkhead_abi::layout::{HEAP, PAGE_SIZE};
use rlsf::Tlsf;

use crate::raw::{address_of, call};
use crate::{Capability, Space};

/// Blocks of this size or more get mappings of their own, which go back to the Budget when freed.
const LARGE: usize = 128 * 1024;
const GROWTH: u64 = 8 * 1024;

pub struct Heap {
    small: Tlsf<'static, u16, u8, 16, 8>,
    /// The common Space's handle, which is never closed.
    space: u64,
    size: u64,
}

impl Heap {
    pub const EMPTY: Heap = Heap { small: Tlsf::new(), space: 0, size: 0 };

    /// Nothing can be allocated before this.
    pub fn start(&mut self, common: &Space) {
        self.space = common.handle().0;
    }

    fn commit(&self, address: u64, size: u64, flags: MapFlags) -> Option<NonNull<u8>> {
        let protection = Protection::READ | Protection::WRITE;
        let request = MapRequest { address, size, protection, flags, ..MapRequest::default() };
        // SAFETY: the mapping replaces nothing, and nothing refers to it yet.
        unsafe {
            let start = call(Call::SpaceMap, [self.space, address_of(&request)]).ok()?;
            if call(Call::SpacePopulate, [self.space, start, size]).is_err() {
                let _ = call(Call::SpaceUnmap, [self.space, start, size]);
                return None;
            }
            NonNull::new(start as *mut u8)
        }
    }

    #[cold]
    fn grow(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        // The allocator looks only in the size class above, which is up to an eighth larger.
        let wanted = (layout.size() + layout.size() / 4 + layout.align()) as u64 + 256;
        let ample = wanted.max(GROWTH).max(self.size / 8).min(1 << 20);
        // An eighth of a large heap is more than a Budget keeps back from programs.
        let (start, size) = [ample, wanted].into_iter().find_map(|size| {
            let size = size.next_multiple_of(PAGE_SIZE);
            Some((self.commit(HEAP.start + self.size, size, MapFlags::EXACT)?, size))
        })?;
        let block = NonNull::slice_from_raw_parts(start, size as usize);
        // SAFETY: the block is ours for good, and directly follows the one before, if there is one.
        unsafe {
            if self.size == 0 {
                self.small.insert_free_block_ptr(block);
            } else {
                self.small.append_free_block_ptr(block);
            }
        }
        self.size += size;
        self.small.allocate(layout)
    }

    #[inline]
    pub fn allocate(&mut self, layout: Layout) -> *mut u8 {
        let block = if layout.size() < LARGE {
            self.small.allocate(layout).or_else(|| self.grow(layout))
        } else {
            let size = (layout.size() as u64).next_multiple_of(PAGE_SIZE);
            self.commit(HEAP.end, size, MapFlags::empty())
        };
        block.map_or(null_mut(), NonNull::as_ptr)
    }

    /// # Safety
    /// As for `GlobalAlloc::dealloc`.
    #[inline]
    pub unsafe fn free(&mut self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if layout.size() < LARGE {
                self.small.deallocate(NonNull::new_unchecked(block), layout.align());
            } else {
                let size = (layout.size() as u64).next_multiple_of(PAGE_SIZE);
                // This can fail for want of memory to split a mapping, which only leaks the block.
                let _ = call(Call::SpaceUnmap, [self.space, block as u64, size]);
            }
        }
    }
}
