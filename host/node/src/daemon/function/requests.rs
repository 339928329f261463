//! What commands ask: to deploy a function, and to call one.

use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use bulkhead_images::Store;
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::Instant;

use super::Deployed;
use super::call::new_request_id;
use super::failure::{Failure, printable};
use super::gate::Ticket;
use super::transcript::Transcript;
use super::version::Version;
use crate::daemon::admission::Refusal;
use crate::daemon::compartment::Client;
use crate::daemon::service::Service;
use crate::protocol::Reply;
use crate::state::function::{DenialKind, Function, Mode, Replacing};
use crate::state::network::Network;

/// A command may leave at any `await` here, so nothing is changed before the function has run.
pub async fn deploy(
    service: &Rc<Service>,
    function: Function,
    replacing: &Replacing,
) -> Result<(), Refusal> {
    check(service, &function, replacing)?;
    let (version, mut transcript) = (Version::new(function), Transcript::new(None));
    let prepared = version.prepare(service).await?;
    let initialised = match version.function.mode {
        Mode::Cold => match version.initialise(service, prepared, &mut transcript).await {
            Ok(instance) => Ok(_ = instance.end(Instant::now(), &mut transcript).await),
            Err(error) => Err(error),
        },
        _ => version.origin(service, prepared, &mut transcript).await.map(drop),
    };
    initialised.map_err(|error| explain(error, &transcript))?;

    let retired = check(service, &version.function, replacing)?;
    service.records.store_function(&version.function)?;
    let retired = retired.filter(|old| old.revision != version.function.revision);
    let deployed = service.functions.install(version);
    deployed.dispatch(service);
    transcript.assign(deployed);
    if let Some(Function { revision, .. }) = retired {
        // Whatever still runs has its lease. If this fails, the next node tidies up.
        let home = service.functions.home.clone();
        let remove = move || Store::open_code(home.path())?.remove_code(revision.as_str());
        let _ = spawn_blocking(remove).await;
    }
    Ok(())
}

/// Returns the function that it would replace.
fn check(
    service: &Service,
    function: &Function,
    replacing: &Replacing,
) -> Result<Option<Function>> {
    let invalid = |error| DenialKind::Invalid.because(error);
    function.check().map_err(invalid)?;
    service.records.lineage(function.budget.as_deref()).map_err(invalid)?;
    if let Some(access) = &function.network {
        Network::position(&service.records.networks()?, &access.name).map_err(invalid)?;
    }
    let name = &function.name;
    let old = match (service.records.function(name), replacing) {
        (Err(_), Replacing::Anything) => None,
        (old, _) => old?,
    };
    let conflict = |what| DenialKind::Conflict.because(format!("the function {name} {what}"));
    match (old.as_ref().map(|old| &old.revision), replacing) {
        // The command lost its daemon before it heard.
        (Some(old), _) if *old == function.revision => {}
        (Some(_), Replacing::Nothing) => bail!(conflict("exists already")),
        (Some(old), Replacing::Revision(expected)) if old != expected => {
            bail!(conflict("has been changed meanwhile"))
        }
        (None, Replacing::Revision(_)) => bail!(Function::not_found(name)),
        _ => {}
    }
    Ok(old)
}

fn explain(error: anyhow::Error, transcript: &Transcript) -> anyhow::Error {
    if !error.is::<Failure>() {
        return error;
    }
    let output = match printable(transcript.tail()).trim_end() {
        "" => String::new(),
        text => format!("\nIts output ends:\n{text}"),
    };
    anyhow!(
        DenialKind::Invalid.because(format!("the function did not initialise: {error}{output}"))
    )
}

pub async fn invoke(
    service: &Rc<Service>,
    name: &str,
    payload: Vec<u8>,
    is_event: bool,
    client: &Rc<Client>,
) -> Result<(), Refusal> {
    let deployed = service.functions.find(service, name)?;
    if !service.router.borrow().has_numbers_left() {
        return Err(service.restart_if_idle());
    }
    let ticket = match is_event && !deployed.gate.is_closed() {
        true => None,
        false => Some(deployed.gate.queue(payload.len()).ok_or_else(|| deployed.turn_away())?),
    };
    deployed.prepare(service).await?;
    if service.halting.get() {
        return Err(Refusal::TryNextNode);
    }
    // From here on the command must not ask again.
    client.tell(&Reply::Started);
    let (service, client) = (service.clone(), client.clone());
    spawn_local(async move {
        let result = match ticket {
            Some(ticket) => deployed.answer(&service, ticket, payload, &client).await,
            None => {
                deployed.accept(&service, payload).await.map(Reply::Accepted).map_err(Refusal::from)
            }
        };
        client.conclude(&match result {
            Ok(reply) => reply,
            Err(Refusal::Denied(denial)) => {
                deployed.activity.borrow_mut().throttles +=
                    u64::from(denial.kind == DenialKind::Overloaded);
                Reply::Denied(denial)
            }
            Err(Refusal::Reason(reason)) => Reply::Failed(reason),
            Err(Refusal::TryNextNode | Refusal::Hangup) => {
                Reply::Failed("the node has ended".to_owned())
            }
        });
    });
    Ok(())
}

impl Deployed {
    async fn answer(
        self: &Rc<Self>,
        service: &Rc<Service>,
        ticket: Ticket,
        payload: Vec<u8>,
        client: &Client,
    ) -> Result<Reply, Refusal> {
        let permit = tokio::select! {
            biased;
            () = client.gives_up() => return Err(Refusal::Hangup),
            permit = self.gate.pass() => permit,
        };
        drop(ticket);
        let _permit = permit.ok_or_else(|| match self.is_gone() {
            _ if service.halting.get() => Refusal::TryNextNode,
            true => Refusal::Denied(Function::not_found(&self.version().function.name)),
            false => self.overloaded(),
        })?;
        Ok(Reply::Answer(self.call(service, new_request_id()?, payload).await?.into()))
    }

    fn turn_away(&self) -> Refusal {
        self.activity.borrow_mut().throttles += 1;
        self.overloaded()
    }

    fn overloaded(&self) -> Refusal {
        let Function { name, concurrency, .. } = &self.version().function;
        Refusal::Denied(DenialKind::Overloaded.because(match concurrency {
            0 => format!("the function {name} takes no calls, since its concurrency is 0"),
            _ => format!(
                "the function {name} runs {concurrency} calls at once, and its queue is full"
            ),
        }))
    }
}
