//! A frozen copy of a compartment, which never runs, and of which others are clones.

use bulkhead_abi::call::Handle;
use bulkhead_task::{Budget, Result, Signal};

use crate::compartment::Task;
use crate::manifest::{COMPARTMENT, SESSION_GRANTS};

pub struct Template {
    /// It pays for each page until the last clone that shares it has ended.
    budget: Budget,
    task: Task,
}

impl Template {
    /// The original goes on, and from now on pays only for what it changes.
    pub fn take(original: &Task, budget: Budget) -> Result<Self> {
        let domain = &original.domain;
        let copy = domain.freeze().and_then(|()| domain.copy_and_take_over(&budget));
        // This fails only if it has ended.
        let _ = domain.thaw();
        match copy {
            Ok(domain) => Ok(Template { budget, task: Task { domain, ..*original } }),
            Err(error) => budget.kill(None).and(Err(error)),
        }
    }

    /// `sessions` are as for [`load`](crate::spawn::load).
    pub fn start_clone(
        &self,
        budget: &Budget,
        when_ended: &Signal,
        sessions: [Handle; SESSION_GRANTS],
    ) -> Result<Task> {
        let domain = self.task.domain.copy(budget, when_ended)?;
        let places = self.task.handles.into_iter().zip(COMPARTMENT.grants).rev();
        for (handle, (at, (_, rights))) in sessions.into_iter().rev().zip(places) {
            if at != Handle::NONE {
                domain.grant_at(at, handle, rights)?;
            }
        }
        domain.thaw()?;
        Ok(Task { domain, ..self.task })
    }

    pub fn remove(self) -> Result<()> {
        self.budget.kill(None)
    }
}
