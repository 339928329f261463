//! How an address space grows, and the limits on that: the heap, and mappings that grow down.

use bulkhead_abi::call::{MapFlags, MapRequest, MappingInfo, Protection};
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::{Errno, Result};

use crate::map::{Source, could_be_backed};
use crate::space::{LOWEST_ADDRESS, Layout, READ_WRITE};
use crate::{AddressSpace, Marks, MmapFlags};

/// Linux's `stack_guard_gap`: nothing grows this close to what lies below it.
const GUARD_GAP: u64 = 1 << 20;
/// What Linux maps of a new stack, below the arguments.
const FIRST_STACK_SIZE: u64 = 128 << 10;

/// A process's soft limits, in bytes.
pub struct Allowance {
    pub total: u64,
    pub data: u64,
    pub stack: u64,
    pub locked: u64,
}

pub(crate) fn stack_size_for(limit: u64) -> u64 {
    limit.clamp(FIRST_STACK_SIZE, 4 << 30) & !(PAGE_SIZE - 1)
}

impl AddressSpace {
    /// Fails if that much more of all mappings, and of private writable ones, would pass a limit.
    #[cold]
    pub(crate) fn check_growth(
        &self,
        layout: &Layout,
        total: u64,
        data: u64,
        allowance: &Allowance,
    ) -> Result<()> {
        let usage = self.usage_in(layout);
        let fits = |used: u64, more, limit| more == 0 || used + more <= limit;
        (fits(usage.mapped, total, allowance.total) && fits(usage.writable, data, allowance.data))
            .then_some(())
            .ok_or(Errno::ENOMEM)
    }

    /// `replaces` says that the mapping takes the place of what is at its address.
    #[inline]
    pub(crate) fn check_room_for(
        &self,
        layout: &Layout,
        request: &MapRequest,
        replaces: bool,
        allowance: &Allowance,
    ) -> Result<()> {
        let marks = Marks::from_bits_retain(request.tag);
        if marks.contains(Marks::LOCKED) && !self.may_lock(request.size, 0..0, allowance) {
            return Err(Errno::EAGAIN);
        }
        if allowance.total & allowance.data == u64::MAX {
            return Ok(());
        }
        let end = request.address.saturating_add(if replaces { request.size } else { 0 });
        let replaced: u64 =
            self.parts(request.address..end).map(|part| part.end - part.start).sum();
        let is_data = request.protection.contains(Protection::WRITE)
            && !request.flags.contains(MapFlags::SHARED);
        let added = request.size - replaced;
        self.check_growth(layout, added, if is_data { added } else { 0 }, allowance)
    }

    /// Returns the new end of the heap, which is the old one if it could not be moved.
    pub fn set_break(&self, wanted: u64, allowance: &Allowance) -> u64 {
        let layout = &mut *self.layout.lock();
        let heap = layout.landmarks.heap.clone();
        if !(heap.start..PRIVATE.end).contains(&wanted) {
            return heap.end;
        }
        let (old, new) = (heap.end.next_multiple_of(PAGE_SIZE), wanted.next_multiple_of(PAGE_SIZE));
        let moved = if new > old {
            let request = MapRequest {
                address: old,
                size: new - old,
                protection: READ_WRITE,
                tag: Marks::HEAP.bits(),
                ..MapRequest::default()
            };
            could_be_backed(request.size)
                && self
                    .add(layout, request, MmapFlags::FIXED_NOREPLACE, Source::default(), allowance)
                    .is_ok()
        } else {
            new == old || self.remove(layout, new..old).is_ok()
        };
        if moved {
            layout.landmarks.heap.end = wanted;
        }
        layout.landmarks.heap.end
    }

    /// The stack is mapped as far as its limit, so that no call's copy ever has to grow it. This is
    /// where Linux's would have grown to. What lies below is left out of all that a program is told.
    pub(crate) fn stack_reached(&self, layout: &Layout) -> u64 {
        let (stack, first) = (&layout.stack, layout.landmarks.stack & !(PAGE_SIZE - 1));
        let used = self.space.next_page(stack.start).unwrap_or(stack.end);
        used.min(first.saturating_sub(FIRST_STACK_SIZE)).max(stack.start)
    }

    /// Follows a change of `RLIMIT_STACK`. A stack keeps what it has used, and takes nothing that is
    /// another mapping's.
    pub fn fit_stack(&self, limit: u64) {
        let layout = &mut *self.layout.lock();
        let (old, wanted) =
            (layout.stack.start, layout.stack.end.saturating_sub(stack_size_for(limit)));
        let is_stack = |lowest: &MappingInfo| Marks::of(lowest).contains(Marks::STACK);
        let Some(lowest) = self.mapping_at(old).filter(is_stack) else { return };
        let (start, moved) = if wanted < old {
            let start = wanted.max(layout.mapping_top + GUARD_GAP);
            (start, self.extend_down(&lowest, start))
        } else {
            let start = wanted.min(self.stack_reached(layout)).min(lowest.end - PAGE_SIZE);
            (start, self.remove(layout, old..start).is_ok())
        };
        if moved {
            layout.stack.start = start;
        }
    }

    /// For a fault where nothing is mapped. Returns whether something is now.
    // GAP: a call that is given an address below a `MAP_GROWSDOWN` mapping does not make it grow.
    pub fn grow_down_to(&self, address: u64, allowance: &Allowance) -> bool {
        let layout = self.layout.lock();
        if !layout.marks_used.contains(Marks::GROWS_DOWN) || address < LOWEST_ADDRESS {
            return false;
        }
        let grows = |mapping: &MappingInfo| Marks::of(mapping).contains(Marks::GROWS_DOWN);
        let Some(above) = self.space.mapping_from(address).filter(grows) else { return false };
        let start = address - address % PAGE_SIZE;
        let is_clear = |below: MappingInfo| below.protection.is_empty() || grows(&below);
        // Another thread may have been here first.
        above.start <= start
            || (above.end - start <= allowance.stack
                && self.parts(start.saturating_sub(GUARD_GAP)..start).all(is_clear)
                && self.check_growth(&layout, above.start - start, 0, allowance).is_ok()
                && self.extend_down(&above, start))
    }

    fn extend_down(&self, mapping: &MappingInfo, start: u64) -> bool {
        let request = MapRequest {
            address: start,
            size: mapping.start.saturating_sub(start),
            offset: mapping.start,
            flags: MapFlags::ALIKE | MapFlags::EXACT,
            ..MapRequest::default()
        };
        self.raw_map(&request).is_ok()
    }
}
