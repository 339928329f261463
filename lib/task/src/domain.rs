use bulkhead_abi::call::{Call, DomainStatus, Handle, HandleInfo, Rights};

use crate::handle::{capability, create, optional};
use crate::raw::{harmless, query};
use crate::{Budget, Result, Signal, Space};

capability! {
    /// A handle table, and the threads and Spaces that use it.
    Domain
}

impl Domain {
    pub fn new(budget: &Budget, when_ended: Option<&Signal>) -> Result<Self> {
        create(Call::DomainCreate, [budget.0, optional(when_ended)])
    }

    pub fn common_space(&self) -> Result<Space> {
        create(Call::DomainSpace, [self.0])
    }

    /// Returns the handle by which the Domain knows the copy.
    pub fn grant(&self, handle: Handle, rights: Rights) -> Result<Handle> {
        harmless(Call::DomainGrant, [self.0, handle.0, rights.bits().into()]).map(Handle)
    }

    /// As `grant`, in place of what the Domain knows by `at`.
    pub fn grant_at(&self, at: Handle, handle: Handle, rights: Rights) -> Result<()> {
        harmless(Call::DomainGrant, [self.0, handle.0, rights.bits().into(), at.0]).map(drop)
    }

    /// A frozen copy of a frozen Domain, which shares its pages.
    pub fn copy(&self, budget: &Budget, when_ended: &Signal) -> Result<Self> {
        create(Call::DomainClone, [self.0, budget.0, when_ended.0, 0])
    }

    /// As `copy`, but `budget` pays for those pages from now on.
    pub fn copy_and_take_over(&self, budget: &Budget) -> Result<Self> {
        create(Call::DomainClone, [self.0, budget.0, Handle::NONE.0, 1])
    }

    pub fn status(&self) -> Result<DomainStatus> {
        Ok(query(Call::DomainStatus, |status| [self.0, status])?.1)
    }

    /// The first of its handles from that place in its table on.
    pub fn handle_from(&self, index: u32) -> Option<HandleInfo> {
        Some(query(Call::DomainHandle, |info| [self.0, index.into(), info]).ok()?.1)
    }

    pub fn freeze(&self) -> Result<()> {
        harmless(Call::DomainFreeze, [self.0]).map(drop)
    }

    pub fn thaw(&self) -> Result<()> {
        harmless(Call::DomainThaw, [self.0]).map(drop)
    }

    /// Makes room in the caller's own table for handles that arrive in messages.
    pub fn reserve_handles(count: usize) -> Result<()> {
        harmless(Call::HandleReserve, [count as u64]).map(drop)
    }

    /// Ends the caller's own Domain.
    pub fn exit(detail: u64) -> ! {
        loop {
            let _ = harmless(Call::DomainExit, [detail]);
        }
    }
}
