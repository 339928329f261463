//! Serves one command's connection.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Notify;

use super::admission::Refusal;
use super::compartment::{self, Client};
use super::service::{Halt, Service, Stage};
use super::{drivers, function, queries};
use crate::handshake::{self, Greeting, Status};
use crate::protocol::{self, Driver, Reply, Request};
use crate::state::Snapshot;
use crate::state::log::{Cursor, Log};

type Reader<'a> = BufReader<tokio::net::unix::ReadHalf<'a>>;
type Writer<'a> = tokio::net::unix::WriteHalf<'a>;

/// An error here means that the command has left, and there is nobody to tell.
pub async fn serve(service: Rc<Service>, stream: UnixStream) {
    // The socket's mode says so too, but its folder may have been opened up, or bound elsewhere.
    let owner = rustix::process::geteuid().as_raw();
    if stream.peer_cred().is_ok_and(|peer| [owner, 0].contains(&peer.uid())) {
        let _ = converse(&service, stream).await;
    }
}

async fn converse(service: &Rc<Service>, mut stream: UnixStream) -> io::Result<()> {
    let greeting = handshake::json_line(&Greeting {
        version: handshake::VERSION,
        build: service.facts.build.clone().unwrap_or_default(),
        pid: std::process::id(),
    });
    let (reader, mut writer) = stream.split();
    let mut reader = BufReader::new(reader);
    writer.write_all(greeting.as_bytes()).await?;

    let mut line = String::new();
    let mut limited = (&mut reader).take(handshake::MAX_LINE);
    tokio::select! {
        read = limited.read_line(&mut line) => read?,
        _ = service.stage_where(|stage| *stage == Stage::Ended) => return Ok(()),
    };
    match line.as_str() {
        handshake::STATUS => {
            if let Some(status) = status(service).await {
                writer.write_all(handshake::json_line(&status).as_bytes()).await?;
            }
        }
        handshake::STOP => {
            service.stop_wanted.set(true);
            service.halt(Halt::Stop);
            service.stage_where(Stage::is_final).await;
            writer.write_all(handshake::STOPPED.as_bytes()).await?;
            // The command takes the end of the connection for the end of this process.
            std::mem::forget(stream.into_std()?);
        }
        handshake::SESSION => session(service, reader, writer).await?,
        _ => {}
    }
    Ok(())
}

/// Returns `None` if the node ends first.
async fn status(service: &Service) -> Option<Status> {
    let answer = tokio::select! {
        answer = service.probe() => answer,
        _ = service.stage_where(Stage::is_final) => return None,
    };
    let restarts = |driver| answer.map(|node| drivers::restarts(&node, driver));
    Some(Status {
        responding: answer.is_some(),
        cpus: answer.map(|node| node.cpus).or(service.facts.cpus),
        memory_total: answer.map(|node| node.memory_total),
        memory_free: answer.map(|node| node.memory_free),
        compartments: answer.map(|node| node.compartments),
        network_driver_restarts: restarts(Driver::Network),
        disk_restarts: restarts(Driver::Disk),
        channel_restarts: restarts(Driver::Channel),
        balloon_restarts: restarts(Driver::Balloon),
        switch_restarts: restarts(Driver::Switch),
        iommu: answer.map(|node| node.has_iommu != 0),
        ..service.facts.clone()
    })
}

async fn session(
    service: &Rc<Service>,
    mut reader: Reader<'_>,
    mut writer: Writer<'_>,
) -> io::Result<()> {
    let request = receive(&mut reader).await?;
    let stage = service.stage_where(|stage| *stage != Stage::Booting).await;
    let client = Rc::new(Client::default());
    let begin = async {
        match request {
            // The command can answer these for itself once this daemon has gone.
            Request::Query(_) | Request::Logs { .. } | Request::FunctionLogs { .. }
                if stage.is_final() =>
            {
                Err(Refusal::Hangup)
            }
            // Trying again would undo the stop.
            Request::AwaitReady if stage == Stage::Ended && service.stop_wanted.get() => {
                Err(Refusal::Reason(super::STOPPED.into()))
            }
            _ if stage.is_final() => Err(Refusal::TryNextNode),
            Request::AwaitReady => {
                client.conclude(&Reply::Ready(service.facts.clone()));
                Ok(())
            }
            Request::Run { id, name, spec, attach } => {
                compartment::run(service, id, name, *spec, attach, &client).await
            }
            Request::Clone { id, name, snapshot, keep, published, attach } => {
                let adapt = |snapshot: &Snapshot| snapshot.spec_of_clone(keep, published);
                compartment::clone(service, (id, name), &snapshot, adapt, attach, &client)
            }
            Request::Start { id, attach } => {
                compartment::start(service, &id, attach, &client).await
            }
            Request::Job { id, job } => compartment::work(service, &id, job, &client).await,
            Request::Logs { id, follow } => {
                if let Some(it) = { service.live.borrow().get(&id).cloned() } {
                    send_log((&it.log, &it.log_changed), || it.is_gone(), follow, &mut writer)
                        .await?;
                }
                client.conclude(&Reply::Done);
                Ok(())
            }
            Request::Deploy { function, replacing } => {
                function::deploy(service, *function, &replacing).await?;
                client.conclude(&Reply::Done);
                Ok(())
            }
            Request::Invoke { name, payload, is_event } => {
                function::invoke(service, &name, payload, is_event, &client).await
            }
            Request::FunctionLogs { name, follow } => {
                let it = service.functions.find(service, &name)?;
                send_log((&it.log, &it.log_changed), || it.is_gone(), follow, &mut writer).await?;
                client.conclude(&Reply::Done);
                Ok(())
            }
            Request::RestartDriver(driver) => {
                drivers::restart(service, driver).await?;
                client.conclude(&Reply::Done);
                Ok(())
            }
            Request::Query(query) => {
                queries::answer(service, &query).await?.iter().for_each(|reply| client.tell(reply));
                client.conclude(&Reply::Done);
                Ok(())
            }
        }
    };
    let begun = tokio::select! {
        biased;
        begun = begin => begun,
        // A command sends nothing before its first reply, so it has left.
        _ = reader.fill_buf() => return Ok(()),
    };
    let reason = match begun {
        Ok(()) => return relay(service, &client, reader, writer).await,
        Err(Refusal::Reason(reason)) => reason,
        Err(Refusal::Denied(denial)) => {
            return writer.write_all(&protocol::encode(&Reply::Denied(denial))).await;
        }
        // No reply tells the command to try again.
        Err(Refusal::Hangup) => return Ok(()),
        Err(Refusal::TryNextNode) => match service.stage_where(Stage::is_final).await {
            Stage::Unbootable(reason) => reason,
            _ => return Ok(()),
        },
    };
    writer.write_all(&protocol::encode(&Reply::Failed(reason))).await
}

async fn relay(
    service: &Service,
    client: &Client,
    mut reader: Reader<'_>,
    writer: Writer<'_>,
) -> io::Result<()> {
    let inputs = async {
        loop {
            client.pass_on(service, receive(&mut reader).await?);
        }
    };
    let result = tokio::select! {
        result = inputs => result,
        result = client.outbox.drain_into(writer) => result,
    };
    client.on_hang_up();
    result
}

/// Reads no faster than the command does, which therefore holds nothing up.
async fn send_log(
    (log, changed): (&RefCell<Log>, &Notify),
    is_gone: impl Fn() -> bool,
    follow: bool,
    writer: &mut Writer<'_>,
) -> anyhow::Result<()> {
    let (mut cursor, mut caught_up) = (Cursor::default(), false);
    loop {
        let (changed, is_gone) = (changed.notified(), is_gone());
        let entries = log.borrow().read(&mut cursor)?;
        let replies: Vec<_> = match entries.is_empty() {
            false => {
                entries.into_iter().map(|(stream, data)| Reply::Output(stream, data)).collect()
            }
            true if !std::mem::replace(&mut caught_up, true) => vec![Reply::CaughtUp],
            true if is_gone => return Ok(()),
            true => {
                changed.await;
                continue;
            }
        };
        writer.write_all(&replies.iter().flat_map(protocol::encode).collect::<Vec<_>>()).await?;
        if caught_up && !follow {
            return Ok(());
        }
    }
}

async fn receive<T: DeserializeOwned>(reader: &mut Reader<'_>) -> io::Result<T> {
    let mut prefix = [0; 4];
    reader.read_exact(&mut prefix).await?;
    let mut message = protocol::buffer_for(prefix)?;
    reader.read_exact(&mut message).await?;
    protocol::decode(&message)
}
