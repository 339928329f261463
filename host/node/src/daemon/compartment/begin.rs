//! `run` and `start`: the checks before a compartment gets its task.
//!
//! A command may leave at any `await` here, so nothing is changed before the last.

use std::rc::Rc;

use anyhow::{Context, Result};
use tokio::task::spawn_local;

use super::life::Life;
use super::{Client, Compartment, Phase};
use crate::daemon::service::{Halt, Service};
use crate::daemon::window::{Place, PlaceError};
use crate::protocol::{Attach, Reply};
use crate::state::function::Denial;
use crate::state::{self, Id, Limits, Record, Spec, State};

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

pub async fn run(
    service: &Rc<Service>,
    id: Id,
    name: Option<String>,
    spec: Spec,
    attach: Option<Attach>,
    client: &Rc<Client>,
) -> Result<(), Refusal> {
    let place = prepare(service, &spec).await?;
    if service.live.borrow().contains_key(&id) {
        return Err(Refusal::Reason(format!("compartment {id} is running already")));
    }
    let name = service.records.choose_name(&id, name)?;
    let created = state::now();
    let state = State { started: created, ..State::default() };
    let record = Record { id, name, created, spec, state };
    if record.spec.keep {
        service.records.make_room(&record)?;
    }
    let compartment = Compartment::admit(service, record, place);
    spawn_local(Life { compartment, client: client.clone(), attach, before: None }.live());
    Ok(())
}

pub async fn start(
    service: &Rc<Service>,
    id: &Id,
    attach: Option<Attach>,
    client: &Rc<Client>,
) -> Result<(), Refusal> {
    match claim(service, id).await? {
        Claim::Ours(compartment) => {
            let fresh = State { started: state::now(), ..State::default() };
            let before = Some(std::mem::replace(&mut compartment.record.borrow_mut().state, fresh));
            spawn_local(Life { compartment, client: client.clone(), attach, before }.live());
        }
        Claim::Live(..) => client.conclude(&Reply::Running),
    }
    Ok(())
}

pub(super) enum Claim {
    /// It had ended, and has now been admitted for the caller.
    Ours(Rc<Compartment>),
    /// It is running or resting.
    Live(Rc<Compartment>, Phase),
}

pub(super) async fn claim(service: &Rc<Service>, id: &Id) -> Result<Claim, Refusal> {
    loop {
        let live = service.live.borrow().get(id).cloned();
        if let Some(compartment) = live {
            match compartment.settled().await {
                Phase::Gone => continue,
                phase => return Ok(Claim::Live(compartment, phase)),
            }
        }
        let place = prepare(service, &service.records.get(id)?.spec).await?;
        if !service.live.borrow().contains_key(id) {
            return Ok(Claim::Ours(Compartment::admit(service, service.records.get(id)?, place)));
        }
    }
}

/// Checks the limits against this node, and puts the image where the node can see it.
async fn prepare(service: &Service, spec: &Spec) -> Result<Place, Refusal> {
    service.check_limits(&spec.limits)?;
    let lineage = service.records.lineage(spec.budget.as_deref())?;
    let mut cpus = if spec.limits.cpus == 0 { u64::MAX } else { spec.limits.cpus };
    for budget in lineage {
        let in_budget = || format!("in the budget {}", budget.name);
        service.check_limits(&budget.limits).with_context(in_budget)?;
        cpus &= if budget.limits.cpus == 0 { u64::MAX } else { budget.limits.cpus };
        if cpus == 0 {
            return Err(Refusal::Reason(format!("--cpuset-cpus leaves no CPU {}", in_budget())));
        }
    }

    match service.window.place(&spec.image).await {
        _ if service.halting.get() => return Err(Refusal::TryNextNode),
        Ok(place) if service.router.borrow().has_numbers_left() => return Ok(place),
        Ok(_) | Err(PlaceError::NeedsRestart) => {}
        Err(PlaceError::Other(reason)) => return Err(Refusal::Reason(reason)),
    }
    let running = service.live.borrow().len();
    if running > 0 {
        return Err(Refusal::Reason(format!(
            "the node must restart to make room for this image, but {running} of its \
             compartments still run. Try again when they have ended, or end them with \
             `bulkhead node stop`."
        )));
    }
    service.halt(Halt::Restart);
    Err(Refusal::TryNextNode)
}

impl Service {
    pub fn check_limits(&self, limits: &Limits) -> Result<()> {
        self.facts.cpus.map_or(Ok(()), |cpus| limits.check_against(cpus))
    }
}
