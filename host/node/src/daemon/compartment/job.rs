//! A command's job in a compartment: `exec`, `cp` and `commit`.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail};
use bulkhead_abi::launch::{LaunchFlags, OrderKind};
use tokio::task::spawn_local;

use super::begin::{Claim, claim};
use super::{Client, Compartment, Phase};
use crate::daemon::admission::Refusal;
use crate::daemon::link::Link;
use crate::daemon::network::Port;
use crate::daemon::news::News;
use crate::daemon::service::Service;
use crate::protocol::{Attach, Input, Job, Reply};
use crate::state::{Exit, Id, Status};

pub async fn work(
    service: &Rc<Service>,
    id: &Id,
    job: Job,
    client: &Rc<Client>,
) -> Result<(), Refusal> {
    let (service, client) = (service.clone(), client.clone());
    match claim(&service, id).await? {
        Claim::Ours(compartment) => spawn_local(async move {
            let result = visit(&compartment, &job, &client).await;
            let durable = compartment.storage.end().await;
            compartment.leave();
            report(&client, result.and_then(|exit| Ok(durable.map(|()| exit)?)));
        }),
        Claim::Live(compartment, phase) => {
            let record = compartment.record.borrow();
            let session = match (phase, record.state.status) {
                (Phase::Running(session), Status::Running) => session,
                (Phase::Running(_), _) => {
                    Err(anyhow!("compartment {} is paused; unpause it first", record.name))?
                }
                _ => Err(anyhow!("compartment {} is restarting; wait until it runs", record.name))?,
            };
            spawn_local(
                async move { report(&client, relay(&service, session, &job, &client).await) },
            )
        }
    };
    Ok(())
}

fn report(client: &Client, result: Result<Exit>) {
    let failed = |error| Reply::Failed(format!("{error:#}"));
    client.conclude(&result.map_or_else(failed, Reply::Exited));
}

/// Brings an ended compartment's files into the node for one job. None of its programs runs.
async fn visit(compartment: &Compartment, job: &Job, client: &Client) -> Result<Exit> {
    if job.needs_processes() {
        bail!("compartment {} is not running", compartment.record.borrow().name);
    }
    let port = Port::default();
    let mut link = compartment.launch(LaunchFlags::HELD, Attach::default(), &port).await?;
    let session = link.session;
    loop {
        match link.next().await {
            News::Started => break,
            News::Refused(why) | News::Broken(why) | News::NodeLost(why) => bail!(why),
            _ => {}
        }
    }
    compartment.storage.equip(&compartment.service, session).await?;
    if compartment.has_changes() {
        compartment.restore(session).await.context("cannot restore the compartment's files")?;
    }
    let exit = tokio::select! {
        exit = relay(&compartment.service, session, job, client) => exit?,
        () = compartment.doomed() => bail!("the compartment was removed, or the node stopped"),
    };
    if matches!(job, Job::Extract(_)) && exit == Exit::Status(0) {
        compartment.save(session).await.context("cannot save the compartment's files")?;
    }
    Ok(exit)
}

async fn relay(service: &Rc<Service>, session: u32, job: &Job, client: &Client) -> Result<Exit> {
    let order: (_, &[u8]) = match job {
        Job::Execute { launch, .. } => (OrderKind::Execute, launch),
        Job::Archive(path) => (OrderKind::Archive, &path.0),
        Job::Extract(path) => (OrderKind::Extract, &path.0),
        Job::Examine(path) => (OrderKind::Examine, &path.0),
        Job::SaveChanges => (OrderKind::SaveChanges, &[]),
        Job::Connect(port) => (OrderKind::Connect, &port.to_le_bytes()),
    };
    let detach = matches!(job, Job::Execute { detach: true, .. });
    let mut link = Link::job(service, session, order)?;
    if !detach {
        client.attach(link.session);
    }
    loop {
        let news = tokio::select! {
            news = link.next() => news,
            () = client.gives_up() => return Ok(Exit::Killed),
        };
        match news {
            News::Started => client.tell(&Reply::Started),
            News::Running if detach => client.conclude(&Reply::Running),
            News::Running if job.needs_processes() => client.tell(&Reply::Running),
            News::Output(stream, bytes) if detach => {
                link.send(Input::Consumed(stream, bytes.len() as u32));
            }
            News::Output(stream, bytes) => client.tell(&Reply::Output(stream, bytes)),
            News::StdinCredit(count) => client.tell(&Reply::StdinCredit(count)),
            News::StdinClosed => client.tell(&Reply::StdinClosed),
            News::Exited(exit) => return Ok(exit),
            News::Refused(why) | News::Broken(why) | News::NodeLost(why) => bail!(why),
            _ => {}
        }
    }
}
