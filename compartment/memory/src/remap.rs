//! `mremap` and `remap_file_pages`.

use core::ops::Range;

use bulkhead_abi::call::{MapFlags, MapRequest, MappingInfo};
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Errno, Result};
use bulkhead_vfs::flags;
use linux_raw_sys::general::{MREMAP_DONTUNMAP, MREMAP_FIXED, MREMAP_MAYMOVE};

use crate::map::{Source, could_be_backed};
use crate::space::{Layout, pages, round_up};
use crate::{AddressSpace, Allowance, Marks, MmapFlags};

flags! { RemapFlags { MAYMOVE = MREMAP_MAYMOVE, FIXED = MREMAP_FIXED, DONTUNMAP = MREMAP_DONTUNMAP } }

/// A request for what the mapping would be at `address`, with no Memory.
fn request_like(mapping: &MappingInfo, address: u64, size: u64) -> MapRequest {
    let MappingInfo { protection, flags, tag, .. } = *mapping;
    MapRequest { address, size, protection, flags, tag, ..MapRequest::default() }
}

/// A request for a mapping that goes on from the one at `model`.
fn sequel(model: u64, address: u64, size: u64, how: MapFlags) -> MapRequest {
    let flags = MapFlags::ALIKE | how;
    MapRequest { address, size, offset: model, flags, ..MapRequest::default() }
}

impl AddressSpace {
    pub fn remap(
        &self,
        address: u64,
        old_size: u64,
        new_size: u64,
        flags: RemapFlags,
        destination: u64,
        allowance: &Allowance,
    ) -> Result<u64> {
        let must_move =
            flags.only(RemapFlags::all())?.intersects(RemapFlags::FIXED | RemapFlags::DONTUNMAP);
        let old = pages(address, old_size, Errno::EFAULT)?;
        let old_size = old.end - old.start;
        let size = round_up(new_size).filter(|&size| size > 0).ok_or(Errno::EINVAL)?;
        let keeps_old = flags.contains(RemapFlags::DONTUNMAP);
        if (must_move && !flags.contains(RemapFlags::MAYMOVE)) || (keeps_old && size != old_size) {
            return Err(Errno::EINVAL);
        }
        if must_move {
            let new = pages(destination, size, Errno::EINVAL)?;
            if new.start < old.end && old.start < new.end {
                return Err(Errno::EINVAL);
            }
        }

        let layout = &mut *self.layout.lock();
        let mapping = self.mapping_at(address).ok_or(Errno::EFAULT)?;
        if size <= old_size && !must_move {
            return self.remove(layout, address + size..old.end).map(|()| address);
        }
        let (kept, marks) = (address..address + old_size.min(size), Marks::of(&mapping));
        let added = if keeps_old { size } else { size.saturating_sub(old_size) };
        // What follows the vDSO in its Memory is the personality.
        if kept.end > mapping.end || (added > 0 && marks.intersects(Marks::SPECIAL)) {
            return Err(Errno::EFAULT);
        }
        if old_size == 0 && !mapping.flags.contains(MapFlags::SHARED) {
            return Err(Errno::EINVAL);
        }
        let may_need_memory = !mapping.protection.is_empty() && !marks.contains(Marks::OBJECT);
        if pages(0, size, Errno::ENOMEM).is_err() || (may_need_memory && !could_be_backed(added)) {
            return Err(Errno::ENOMEM);
        }
        self.check_room_for(layout, &request_like(&mapping, 0, added), false, allowance)?;

        let start = if !must_move && self.extend(layout, &mapping, old.end, added) {
            address
        } else if flags.contains(RemapFlags::MAYMOVE) {
            let how = if flags.contains(RemapFlags::FIXED) {
                MmapFlags::FIXED
            } else {
                MmapFlags::empty()
            };
            let request =
                sequel(address, if must_move { destination } else { 0 }, size, MapFlags::empty());
            let start = self.move_away(layout, &mapping, kept.clone(), request, how)?;
            if keeps_old {
                let left = MappingInfo { start: old.start, end: old.end, ..mapping };
                self.mark(layout, &left, Marks::LOCKS, Marks::empty())?;
            } else {
                self.remove(layout, old)?;
            }
            start
        } else {
            return Err(Errno::ENOMEM);
        };
        if marks & Marks::LOCKS == Marks::LOCKED {
            let _ = self.space.populate(start + (kept.end - kept.start)..start + size);
        }
        Ok(start)
    }

    /// Grows a mapping where it is, if it ends at `end` and there is room.
    fn extend(&self, layout: &mut Layout, mapping: &MappingInfo, end: u64, size: u64) -> bool {
        let object = layout.object_of(mapping).cloned();
        let request = sequel(mapping.start, end, size, MapFlags::EXTEND);
        let is_extended = end == mapping.end
            && self.place(layout, request, MmapFlags::FIXED_NOREPLACE, object).is_ok();
        if is_extended {
            layout.objects.join_at(end);
        }
        is_extended
    }

    /// Makes the new mapping, and takes the pages there.
    fn move_away(
        &self,
        layout: &mut Layout,
        mapping: &MappingInfo,
        pages: Range<u64>,
        request: MapRequest,
        how: MmapFlags,
    ) -> Result<u64> {
        let start = self.place(layout, request, how, layout.object_of(mapping).cloned())?;
        if let Err(errno) = self.raw_move(pages.clone(), start) {
            self.raw_move(start..start + (pages.end - pages.start), pages.start)?;
            self.remove(layout, start..start + request.size)?;
            return Err(errno);
        }
        Ok(start)
    }

    /// Makes a part of a shared mapping show its object from the page numbered `first` on.
    pub fn rearrange(&self, address: u64, size: u64, first: u64) -> Result<()> {
        let range = pages(address - address % PAGE_SIZE, size - size % PAGE_SIZE, Errno::EINVAL)?;
        let layout = &mut *self.layout.lock();
        let is_shared = |mapping: &MappingInfo| mapping.flags.contains(MapFlags::SHARED);
        let mapping = self.mapping_at(range.start).filter(is_shared).ok_or(Errno::EINVAL)?;
        let object =
            layout.object_of(&mapping).filter(|_| !range.is_empty()).ok_or(Errno::EINVAL)?;
        let nature = |part: &MappingInfo| (part.protection, part.flags, part.tag);
        let check = &mut |part: &MappingInfo| {
            let shows_it = layout.object_of(part).is_some_and(|other| other.is(object));
            (shows_it && nature(part) == nature(&mapping)).then_some(()).ok_or(Errno::EINVAL)
        };
        self.for_each_part(range.clone(), check).map_err(|_| Errno::EINVAL)?;
        let mut request = request_like(&mapping, range.start, range.end - range.start);
        request.offset = first.checked_mul(PAGE_SIZE).ok_or(Errno::EINVAL)?;
        let source = Source::of(object.clone(), &mut request)?;
        self.place(layout, request, MmapFlags::FIXED, source.object).map(drop)
    }
}
