//! A Domain's capability table.
//!
//! A handle is a slot's index and its generation, which changes whenever the slot is emptied. The
//! table grows only in [`Handles::reserve`], so receiving a capability never allocates.

use bulkhead_kernel_abi::call::{Error, Handle, HandleInfo, Rights};

use super::{Budget, Capability, Kind};
use crate::pages::Ref;
use crate::tree::{Node, Tree};
use crate::{Result, in_batches, require};

const CHUNK: usize = 32;
const INDEX_BITS: u32 = 24;

struct Slot {
    /// Never zero, so that no handle is.
    generation: u32,
    /// The rights, or the next free slot's index.
    detail: u32,
    capability: Option<Capability>,
}

type Chunk = (u32, [Slot; CHUNK]);

pub struct Handles {
    chunks: Tree<Chunk>,
    capacity: u32,
    first_free: u32,
    free: u32,
    closed: bool,
}

impl Handles {
    pub const EMPTY: Handles =
        Handles { chunks: Tree::new(), capacity: 0, first_free: 0, free: 0, closed: false };

    #[inline]
    fn slot(&mut self, index: u32) -> Option<&mut Slot> {
        Some(&mut self.chunks.get_mut(index / CHUNK as u32)?.1[index as usize % CHUNK])
    }

    #[inline]
    fn find(&mut self, handle: Handle) -> Result<&mut Slot> {
        let slot = self.slot(handle.0 as u32 % (1 << INDEX_BITS));
        let current = |slot: &&mut Slot| {
            u64::from(slot.generation) == handle.0 >> INDEX_BITS && slot.capability.is_some()
        };
        slot.filter(current).ok_or(Error::BadHandle.into())
    }

    /// The capability and all of its rights, which must include `needed`.
    #[inline]
    pub fn look(&mut self, handle: Handle, needed: Rights) -> Result<(&Capability, Rights)> {
        let slot = self.find(handle)?;
        let rights = Rights::from_bits_retain(slot.detail);
        require(rights.contains(needed), Error::Denied)?;
        Ok((slot.capability.as_ref().ok_or(Error::BadHandle)?, rights))
    }

    #[inline]
    pub fn get<T: Kind>(&mut self, handle: Handle, needed: Rights) -> Result<(Ref<T>, Rights)> {
        let (capability, rights) = self.look(handle, needed)?;
        Ok((T::unwrap(capability).ok_or(Error::WrongKind)?.clone(), rights))
    }

    pub fn duplicate(&mut self, handle: Handle, needed: Rights) -> Result<(Capability, Rights)> {
        let (capability, rights) = self.look(handle, needed)?;
        Ok((capability.duplicate().ok_or(Error::WrongKind)?, rights))
    }

    pub fn has_room_for(&self, count: u32) -> Result<()> {
        require(!self.closed, Error::Dead)?;
        require(self.free >= count, Error::LimitReached)
    }

    pub fn reserve(&mut self, count: u32, budget: &Ref<Budget>) -> Result<()> {
        require(!self.closed, Error::Dead)?;
        in_batches(|| {
            if self.free >= count {
                return Ok(false);
            }
            require(self.capacity < 1 << INDEX_BITS, Error::LimitReached)?;
            let first = self.capacity;
            let free_slot = |offset| Slot {
                generation: 1,
                detail: first + offset as u32 + 1,
                capability: None,
            };
            let mut chunk =
                Node::new(budget, (first / CHUNK as u32, core::array::from_fn(free_slot)))?;
            chunk.1[CHUNK - 1].detail = core::mem::replace(&mut self.first_free, first);
            self.chunks.insert(chunk);
            self.capacity += CHUNK as u32;
            self.free += CHUNK as u32;
            Ok(true)
        })
    }

    pub fn insert(&mut self, capability: Capability, rights: Rights) -> Result<Handle> {
        self.has_room_for(1)?;
        let index = self.first_free;
        let slot = self.slot(index).ok_or(Error::Dead)?;
        slot.capability = Some(capability);
        let handle = Handle(u64::from(slot.generation) << INDEX_BITS | u64::from(index));
        self.first_free = core::mem::replace(&mut slot.detail, rights.bits());
        self.free -= 1;
        Ok(handle)
    }

    pub fn replace(
        &mut self,
        handle: Handle,
        capability: Capability,
        rights: Rights,
    ) -> Result<()> {
        let slot = self.find(handle)?;
        (slot.capability, slot.detail) = (Some(capability), rights.bits());
        Ok(())
    }

    pub fn remove(&mut self, handle: Handle) -> Result<Capability> {
        let next_free = self.first_free;
        let slot = self.find(handle)?;
        (slot.generation, slot.detail) = (slot.generation % u32::MAX + 1, next_free);
        let capability = slot.capability.take().ok_or(Error::BadHandle)?;
        self.first_free = handle.0 as u32 % (1 << INDEX_BITS);
        self.free += 1;
        Ok(capability)
    }

    /// The first handle from `index` to the end of its chunk, or else where the next chunk starts.
    pub fn describe_in_chunk(
        &mut self,
        index: u32,
    ) -> Result<core::result::Result<HandleInfo, u32>> {
        let (number, slots) = self.chunks.get_mut(index / CHUNK as u32).ok_or(Error::OutOfRange)?;
        let describe = |(index, slot): (u32, &Slot)| {
            let handle = Handle(u64::from(slot.generation) << INDEX_BITS | u64::from(index));
            let rights = Rights::from_bits_retain(slot.detail);
            Some(HandleInfo { handle, index, rights, ..slot.capability.as_ref()?.describe() })
        };
        Ok((index..)
            .zip(&slots[index as usize % CHUNK..])
            .find_map(describe)
            .ok_or((*number + 1) * CHUNK as u32))
    }

    /// Drops one chunk of capabilities, and admits no more. False once the table is empty.
    pub fn close_some(&mut self) -> bool {
        self.closed = true;
        self.chunks.remove_first().is_some()
    }

    /// Adds one more chunk of `original` to this unfinished copy. False once all are there.
    pub fn copy_some(
        &mut self,
        original: &Handles,
        budget: &Ref<Budget>,
        mut translate: impl FnMut(&Capability, Rights) -> Result<Capability>,
    ) -> Result<bool> {
        require(!self.closed, Error::Dead)?;
        let Some((number, slots)) = original.chunks.first_from(self.capacity / CHUNK as u32) else {
            (self.first_free, self.free) = (original.first_free, original.free);
            return Ok(false);
        };
        let empty = slots.each_ref().map(|slot| Slot { capability: None, ..*slot });
        let mut chunk = Node::new(budget, (*number, empty))?;
        for (copy, slot) in chunk.1.iter_mut().zip(slots) {
            let rights = Rights::from_bits_retain(slot.detail);
            copy.capability = slot
                .capability
                .as_ref()
                .map(|capability| translate(capability, rights))
                .transpose()?;
        }
        self.chunks.insert(chunk);
        self.capacity += CHUNK as u32;
        Ok(true)
    }
}
