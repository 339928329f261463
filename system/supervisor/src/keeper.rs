//! Starting a system task, and another whenever it ends.

use bulkhead_abi::call::{BudgetSpec, DomainStatus, Ending, NEVER};
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Budget, Domain, Port, Result, Signal};

use crate::manifest::reservation;
use crate::system::System;
use crate::{ENDED, RUNTIME};

/// A task that has lasted this long is not in a crash loop. No pause is longer either.
const STEADY: u64 = 10_000_000_000;
/// After the second crash in a row. Each further one doubles it.
const FIRST_PAUSE: u64 = 10_000_000;

/// All of a service that outlives its task.
pub trait Kept {
    fn keeper(&mut self) -> &mut Keeper;

    /// Through [`Keeper::prepare`].
    fn start_task(&mut self, system: &System) -> Result<()>;

    fn started(mut self, system: &System) -> Result<Self>
    where
        Self: Sized,
    {
        self.start_task(system).and(Ok(self))
    }
}

pub struct Keeper {
    pub service: Service,
    /// For each task in turn, and for what outlives them.
    pub budget: Budget,
    pub port: Port,
    pub starts: u64,
    /// `NEVER` while there is a task.
    pub restart_at: u64,
    task: Option<Task>,
    crashes_in_a_row: u32,
}

pub struct Task {
    pub budget: Budget,
    pub when_ended: Signal,
    /// Once it has been loaded.
    pub domain: Option<Domain>,
    /// Whether it may take its device as the last one left it, which may be what that died of.
    pub may_resume: bool,
    started_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Asked,
    Crashed,
    /// There was no memory to start it.
    Stillborn,
    /// Its device has reached for memory that is not its own.
    Trespassed,
}

impl Keeper {
    pub fn new(system: &System, service: Service) -> Result<Self> {
        let reservation = reservation(service, system.root.usage()?.limit);
        let budget =
            Budget::new(&system.root, &BudgetSpec { reservation, ..BudgetSpec::UNLIMITED })?;
        let (port, restart_at) = (Port::new(&budget)?, NEVER);
        Ok(Keeper { service, budget, port, starts: 0, restart_at, task: None, crashes_in_a_row: 0 })
    }

    /// The caller loads the task, and starts it.
    pub fn prepare(&mut self, system: &System, limit: u64) -> Result<&mut Task> {
        let spec = BudgetSpec { threads: 1, limit, ..BudgetSpec::UNLIMITED };
        let task = Task {
            when_ended: Signal::new(&system.port, &self.budget, ENDED + self.service as u64)?,
            budget: Budget::new(&self.budget, &spec)?,
            domain: None,
            may_resume: !self.is_in_crash_loop(),
            started_at: system.now(),
        };
        (self.starts, self.restart_at) = (self.starts + 1, NEVER);
        Ok(self.task.insert(task))
    }

    pub fn is_in_crash_loop(&self) -> bool {
        self.crashes_in_a_row >= 2
    }

    pub fn domain(&self) -> Option<&Domain> {
        self.task.as_ref()?.domain.as_ref()
    }

    /// Kills the task unless it has ended by itself, and sets the time for the next.
    pub fn end(&mut self, system: &System, reason: Reason) -> Result<()> {
        let Some(Task { budget, domain, when_ended, started_at, .. }) = self.task.take() else {
            return Ok(());
        };
        // A kill alone could leave its thread on a CPU for a moment, beside its successor's.
        let status = domain.inspect(|it| _ = it.freeze()).map(|it| it.status()).transpose()?;
        when_ended.revoke()?;
        budget.kill(None)?;
        let DomainStatus { ending, detail } = status.unwrap_or_default();
        let (service, ending) =
            (self.service, Ending::from_number(ending).unwrap_or(Ending::Killed));
        RUNTIME.log(format_args!("restarting {service:?}: {reason:?}, {ending:?} ({detail:#x})"));

        let earlier = if system.now() - started_at < STEADY { self.crashes_in_a_row } else { 0 };
        self.crashes_in_a_row = match reason {
            Reason::Asked => 0,
            Reason::Stillborn => self.crashes_in_a_row,
            Reason::Crashed => earlier + 1,
            Reason::Trespassed => (earlier + 1).max(2),
        };
        let doublings = self.crashes_in_a_row.checked_sub(2);
        let pause = doublings.map_or(0, |count| (FIRST_PAUSE << count.min(16)).min(STEADY));
        self.restart_at = system.now() + pause;
        Ok(())
    }
}

/// For a service that could not be set up.
impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.task.as_ref().map(|task| task.when_ended.revoke());
        let _ = self.budget.kill(None);
    }
}

/// Starts the next task if that is due.
pub fn revive(kept: &mut dyn Kept, system: &System) -> Result<()> {
    let due = kept.keeper().restart_at;
    if due != NEVER && system.now() >= due && kept.start_task(system).is_err() {
        kept.keeper().end(system, Reason::Stillborn)?;
        kept.keeper().restart_at = kept.keeper().restart_at.max(system.now() + FIRST_PAUSE);
    }
    Ok(())
}
