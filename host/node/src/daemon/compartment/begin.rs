//! `run`, `clone` and `start`: the checks before a compartment gets its task.
//!
//! A command may leave at any `await` here, so nothing is changed before the last.

use std::rc::Rc;

use anyhow::Result;
use tokio::task::spawn_local;

use super::life::Life;
use super::{Client, Compartment, Phase};
use crate::daemon::admission::Refusal;
use crate::daemon::link::Origin;
use crate::daemon::service::Service;
use crate::daemon::window::{Images, Stored};
use crate::protocol::{Attach, Reply};
use crate::state::{self, Id, Record, Snapshot, Spec, State};

pub async fn run(
    service: &Rc<Service>,
    id: Id,
    name: Option<String>,
    spec: Spec,
    attach: Option<Attach>,
    client: &Rc<Client>,
) -> Result<(), Refusal> {
    let origin = prepare(service, &spec).await?;
    create(service, (id, name), spec, origin, attach, client)
}

pub fn clone(
    service: &Rc<Service>,
    names: (Id, Option<String>),
    snapshot: &str,
    adapt: impl FnOnce(&Snapshot) -> Result<Spec>,
    attach: Option<Attach>,
    client: &Rc<Client>,
) -> Result<(), Refusal> {
    let (snapshot, template) = service.snapshots.get(snapshot)?;
    if service.halting.get() {
        return Err(Refusal::TryNextNode);
    }
    create(service, names, adapt(&snapshot)?, Origin::Template(template), attach, client)
}

fn create(
    service: &Rc<Service>,
    (id, name): (Id, Option<String>),
    spec: Spec,
    origin: Origin,
    attach: Option<Attach>,
    client: &Rc<Client>,
) -> Result<(), Refusal> {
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
    let compartment = Compartment::admit(service, record, origin);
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
        let origin = prepare(service, &service.records.get(id)?.spec).await?;
        if !service.live.borrow().contains_key(id) {
            return Ok(Claim::Ours(Compartment::admit(service, service.records.get(id)?, origin)));
        }
    }
}

async fn prepare(service: &Service, spec: &Spec) -> Result<Origin, Refusal> {
    service.check_spec(spec)?;
    let root = service.place(Stored::root_of(spec)).await?;
    Ok(Origin::Images(Images { root, code: None }))
}
