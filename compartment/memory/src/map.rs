//! `mmap` and `munmap`.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_abi::call::{MapFlags, MapRequest, Protection, Rights};
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::{Errno, Result};
use bulkhead_task::{Capability, Memory};
use bulkhead_vfs::{Backing, MountFlags, OpenFile, flags};
use linux_raw_sys::general::*;

use crate::space::{LOWEST_ADDRESS, Layout, pages, round_up};
use crate::{AddressSpace, Allowance, Marks, Object, Prot, SOURCES, SharedMemory};

flags! {
    MmapFlags [MAP_TYPE: MAP_SHARED, MAP_PRIVATE, MAP_SHARED_VALIDATE] {
        FIXED = MAP_FIXED, ANONYMOUS = MAP_ANONYMOUS, LOW = MAP_32BIT, DENYWRITE = MAP_DENYWRITE,
        EXECUTABLE = MAP_EXECUTABLE, NORESERVE = MAP_NORESERVE, POPULATE = MAP_POPULATE,
        LOCKED = MAP_LOCKED, NONBLOCK = MAP_NONBLOCK, STACK = MAP_STACK, HUGETLB = MAP_HUGETLB,
        FIXED_NOREPLACE = MAP_FIXED_NOREPLACE, GROWSDOWN = MAP_GROWSDOWN,
    }
}

/// Linux's heuristic: only a request that is plainly too large is refused ahead of use. As in a
/// container, it goes by the machine and not by the limit.
pub(crate) fn could_be_backed(size: u64) -> bool {
    size <= SOURCES.node_memory
}

/// What a new mapping is to show.
#[derive(Default)]
pub(crate) struct Source {
    pub object: Option<Object>,
    /// The request may name this handle, whose rights bound the mapping for good.
    _narrowed: Option<Memory>,
}

impl Source {
    /// Makes `request` ask for the object.
    pub fn of(object: Object, request: &mut MapRequest) -> Result<Self> {
        request.tag |= Marks::OBJECT.bits();
        let (memory, is_writable) = match &object {
            Object::File(file, _) => return Self::of_file(file, request),
            Object::Shared { memory, is_writable } => (memory.pages.memory(), *is_writable),
        };
        let narrow = || memory.duplicate(Rights::READ | Rights::EXECUTE);
        let narrowed = (!is_writable).then(narrow).transpose()?;
        request.memory = narrowed.as_ref().unwrap_or(memory).handle();
        Ok(Source { object: Some(object), _narrowed: narrowed })
    }

    fn of_zeroes(request: &mut MapRequest) -> Result<Self> {
        request.offset = 0;
        request.tag &= !Marks::OBJECT.bits();
        if !request.flags.contains(MapFlags::SHARED) {
            return Ok(Source::default());
        }
        let memory = SharedMemory::new(request.size, None)?;
        Self::of(Object::Shared { memory, is_writable: true }, request)
    }

    fn of_file(file: &Arc<OpenFile>, request: &mut MapRequest) -> Result<Self> {
        let shared = request.flags.contains(MapFlags::SHARED);
        if request.offset.checked_add(request.size).is_none_or(|end| end > i64::MAX as u64) {
            return Err(Errno::EOVERFLOW);
        }
        let writes = shared && request.protection.contains(Protection::WRITE);
        if !file.is_readable() || (writes && !file.is_writable()) {
            return Err(Errno::EACCES);
        }
        let no_code = file.location().mount_flags().contains(MountFlags::NOEXEC);
        if no_code && request.protection.contains(Protection::EXECUTE) {
            return Err(Errno::EPERM);
        }
        if shared {
            file.prepare_to_share()?;
        }
        let (may_write, backing) = match file.backing(shared && file.is_writable()) {
            // A file that is sealed against writing can still be mapped, but never to write.
            Err(Errno::EPERM) if shared && !writes => (false, file.backing(false)?),
            backing => (file.is_writable() || !shared, backing?),
        };
        if writes {
            file.note_stores();
        }
        let mut rights = Rights::READ;
        rights.set(Rights::WRITE, may_write);
        rights.set(Rights::EXECUTE, !no_code);
        let (narrowed, pages) = match backing {
            Backing::Zero => return Self::of_zeroes(request),
            Backing::Pages(pages) if may_write && !no_code => (None, Some(pages)),
            Backing::Pages(pages) => (Some(pages.memory().duplicate(rights)?), Some(pages)),
            Backing::Image { image, offset, size } => {
                (Some(SOURCES.slice(image, offset, size)?), None)
            }
        };
        let memory = narrowed.as_ref().or_else(|| pages.as_ref().map(|pages| pages.memory()));
        request.memory = memory.ok_or(Errno::ENODEV)?.handle();
        Ok(Source { object: Some(Object::File(file.clone(), pages)), _narrowed: narrowed })
    }
}

impl AddressSpace {
    /// `file` is the open file and the offset in it, unless the mapping is anonymous.
    pub fn map(
        &self,
        address: u64,
        size: u64,
        prot: Prot,
        flags: MmapFlags,
        file: Option<(Arc<OpenFile>, u64)>,
        allowance: &Allowance,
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
        if size == 0 || (flags.contains(MmapFlags::GROWSDOWN) && (shared || file.is_some())) {
            return Err(Errno::EINVAL);
        }
        if flags.contains(MmapFlags::HUGETLB) {
            // The pool of huge pages is empty, and no file lies in it.
            return Err(if file.is_some() { Errno::EINVAL } else { Errno::ENOMEM });
        }
        let size = round_up(size).filter(|&size| size <= PRIVATE.end).ok_or(Errno::ENOMEM)?;
        let needs_memory = if shared { file.is_none() } else { prot.contains(Prot::WRITE) };
        if needs_memory && !flags.contains(MmapFlags::NORESERVE) && !could_be_backed(size) {
            return Err(Errno::ENOMEM);
        }
        if flags.contains(MmapFlags::LOCKED) {
            allowance.check_may_lock()?;
        }
        let mut request = MapRequest {
            address,
            size,
            offset: file.as_ref().map_or(0, |(_, offset)| *offset),
            protection: prot.protection(),
            flags: if shared { MapFlags::SHARED } else { MapFlags::empty() },
            ..MapRequest::default()
        };
        // This may wait for a file's server, which may need the layout.
        let source = match file {
            Some((file, _)) => Source::of(Object::File(file, None), &mut request),
            None => Source::of_zeroes(&mut request),
        }?;
        self.add(&mut self.layout.lock(), request, flags, source, allowance)
    }

    /// Makes a new mapping within the process's limits.
    pub(crate) fn add(
        &self,
        layout: &mut Layout,
        mut request: MapRequest,
        flags: MmapFlags,
        source: Source,
        allowance: &Allowance,
    ) -> Result<u64> {
        let mut marks = Marks::from_bits_retain(request.tag) | layout.future_locks;
        marks.set(Marks::GROWS_DOWN, flags.contains(MmapFlags::GROWSDOWN));
        if flags.contains(MmapFlags::LOCKED) {
            marks |= Marks::LOCKED;
        }
        layout.marks_used |= marks;
        request.tag = marks.bits();
        self.check_room_for(layout, &request, flags.contains(MmapFlags::FIXED), allowance)?;
        let start = self.place(layout, request, flags, source.object)?;
        let populates = flags & (MmapFlags::POPULATE | MmapFlags::NONBLOCK) == MmapFlags::POPULATE;
        if populates || marks & Marks::LOCKS == Marks::LOCKED {
            // As on Linux, what could not be had now is left to faults.
            let _ = self.space.populate(start..start + request.size);
        }
        Ok(start)
    }

    /// Decides where the mapping goes, and makes it.
    pub(crate) fn place(
        &self,
        layout: &mut Layout,
        request: MapRequest,
        flags: MmapFlags,
        object: Option<Object>,
    ) -> Result<u64> {
        let at = |address, how| {
            self.raw_map(&MapRequest { address, flags: request.flags | how, ..request })
        };
        if object.is_some() {
            layout.objects.reserve()?;
        }
        if flags.intersects(MmapFlags::FIXED | MmapFlags::FIXED_NOREPLACE) {
            let range = pages(request.address, request.size, Errno::ENOMEM)?;
            if range.start < LOWEST_ADDRESS {
                return Err(Errno::EPERM);
            }
            layout.objects.reserve_to_clear(&range)?;
            let replaces = !flags.contains(MmapFlags::FIXED_NOREPLACE);
            at(range.start, if replaces { MapFlags::REPLACE } else { MapFlags::EXACT })?;
            layout.objects.set(range, object);
            return Ok(request.address);
        }
        let is_low = flags.contains(MmapFlags::LOW);
        let top = if is_low { 1 << 31 } else { layout.mapping_top };
        let hint = Some(request.address - request.address % PAGE_SIZE)
            .filter(|&hint| hint != 0 && !(is_low && hint.saturating_add(request.size) > top));
        let start = match hint.map(|hint| at(hint.max(LOWEST_ADDRESS), MapFlags::EXACT)) {
            Some(Ok(start)) => start,
            _ => at(top, MapFlags::empty())?,
        };
        if object.is_some() {
            layout.objects.set(start..start + request.size, object);
        }
        Ok(start)
    }

    pub fn unmap(&self, address: u64, size: u64) -> Result<()> {
        let range = Some(pages(address, size, Errno::EINVAL)?).filter(|range| !range.is_empty());
        let (range, mut layout) = (range.ok_or(Errno::EINVAL)?, self.layout.lock());
        let served = self.note_stores(&layout, &range);
        let removed = self.remove(&mut layout, range);
        drop(layout);
        // Only `msync` and `fsync` report that a file could not be written.
        served.into_iter().for_each(|(file, part)| _ = file.write_back(part));
        removed
    }

    /// Tells each file that the program may have changed through this range. Returns the parts of
    /// those that have a server, to be written back once the layout is unlocked.
    pub(crate) fn note_stores(
        &self,
        layout: &Layout,
        range: &Range<u64>,
    ) -> Vec<(Arc<OpenFile>, Range<u64>)> {
        let mut served = Vec::new();
        if !layout.objects.show_writable_file(range) {
            return served;
        }
        for part in self.parts(range.clone()).filter(|it| it.flags.contains(MapFlags::SHARED)) {
            let Some(Object::File(file, _)) = layout.object_of(&part) else { continue };
            if part.protection.contains(Protection::WRITE) {
                file.note_stores();
            }
            if file.is_served() {
                served.push((file.clone(), part.offset..part.offset + (part.end - part.start)));
            }
        }
        served
    }

    pub(crate) fn remove(&self, layout: &mut Layout, range: Range<u64>) -> Result<()> {
        layout.objects.reserve_to_clear(&range)?;
        self.raw_unmap(range.clone())?;
        layout.objects.set(range, None);
        Ok(())
    }
}
