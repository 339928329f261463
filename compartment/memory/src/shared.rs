//! Memory that processes share without a file: System V's segments, and anonymous shared mappings.

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::call::{MapFlags, MapRequest};
use bulkhead_base::{Errno, Pages, Result};

use crate::map::{Source, could_be_backed};
use crate::space::round_up;
use crate::{AddressSpace, Allowance, MmapFlags, Object, Prot};

pub struct SharedMemory {
    pub(crate) pages: Pages,
    /// In whole pages.
    pub size: u64,
    /// What `/proc` gives as its inode: a segment's id.
    pub number: u64,
    /// That of a segment.
    pub key: Option<i32>,
}

impl SharedMemory {
    /// `segment` is an id and a key.
    pub fn new(size: u64, segment: Option<(i32, i32)>) -> Result<Arc<Self>> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
        let size = round_up(size).ok_or(Errno::ENOMEM)?;
        let pages = Pages::new().and_then(|pages| pages.resize(size).map(|()| pages));
        Ok(Arc::new(Self {
            pages: pages.map_err(|_| Errno::ENOMEM)?,
            size,
            number: segment.map_or_else(|| NEXT_NUMBER.fetch_add(1, Relaxed), |(id, _)| id as u64),
            key: segment.map(|(_, key)| key),
        }))
    }

    pub fn could_be_backed(size: u64) -> bool {
        could_be_backed(size)
    }

    pub fn resident(&self) -> u64 {
        self.pages.committed()
    }
}

impl AddressSpace {
    /// Maps all of a segment.
    pub fn attach(
        &self,
        memory: Arc<SharedMemory>,
        address: u64,
        prot: Prot,
        flags: MmapFlags,
        allowance: &Allowance,
    ) -> Result<u64> {
        let mut request = MapRequest {
            address,
            size: memory.size,
            protection: prot.protection(),
            flags: MapFlags::SHARED,
            ..MapRequest::default()
        };
        let object = Object::Shared { memory, is_writable: prot.contains(Prot::WRITE) };
        let source = Source::of(object, &mut request)?;
        self.add(&mut self.layout.lock(), request, flags, source, allowance)
    }

    /// Unmaps what is left of the segment that was attached at `address`, and returns that segment.
    pub fn detach(&self, address: u64) -> Result<Arc<SharedMemory>> {
        let layout = &mut *self.layout.lock();
        let mut detached: Option<Arc<SharedMemory>> = None;
        for part in self.parts(address..u64::MAX) {
            if detached.as_ref().is_some_and(|segment| part.start - address >= segment.size) {
                break;
            }
            if let Some(Object::Shared { memory, .. }) = layout.objects.at(part.start).cloned()
                && memory.key.is_some()
                && part.start - address == part.offset
                && Arc::ptr_eq(detached.get_or_insert_with(|| memory.clone()), &memory)
            {
                self.remove(layout, part.start..part.end)?;
            }
        }
        detached.ok_or(Errno::EINVAL)
    }

    /// How many times it is mapped here.
    pub fn attachments(&self, segment: &SharedMemory) -> u64 {
        let shows_it = |object: &Object| matches!(object, Object::Shared { memory, .. } if core::ptr::eq(&**memory, segment));
        self.layout.lock().objects.iter().filter(|span| shows_it(&span.object)).count() as u64
    }
}
