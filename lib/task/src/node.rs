use core::fmt;

use bulkhead_abi::call::{Call, Msi, PhysicalKind, SPARE_PAGES};

use crate::handle::{capability, create};
use crate::raw::{call, harmless, query};
use crate::{Budget, Memory, Result, Signal};

capability! {
    /// The machine. With `WRITE` alone, this is only its log.
    Node
}
capability! {
    /// An interrupt vector, which raises a Signal for as long as this is held.
    Interrupt
}

impl Node {
    pub fn memory(
        &self,
        budget: &Budget,
        at: u64,
        size: u64,
        kind: PhysicalKind,
    ) -> Result<Memory> {
        create(Call::NodeMemory, [self.0, budget.0, at, size, kind as u64])
    }

    pub fn physical_address(&self, memory: &Memory, offset: u64) -> Result<u64> {
        harmless(Call::NodeAddress, [self.0, memory.0, offset])
    }

    pub fn interrupt(&self, budget: &Budget, signal: &Signal) -> Result<(Interrupt, Msi)> {
        let (handle, msi) = query(Call::NodeInterrupt, |msi| [self.0, budget.0, signal.0, msi])?;
        Ok((Interrupt(handle), msi))
    }

    /// Returns the numbers of some free pages, which stay unused until the next call.
    pub fn borrow_spare_pages<'a>(&self, numbers: &'a mut [u32; SPARE_PAGES]) -> Result<&'a [u32]> {
        // SAFETY: only the array is written.
        let count = unsafe { call(Call::NodeSpare, [self.0, numbers.as_mut_ptr() as u64]) }?;
        Ok(&numbers[..count as usize])
    }

    pub fn halt(&self) -> Result<()> {
        harmless(Call::NodeHalt, [self.0]).map(drop)
    }
}

impl fmt::Write for &Node {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let written = harmless(Call::NodeLog, [self.0, text.as_ptr() as u64, text.len() as u64]);
        written.map(drop).map_err(|_| fmt::Error)
    }
}
