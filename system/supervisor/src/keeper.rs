//! Starting a driver again whenever it ends.

use bulkhead_abi::call::{BudgetSpec, DomainStatus, Ending, Handle, NEVER};
use bulkhead_task::{Budget, Domain, Result, Signal};

use crate::RUNTIME;
use crate::driver::Bay;
use crate::manifest::Task;
use crate::system::System;

/// A driver that has lasted this long is not in a crash loop. No pause is longer either.
const STEADY: u64 = 10_000_000_000;
/// After the second crash in a row. Each further one doubles it.
const FIRST_PAUSE: u64 = 10_000_000;

pub struct Keeper {
    pub bay: Bay,
    pub restarts: u64,
    /// `NEVER` while there is a driver.
    pub restart_at: u64,
    name: &'static str,
    /// Of the Signal that says that the driver has ended.
    key: u64,
    driver: Option<Driver>,
    crashes_in_a_row: u32,
}

struct Driver {
    budget: Budget,
    domain: Domain,
    when_ended: Signal,
    started_at: u64,
}

impl Keeper {
    pub fn new(name: &'static str, key: u64, bay: Bay) -> Self {
        Keeper { bay, restarts: 0, restart_at: NEVER, name, key, driver: None, crashes_in_a_row: 0 }
    }

    /// `others` are as for [`Bay::start`].
    pub fn start<const N: usize>(
        &mut self,
        system: &System,
        task: &Task<N>,
        others: &[Handle],
    ) -> Result<()> {
        let bay = &self.bay;
        let budget = Budget::new(&bay.budget, &BudgetSpec { threads: 1, ..BudgetSpec::UNLIMITED })?;
        let when_ended = Signal::new(&system.port, &bay.budget, self.key)?;
        // What the last one left in the queues may be what it died of.
        let may_resume = self.crashes_in_a_row < 2;
        let domain = bay.start(system, task, &budget, others, &when_ended, may_resume)?;
        self.driver = Some(Driver { budget, domain, when_ended, started_at: system.now() });
        Ok(())
    }

    pub fn domain(&self) -> Option<&Domain> {
        self.driver.as_ref().map(|driver| &driver.domain)
    }

    /// Kills the driver unless it has ended by itself, and sets the time for the next.
    pub fn end(&mut self, system: &System) -> Result<()> {
        let Some(Driver { budget, domain, when_ended, started_at }) = self.driver.take() else {
            return Ok(());
        };
        // A kill alone could leave its thread on a CPU for a moment, beside its successor's.
        let was_alive = domain.freeze().is_ok();
        let DomainStatus { ending, detail } = domain.status()?;
        when_ended.revoke()?;
        budget.kill(None)?;
        let ending = Ending::from_number(ending).unwrap_or(Ending::Killed);
        RUNTIME.log(format_args!("restarting the {} driver: {ending:?} ({detail:#x})", self.name));

        let earlier = if system.now() - started_at < STEADY { self.crashes_in_a_row } else { 0 };
        self.crashes_in_a_row = if was_alive { 0 } else { earlier + 1 };
        let doublings = self.crashes_in_a_row.checked_sub(2);
        let pause = doublings.map_or(0, |count| (FIRST_PAUSE << count.min(16)).min(STEADY));
        self.restart_at = system.now() + pause;
        Ok(())
    }

    /// With `true`, the caller must start the next.
    pub fn take_due_restart(&mut self, system: &System) -> bool {
        let is_due = self.driver.is_none() && system.now() >= self.restart_at;
        if is_due {
            (self.restarts, self.restart_at) = (self.restarts + 1, NEVER);
        }
        is_due
    }
}
