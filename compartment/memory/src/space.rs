//! The address space itself.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::Any;
use core::ops::Range;

use bulkhead_abi::call::{MapFlags, MapRequest, MappingInfo, Protection};
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::platform::budget;
use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_task::{Error, Space};
use bulkhead_vfs::Location;

use crate::labels::Labels;
use crate::objects::Objects;
use crate::{Marks, Object};

/// Linux's usual `vm.mmap_min_addr`.
pub const LOWEST_ADDRESS: u64 = 0x1_0000;
pub(crate) const READ_WRITE: Protection = Protection::READ.union(Protection::WRITE);

pub struct AddressSpace {
    pub space: Space,
    pub executable: Location,
    /// Whatever native asynchronous I/O keeps. It ends with the address space, and a fork has none.
    pub aio_contexts: Mutex<Option<Box<dyn Any + Send>>>,
    /// Held for every change to the mappings.
    pub(crate) layout: Mutex<Layout>,
}

#[derive(Clone, Default)]
pub(crate) struct Layout {
    pub landmarks: Landmarks,
    /// Mappings without an address of their own go below this.
    pub mapping_top: u64,
    /// All that the first thread's stack may grow to.
    pub stack: Range<u64>,
    pub objects: Objects,
    pub labels: Labels,
    /// No mapping has a mark that is not among these, so most work on marks can be skipped.
    pub marks_used: Marks,
    /// What `mlockall` gives each new mapping.
    pub future_locks: Marks,
}

impl Layout {
    pub fn object_of(&self, mapping: &MappingInfo) -> Option<&Object> {
        Marks::of(mapping).contains(Marks::OBJECT).then(|| self.objects.at(mapping.start))?
    }
}

#[derive(Clone, Default)]
pub struct Landmarks {
    pub code: Range<u64>,
    pub data: Range<u64>,
    pub heap: Range<u64>,
    pub stack: u64,
    pub arguments: Range<u64>,
    pub environment: Range<u64>,
    /// As the program was given it.
    pub auxiliary_vector: Option<Arc<[u8]>>,
}

pub(crate) fn round_up(size: u64) -> Option<u64> {
    size.checked_next_multiple_of(PAGE_SIZE)
}

/// The pages from an aligned address. `beyond` is the error for any that a program cannot have.
pub(crate) fn pages(address: u64, size: u64, beyond: Errno) -> Result<Range<u64>> {
    if !address.is_multiple_of(PAGE_SIZE) {
        return Err(Errno::EINVAL);
    }
    let end = round_up(size).and_then(|size| address.checked_add(size));
    Ok(address..end.filter(|&end| end <= PRIVATE.end).ok_or(beyond)?)
}

impl AddressSpace {
    /// For a process that the personality plays. It holds only what `/proc` shows as its arguments.
    pub fn without_program(arguments: &[u8], executable: Location) -> Result<Self> {
        let range = LOWEST_ADDRESS..LOWEST_ADDRESS + arguments.len() as u64;
        let landmarks = Landmarks { arguments: range, ..Landmarks::default() };
        let layout = Mutex::new(Layout { landmarks, ..Layout::default() });
        let memory = AddressSpace {
            space: Space::new(&budget())?,
            executable,
            aio_contexts: Mutex::default(),
            layout,
        };
        memory.raw_map(&MapRequest {
            address: LOWEST_ADDRESS,
            size: PAGE_SIZE,
            protection: READ_WRITE,
            flags: MapFlags::EXACT,
            ..MapRequest::default()
        })?;
        memory.write(LOWEST_ADDRESS, arguments).map(|()| memory)
    }

    pub fn fork(&self) -> Result<Self> {
        let layout = self.layout.lock();
        let space = self.space.copy_on_write(&budget())?;
        let executable = self.executable.clone();
        let copy = AddressSpace {
            space,
            executable,
            aio_contexts: Mutex::default(),
            layout: Mutex::new(layout.clone()),
        };
        let marks = layout.marks_used | layout.future_locks;
        if marks.intersects(Marks::LOCKED | Marks::DONT_FORK | Marks::WIPE_ON_FORK) {
            copy.disinherit()?;
        }
        Ok(copy)
    }

    pub fn landmarks(&self) -> Landmarks {
        self.layout.lock().landmarks.clone()
    }

    // No reference points into a program's range, and a private Space holds nothing else. That
    // makes the next few safe.

    pub(crate) fn raw_map(&self, request: &MapRequest) -> bulkhead_task::Result<u64> {
        // SAFETY: see above.
        unsafe { self.space.map(request) }
    }

    pub(crate) fn raw_unmap(&self, range: Range<u64>) -> Result<()> {
        // SAFETY: see above.
        Ok(unsafe {
            self.space.unmap(range.start.max(PRIVATE.start)..range.end.max(PRIVATE.start))
        }?)
    }

    pub(crate) fn raw_protect(&self, range: Range<u64>, protection: Protection) -> Result<()> {
        // SAFETY: see above.
        Ok(unsafe { self.space.protect(range, protection) }?)
    }

    pub(crate) fn raw_discard(&self, range: Range<u64>) -> Result<()> {
        // SAFETY: see above.
        Ok(unsafe { self.space.discard(range) }?)
    }

    pub(crate) fn raw_move(&self, range: Range<u64>, destination: u64) -> Result<()> {
        // SAFETY: see above.
        Ok(unsafe { self.space.move_pages(range, destination) }?)
    }

    /// Works from any thread, whichever Space that is in.
    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        if address.checked_add(bytes.len() as u64).is_none_or(|end| end > PRIVATE.end) {
            return Err(Errno::EFAULT);
        }
        // SAFETY: the range lies in the program.
        unsafe { self.space.write(address, bytes) }.map_err(|error| match error {
            Error::NoMemory => Errno::ENOMEM,
            _ => Errno::EFAULT,
        })
    }
}
