//! Whether this node can take a compartment or a function on.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::service::{Halt, Service};
use super::window::{Place, PlaceError, Stored};
use crate::state::function::Denial;
use crate::state::{Limits, Spec};

/// Why a request was not taken on.
pub enum Refusal {
    Reason(String),
    Denied(Denial),
    /// This node is ending.
    TryNextNode,
    Hangup,
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().map_or_else(|error| Self::Reason(format!("{error:#}")), Self::Denied)
    }
}

impl Service {
    pub fn check_limits(&self, limits: &Limits) -> Result<()> {
        self.facts.cpus.map_or(Ok(()), |cpus| limits.check_against(cpus))
    }

    pub fn check_spec(&self, spec: &Spec) -> Result<()> {
        spec.check_features()?;
        spec.check_membership()?;
        self.check_limits(&spec.limits)?;
        let mut cpus = if spec.limits.cpus == 0 { u64::MAX } else { spec.limits.cpus };
        for budget in self.records.lineage(spec.budget.as_deref())? {
            let in_budget = || format!("in the budget {}", budget.name);
            self.check_limits(&budget.limits).with_context(in_budget)?;
            cpus &= if budget.limits.cpus == 0 { u64::MAX } else { budget.limits.cpus };
            ensure!(cpus != 0, "--cpuset-cpus leaves no CPU {}", in_budget());
        }
        let all = self.facts.cpus.map_or(u64::MAX, |count| u64::MAX >> (64 - count));
        let denied = self.records.cpus_denied_to(spec.budget.as_deref())?;
        ensure!(
            cpus & all & !denied != 0,
            "an exclusive budget has all of the CPUs that it may use"
        );
        Ok(())
    }

    /// Puts an image where the node can see it.
    pub async fn place(&self, image: Stored) -> Result<Rc<Place>, Refusal> {
        match self.window.place(image).await {
            _ if self.halting.get() => Err(Refusal::TryNextNode),
            Ok(place) if self.router.borrow().has_numbers_left() => Ok(Rc::new(place)),
            Ok(_) | Err(PlaceError::NeedsRestart) => Err(self.restart_if_idle()),
            Err(PlaceError::Other(reason)) => Err(Refusal::Reason(reason)),
        }
    }

    pub fn restart_if_idle(&self) -> Refusal {
        let running = self.live.borrow().len() + self.functions.running();
        let obstacle = match self.snapshots.list().len() {
            _ if running > 0 => format!(
                "{running} of its compartments still run. Try again when they have ended, or end \
                 them with `bulkhead node stop`."
            ),
            count @ 1.. => {
                format!("that would lose {count} snapshots. Remove them with `bulkhead rms`.")
            }
            0 => {
                self.halt(Halt::Restart);
                return Refusal::TryNextNode;
            }
        };
        Refusal::Reason(format!(
            "the node must restart to make room for this image, but {obstacle}"
        ))
    }
}
