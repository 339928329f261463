use bulkhead_abi::call::{BudgetSpec, BudgetUsage, Call};

use crate::handle::{capability, create, optional};
use crate::raw::{address_of, harmless, query};
use crate::{Result, Signal};

capability! {
    /// The right to use memory, threads and CPUs.
    Budget
}

impl Budget {
    pub fn new(parent: &Budget, spec: &BudgetSpec) -> Result<Self> {
        create(Call::BudgetCreate, [parent.0, address_of(spec)])
    }

    pub fn kill(&self, when_free: Option<&Signal>) -> Result<()> {
        harmless(Call::BudgetKill, [self.0, optional(when_free)]).map(drop)
    }

    /// Makes `payer` answer for the calling thread's CPU time since it last called this.
    pub fn bill(payer: Option<&Budget>) {
        // This fails only for a handle that may not allocate.
        let _ = harmless(Call::BudgetBill, [optional(payer)]);
    }

    pub fn load(&self) -> Result<[u64; 3]> {
        Ok(query(Call::BudgetLoad, |load| [self.0, load])?.1)
    }

    pub fn usage(&self) -> Result<BudgetUsage> {
        Ok(query(Call::BudgetUsage, |usage| [self.0, usage])?.1)
    }
}
