//! Answers queries, and acts on compartments that are in the node.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bulkhead_abi::control::{self, ListHoldings, Measured, Request, Session};
use zerocopy::IntoBytes;

use super::compartment::{self, Compartment, Phase, SIGKILL};
use super::service::Service;
use super::wire::Event;
use crate::protocol::{Action, Holding, Input, Measurement, Query, Reply};
use crate::state::{Spec, Status};

pub async fn answer(service: &Rc<Service>, query: &Query) -> Result<Vec<Reply>> {
    match query {
        Query::Act(name, action) => {
            let id = service.records.resolve(name)?;
            // It may end, and even be started again, while an action waits for its turn.
            while let Some(compartment) = { service.live.borrow().get(&id).cloned() } {
                if let Some(replies) = act(service, &compartment, name, *action).await? {
                    return Ok(replies);
                }
            }
        }
        Query::CreateBudget { limits, exclusive, .. } => {
            service.check_limits(limits)?;
            // Without CPUs it is refused for that, which stopping compartments would not mend.
            ensure!(
                !exclusive || limits.cpus == 0 || !service.router.borrow().has_sessions(),
                "compartments are running, and may be on those CPUs; stop them first"
            );
        }
        Query::RemoveBudget(name) => {
            let what = format!("the budget {name}");
            service.snapshots.check_unused(&what, |spec| spec.budget.as_ref() == Some(name))?;
            let number = service.records.remove_budget(name)?.number;
            service
                .router
                .borrow_mut()
                .supervisor
                .send(Request::RemoveBudget, &[number.as_bytes()]);
            return Ok(Vec::new());
        }
        Query::CreateNetwork(blueprint) => {
            let network = service.records.create_network(blueprint)?;
            service.networks.introduce(&network)?;
            // If the tap has been taken since it was checked, the first member tries again.
            let _ = service.networks.attach_tap(&network);
            return Ok(Vec::new());
        }
        Query::RemoveNetwork(name) => {
            let uses = |spec: &Spec| spec.network.as_ref().is_some_and(|it| it.name == *name);
            service.snapshots.check_unused(&format!("the network {name}"), uses)?;
            service.records.remove_network(name)?;
            service.networks.forget(name).await;
            return Ok(Vec::new());
        }
        Query::RemoveVolume(name) => {
            return service.remove_volume(name, None).await.map(|()| Vec::new());
        }
        Query::KillFileServer(name) => {
            return service.kill_file_server(name).await.map(|()| Vec::new());
        }
        Query::List { .. } | Query::Budgets | Query::Networks => {}
        Query::Snapshots => {
            let all = service.snapshots.list().into_iter();
            return Ok(all.map(|snapshot| Reply::Snapshot(snapshot.into())).collect());
        }
        Query::TakeSnapshot { compartment, name } => {
            return compartment::snapshot(service, compartment, name).await.map(|()| Vec::new());
        }
        Query::RemoveSnapshot(name) => return service.snapshots.remove(name).map(|()| Vec::new()),
        Query::Functions(_) => {
            let mut replies = service.records.answer(query)?;
            replies.iter_mut().for_each(|reply| service.functions.add_activity(reply));
            return Ok(replies);
        }
        Query::RemoveFunction(name) => {
            let removed = service.records.answer(query);
            // A failure may have left it half removed.
            if matches!(service.records.function(name), Ok(None)) {
                service.functions.forget(name);
            }
            return removed;
        }
    }
    service.records.answer(query)
}

/// Returns `None` if the compartment has left the node without being acted on.
async fn act(
    service: &Service,
    compartment: &Compartment,
    name: &str,
    action: Action,
) -> Result<Option<Vec<Reply>>> {
    let record = || vec![Reply::Record(compartment.record.borrow().clone().into())];
    let status = || compartment.record.borrow().state.status;
    let replies = match action {
        Action::Find => record(),
        Action::Measure | Action::Holdings { .. } => match compartment.phase() {
            Phase::Running(session) => examine(service, compartment, session, action).await?,
            _ => Vec::new(),
        },
        Action::Remove { force } => {
            ensure!(
                force || status() == Status::Exited,
                "compartment {name} is running; stop it first, or use `rm -f`"
            );
            compartment.discard();
            compartment.gone().await;
            // If its files are still there, this says why.
            service.records.remove(&compartment.record.borrow().id)?;
            Vec::new()
        }
        Action::Wait if status() == Status::Exited => record(),
        Action::Wait => {
            compartment.next_end().await;
            record()
        }
        // It is in the node only for a copy.
        _ if status() == Status::Exited => {
            compartment.gone().await;
            return Ok(None);
        }
        Action::Stop { grace } => stop(compartment, grace).await,
        Action::Signal(SIGKILL) => stop(compartment, Some(Duration::ZERO)).await,
        Action::Pause if compartment.record.borrow().spec.head().is_some() => {
            bail!("pausing one member of a pod is not supported; pause its head, and all stop")
        }
        Action::Signal(_) | Action::Pause | Action::Resume => {
            let session = match compartment.settled().await {
                Phase::Running(session) => session,
                Phase::Gone => return Ok(None),
                _ => bail!("compartment {name} is restarting; wait until it runs"),
            };
            match (action, status()) {
                (Action::Signal(signal), _) => {
                    // As in Docker, an end that follows its stop signal is not followed by a restart.
                    let is_stop = signal == compartment.stop_signal();
                    compartment.record.borrow_mut().state.stopped_by_user |= is_stop;
                    service.send(session, Input::Signal(signal));
                }
                (Action::Pause, Status::Paused) => bail!("compartment {name} is already paused"),
                (Action::Pause, _) => _ = compartment.set_paused(session, true).await?,
                (_, Status::Paused) => _ = compartment.set_paused(session, false).await?,
                _ => bail!("compartment {name} is not paused"),
            }
            Vec::new()
        }
    };
    Ok(Some(replies))
}

async fn stop(compartment: &Compartment, grace: Option<Duration>) -> Vec<Reply> {
    compartment.record.borrow_mut().state.stopped_by_user = true;
    compartment.stop(grace);
    compartment.gone().await;
    compartment.record.borrow().state.error.iter().cloned().map(Reply::Warning).collect()
}

async fn examine(
    service: &Service,
    compartment: &Compartment,
    session: u32,
    action: Action,
) -> Result<Vec<Reply>> {
    let answer = match action {
        Action::Holdings { index } => {
            let session = service.router.borrow().pod_of(session).unwrap_or(session);
            service.ask(Request::ListHoldings, session, ListHoldings { session, index }.as_bytes())
        }
        _ => service.ask(Request::Measure, session, Session { session }.as_bytes()),
    };
    match answer.await {
        Ok(Event::Measured(measured)) => Ok(vec![Reply::Measurement(measurement(measured))]),
        Ok(Event::Holdings(_, list)) => Ok(list.iter().map(holding).map(Reply::Holding).collect()),
        Ok(event) => bail!("the node's answer makes no sense: {event:?}"),
        Err(error) if error.is::<super::link::Ended>() || compartment.is_gone() => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

fn measurement(measured: Measured) -> Measurement {
    let Measured { threads, memory, peak_memory, memory_limit, cpu_time, monotonic, .. } = measured;
    Measurement { threads, memory, peak_memory, memory_limit, cpu_time, monotonic }
}

fn holding(control::Holding { name, info }: &control::Holding) -> Holding {
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    Holding {
        index: info.index,
        name: name.escape_ascii().to_string(),
        kind: info.kind,
        rights: info.rights.bits(),
        size: info.size,
        revoked: info.revoked != 0,
    }
}
