//! `mmap`, `munmap`, `mprotect`, `madvise` and `msync`.

use core::ops::Range;

use bulkhead_abi::call::{MapFlags, MapRequest, Protection, Rights};
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::platform::budget;
use bulkhead_base::{Errno, Form, Pages, Result, argument, names};
use bulkhead_task::{Capability, Error};
use bulkhead_vfs::{Backing, MountFlags, OpenFile, View, flags};
use linux_raw_sys::general::*;

use crate::space::{LOWEST_ADDRESS, Layout, pages, round_up};
use crate::{AddressSpace, SOURCES};

flags! { Prot { READ = PROT_READ, WRITE = PROT_WRITE, EXEC = PROT_EXEC } }

flags! {
    MmapFlags [MAP_TYPE: MAP_SHARED, MAP_PRIVATE, MAP_SHARED_VALIDATE] {
        FIXED = MAP_FIXED, ANONYMOUS = MAP_ANONYMOUS, LOW = MAP_32BIT, DENYWRITE = MAP_DENYWRITE,
        EXECUTABLE = MAP_EXECUTABLE, NORESERVE = MAP_NORESERVE, POPULATE = MAP_POPULATE,
        LOCKED = MAP_LOCKED, NONBLOCK = MAP_NONBLOCK, STACK = MAP_STACK, HUGETLB = MAP_HUGETLB,
        FIXED_NOREPLACE = MAP_FIXED_NOREPLACE, GROWSDOWN = MAP_GROWSDOWN,
    }
}

#[derive(Clone, Copy)]
pub struct Advice(u32);

argument!(
    Advice,
    Form::Choice(names![
        MADV_NORMAL,
        MADV_RANDOM,
        MADV_SEQUENTIAL,
        MADV_WILLNEED,
        MADV_DONTNEED,
        MADV_FREE
    ]),
    |value| Advice(value as u32)
);

impl Prot {
    fn protection(self) -> Protection {
        Protection::from_bits_truncate(self.bits())
    }
}

/// Linux's heuristic: only a request that is plainly too large is refused ahead of use. As in a
/// container, it goes by the machine and not by the limit.
pub(crate) fn could_be_backed(size: u64) -> bool {
    size <= SOURCES.node_memory
}

impl AddressSpace {
    /// `file` is the open file and the offset in it, unless the mapping is anonymous.
    pub fn map(
        &self,
        address: u64,
        size: u64,
        prot: Prot,
        flags: MmapFlags,
        file: Option<(&OpenFile, u64)>,
        view: &View,
    ) -> Result<u64> {
        let shared = match flags.bits() & MAP_TYPE {
            MAP_PRIVATE => false,
            MAP_SHARED_VALIDATE
                if file.is_some() && flags.bits() & !(MmapFlags::all().bits() | MAP_TYPE) != 0 =>
            {
                return Err(Errno::EOPNOTSUPP);
            }
            MAP_SHARED => true,
            MAP_SHARED_VALIDATE if file.is_some() => true,
            _ => return Err(Errno::EINVAL),
        };
        // GAP: `MAP_GROWSDOWN` mappings do not grow.
        if size == 0 || flags.contains(MmapFlags::HUGETLB) {
            return Err(Errno::EINVAL);
        }
        let size = round_up(size).filter(|&size| size <= PRIVATE.end).ok_or(Errno::ENOMEM)?;
        let needs_memory = if shared { file.is_none() } else { prot.contains(Prot::WRITE) };
        if needs_memory && !flags.contains(MmapFlags::NORESERVE) && !could_be_backed(size) {
            return Err(Errno::ENOMEM);
        }

        let how = if shared { MapFlags::SHARED } else { MapFlags::empty() };
        let mut request = MapRequest {
            address,
            size,
            protection: prot.protection(),
            flags: how,
            ..MapRequest::default()
        };
        let layout = &mut *self.layout.lock();
        let start = match file {
            Some((file, offset)) => {
                (request.offset, request.tag) =
                    (offset, self.tag_for(&mut layout.files, file.location(), view));
                self.map_file(file, request, |request| self.place(layout, request, flags))
            }
            None => self.map_zeroes(request, |request| self.place(layout, request, flags)),
        }?;
        if flags.intersects(MmapFlags::POPULATE | MmapFlags::LOCKED) {
            // As on Linux, what could not be had now is left to faults.
            let _ = self.space.populate(start..start + size);
        }
        Ok(start)
    }

    /// Decides where the mapping goes, and makes it.
    pub(crate) fn place(
        &self,
        layout: &Layout,
        request: MapRequest,
        flags: MmapFlags,
    ) -> Result<u64> {
        let at = |address, how| {
            self.raw_map(&MapRequest { address, flags: request.flags | how, ..request })
        };
        if flags.intersects(MmapFlags::FIXED | MmapFlags::FIXED_NOREPLACE) {
            if pages(request.address, request.size, Errno::ENOMEM)?.start < LOWEST_ADDRESS {
                return Err(Errno::EPERM);
            }
            let replaces = !flags.contains(MmapFlags::FIXED_NOREPLACE);
            return Ok(at(
                request.address,
                if replaces { MapFlags::REPLACE } else { MapFlags::EXACT },
            )?);
        }
        let hint = request.address - request.address % PAGE_SIZE;
        if hint != 0
            && let Ok(start) = at(hint.max(LOWEST_ADDRESS), MapFlags::EXACT)
        {
            return Ok(start);
        }
        let top = if flags.contains(MmapFlags::LOW) { 1 << 31 } else { layout.mapping_top };
        Ok(at(top, MapFlags::empty())?)
    }

    fn map_zeroes(
        &self,
        request: MapRequest,
        place: impl FnOnce(MapRequest) -> Result<u64>,
    ) -> Result<u64> {
        if !request.flags.contains(MapFlags::SHARED) {
            return place(MapRequest { offset: 0, tag: 0, ..request });
        }
        let pages = Pages::new()
            .and_then(|pages| pages.resize(request.size).map(|()| pages))
            .map_err(|_| Errno::ENOMEM)?;
        place(MapRequest {
            memory: pages.memory().handle(),
            offset: 0,
            tag: crate::names::SHARED_ZEROES,
            ..request
        })
    }

    pub(crate) fn map_file(
        &self,
        file: &OpenFile,
        request: MapRequest,
        place: impl FnOnce(MapRequest) -> Result<u64>,
    ) -> Result<u64> {
        let shared = request.flags.contains(MapFlags::SHARED);
        if request.offset.checked_add(request.size).is_none_or(|end| end > i64::MAX as u64) {
            return Err(Errno::EOVERFLOW);
        }
        if !file.is_readable()
            || (shared && request.protection.contains(Protection::WRITE) && !file.is_writable())
        {
            return Err(Errno::EACCES);
        }
        let no_code = file.location().mount_flags().contains(MountFlags::NOEXEC);
        if no_code && request.protection.contains(Protection::EXECUTE) {
            return Err(Errno::EPERM);
        }
        // A handle's rights bound the mapping for good, which is what holds `mprotect` back.
        let mut rights = Rights::READ;
        rights.set(Rights::WRITE, file.is_writable() || !shared);
        rights.set(Rights::EXECUTE, !no_code);
        let memory = match file.backing(shared && file.is_writable())? {
            Backing::Zero => return self.map_zeroes(request, place),
            Backing::Pages(pages) if rights.contains(Rights::WRITE | Rights::EXECUTE) => {
                return place(MapRequest { memory: pages.memory().handle(), ..request });
            }
            Backing::Pages(pages) => pages.memory().duplicate(rights)?,
            Backing::Image { offset, size } => {
                SOURCES.image.slice(budget(), offset, size.next_multiple_of(PAGE_SIZE))?
            }
        };
        place(MapRequest { memory: memory.handle(), ..request })
    }

    pub fn unmap(&self, address: u64, size: u64) -> Result<()> {
        let range = Some(pages(address, size, Errno::EINVAL)?)
            .filter(|range| !range.is_empty())
            .ok_or(Errno::EINVAL)?;
        let _layout = self.layout.lock();
        self.raw_unmap(range)
    }

    pub fn protect(&self, address: u64, size: u64, prot: Prot) -> Result<()> {
        let range = pages(address, size, Errno::ENOMEM)?;
        let protection = prot.only(Prot::all())?.protection();
        let _layout = self.layout.lock();
        match range.start {
            _ if range.is_empty() => Ok(()),
            0 => Err(Errno::ENOMEM),
            _ => self.raw_protect(range, protection),
        }
    }

    fn check_mapped(&self, range: &Range<u64>) -> Result<()> {
        let mut covered = range.start;
        while covered < range.end {
            let next = self.space.mapping_from(covered).filter(|info| info.start <= covered);
            covered = next.ok_or(Error::Unmapped)?.end;
        }
        Ok(())
    }

    pub fn advise(&self, address: u64, size: u64, advice: Advice) -> Result<()> {
        let range = pages(address, size, Errno::ENOMEM)?;
        let _layout = self.layout.lock();
        match advice.0 {
            MADV_DONTNEED | MADV_FREE if range.start > 0 => self.raw_discard(range.clone())?,
            // Hints, which Linux is free to ignore too. There are no core dumps.
            MADV_DONTNEED | MADV_FREE | MADV_NORMAL | MADV_RANDOM | MADV_SEQUENTIAL
            | MADV_WILLNEED | MADV_DONTDUMP | MADV_DODUMP | MADV_COLD | MADV_PAGEOUT => {}
            // GAP: `MADV_REMOVE`, `MADV_DONTFORK`, `MADV_WIPEONFORK` and `MADV_POPULATE_*`.
            _ => return Err(Errno::EINVAL),
        }
        self.check_mapped(&range)
    }

    /// A shared mapping is the file's own pages, so there is never anything to write back.
    pub fn synchronise(&self, address: u64, size: u64, flags: u32) -> Result<()> {
        if flags & !(MS_ASYNC | MS_SYNC | MS_INVALIDATE) != 0
            || flags & (MS_ASYNC | MS_SYNC) == MS_ASYNC | MS_SYNC
        {
            return Err(Errno::EINVAL);
        }
        self.check_mapped(&pages(address, size, Errno::ENOMEM)?)
    }
}
