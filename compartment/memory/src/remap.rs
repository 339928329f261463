//! `mremap`.

use bulkhead_abi::call::{MapFlags, MapRequest};
use bulkhead_base::{Errno, Result};
use bulkhead_vfs::flags;
use linux_raw_sys::general::{MREMAP_DONTUNMAP, MREMAP_FIXED, MREMAP_MAYMOVE};

use crate::map::could_be_backed;
use crate::names;
use crate::space::{pages, round_up};
use crate::{AddressSpace, MmapFlags};

flags! { RemapFlags { MAYMOVE = MREMAP_MAYMOVE, FIXED = MREMAP_FIXED, DONTUNMAP = MREMAP_DONTUNMAP } }

impl AddressSpace {
    pub fn remap(
        &self,
        address: u64,
        old_size: u64,
        new_size: u64,
        flags: RemapFlags,
        destination: u64,
    ) -> Result<u64> {
        let must_move =
            flags.only(RemapFlags::all())?.intersects(RemapFlags::FIXED | RemapFlags::DONTUNMAP);
        let old = pages(address, old_size, Errno::EFAULT)?;
        let (old_size, size) = (
            old.end - old.start,
            round_up(new_size).filter(|&size| size > 0).ok_or(Errno::EINVAL)?,
        );
        let keeps_old = flags.contains(RemapFlags::DONTUNMAP);
        if (must_move && !flags.contains(RemapFlags::MAYMOVE)) || (keeps_old && size != old_size) {
            return Err(Errno::EINVAL);
        }
        if flags.contains(RemapFlags::FIXED) {
            let new = pages(destination, size, Errno::EINVAL)?;
            if new.start < old.end && old.start < new.end {
                return Err(Errno::EINVAL);
            }
        }

        let layout = &*self.layout.lock();
        let mapping = self
            .space
            .mapping_from(address)
            .filter(|info| info.start <= address)
            .ok_or(Errno::EFAULT)?;
        if size <= old_size && !must_move {
            return self.raw_unmap(address + size..old.end).map(|()| address);
        }
        let kept = address..address + old_size.min(size);
        if kept.end > mapping.end {
            return Err(Errno::EFAULT);
        }
        // What follows the vDSO in its Memory is the personality.
        if size > old_size && [names::VDSO, names::CLOCK].contains(&mapping.tag) {
            return Err(Errno::EFAULT);
        }
        if old_size == 0 && !mapping.flags.contains(MapFlags::SHARED) {
            return Err(Errno::EINVAL);
        }
        if !mapping.protection.is_empty() && !could_be_backed(size.saturating_sub(old_size)) {
            return Err(Errno::ENOMEM);
        }

        let alike = |address, size, model, how| MapRequest {
            address,
            size,
            offset: model,
            flags: MapFlags::ALIKE | how,
            ..MapRequest::default()
        };
        if !must_move
            && old.end == mapping.end
            && self
                .raw_map(&alike(
                    old.end,
                    size - old_size,
                    address,
                    MapFlags::EXACT | MapFlags::EXTEND,
                ))
                .is_ok()
        {
            return Ok(address);
        }
        if !flags.contains(RemapFlags::MAYMOVE) {
            return Err(Errno::ENOMEM);
        }
        let (hint, how) = if flags.contains(RemapFlags::FIXED) {
            (destination, MmapFlags::FIXED)
        } else {
            (0, MmapFlags::empty())
        };
        let start = self.place(layout, alike(hint, size, address, MapFlags::empty()), how)?;
        if let Err(errno) = self.raw_move(kept.clone(), start) {
            self.raw_move(start..start + (kept.end - kept.start), address)?;
            self.raw_unmap(start..start + size)?;
            return Err(errno);
        }
        if !keeps_old {
            self.raw_unmap(old)?;
        }
        Ok(start)
    }
}
