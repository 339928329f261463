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

    pub fn usage(&self) -> Result<BudgetUsage> {
        Ok(query(Call::BudgetUsage, |usage| [self.0, usage])?.1)
    }
}
