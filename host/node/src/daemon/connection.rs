//! Serves one command's connection.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::outbox::Outbox;
use super::service::{Halt, Service, Stage};
use super::window::PlaceError;
use crate::handshake::{self, Greeting, Status};
use crate::protocol::{self, Reply, Request};

/// How long `status` waits before it reports a node as not responding.
const STATUS_PATIENCE: Duration = Duration::from_secs(5);

type Reader<'a> = BufReader<tokio::net::unix::ReadHalf<'a>>;
type Writer<'a> = tokio::net::unix::WriteHalf<'a>;

/// An error here means that the command has left, and there is nobody to tell.
pub async fn serve(service: Rc<Service>, stream: UnixStream) {
    let _ = converse(&service, stream).await;
}

async fn converse(service: &Service, mut stream: UnixStream) -> io::Result<()> {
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
    let probe = async {
        service.stage_where(|stage| *stage == Stage::Ready).await;
        let answer = service.router.borrow_mut().supervisor.status();
        answer.await.ok()
    };
    let answer = tokio::select! {
        answer = timeout(STATUS_PATIENCE, probe) => answer.ok().flatten(),
        _ = service.stage_where(Stage::is_final) => return None,
    };
    Some(Status {
        responding: answer.is_some(),
        cpus: answer.map(|node| node.cpus).or(service.facts.cpus),
        memory_total: answer.map(|node| node.memory_total),
        memory_free: answer.map(|node| node.memory_free),
        compartments: answer.map(|node| node.compartments),
        ..service.facts.clone()
    })
}

async fn session(
    service: &Service,
    mut reader: Reader<'_>,
    mut writer: Writer<'_>,
) -> io::Result<()> {
    let reply = match receive(&mut reader).await? {
        Request::AwaitReady => match service.stage_where(|stage| *stage != Stage::Booting).await {
            Stage::Ready => Some(Reply::Ready(service.facts.clone())),
            // Trying again would undo the stop.
            Stage::Ended if service.stop_wanted.get() => Some(Reply::Failed(super::STOPPED.into())),
            stage => last_word(stage),
        },
        Request::ImagesInUse => {
            let images = service.router.borrow().images_in_use().map(str::to_owned).collect();
            Some(Reply::ImagesInUse(images))
        }
        Request::Run { image, launch } => {
            let outbox = Rc::new(Outbox::default());
            let opened = tokio::select! {
                biased;
                stage = service.stage_where(Stage::is_final) => Err(last_word(stage)),
                opened = open(service, image, launch, &outbox) => opened,
                // A command sends nothing before its first reply, so it has left.
                _ = reader.fill_buf() => Err(None),
            };
            match opened {
                Ok(number) => return relay(service, number, &outbox, reader, writer).await,
                Err(reply) => reply,
            }
        }
    };
    match reply {
        Some(reply) => writer.write_all(&protocol::encode(&reply)).await,
        None => Ok(()),
    }
}

/// No reply tells the command to try again.
fn last_word(stage: Stage) -> Option<Reply> {
    match stage {
        Stage::Unbootable(reason) => Some(Reply::Failed(reason)),
        _ => None,
    }
}

/// Returns the new session's number, or else the last word to the command.
async fn open(
    service: &Service,
    image: String,
    launch: Vec<u8>,
    client: &Rc<Outbox>,
) -> Result<u32, Option<Reply>> {
    let opened = match service.window.place(&image).await {
        Ok(_) if service.halting.get() => None,
        Ok(place) => service.router.borrow_mut().open(image, place, launch, client.clone()),
        Err(PlaceError::NeedsRestart) => None,
        Err(PlaceError::Other(reason)) => return Err(Some(Reply::Failed(reason))),
    };
    if let Some(number) = opened {
        service.session_opened.notify_one();
        return Ok(number);
    }
    let running = service.router.borrow().images_in_use().count();
    if running > 0 && !service.halting.get() {
        return Err(Some(Reply::Failed(format!(
            "the node must restart to make room for this image, but {running} of its \
             compartments still run. Try again when they have ended, or end them with \
             `bulkhead node stop`."
        ))));
    }
    service.halt(Halt::Restart);
    Err(last_word(service.stage_where(Stage::is_final).await))
}

async fn relay(
    service: &Service,
    number: u32,
    outbox: &Outbox,
    mut reader: Reader<'_>,
    writer: Writer<'_>,
) -> io::Result<()> {
    let inputs = async {
        loop {
            let input = receive(&mut reader).await?;
            service.router.borrow_mut().on_input(number, input);
        }
    };
    let result = tokio::select! {
        result = inputs => result,
        result = outbox.drain_into(writer) => result,
    };
    service.router.borrow_mut().on_hang_up(number);
    result
}

async fn receive<T: DeserializeOwned>(reader: &mut Reader<'_>) -> io::Result<T> {
    let mut prefix = [0; 4];
    reader.read_exact(&mut prefix).await?;
    let mut message = protocol::buffer_for(prefix)?;
    reader.read_exact(&mut message).await?;
    protocol::decode(&message)
}
