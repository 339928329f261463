//! How commands reach the daemon. Everything here blocks: a runtime would cost more than a run.

mod code;
mod connection;
mod feed;
pub mod function;
mod job;
mod outputs;
mod query;
mod run;
mod start;

use std::io;

pub use self::connection::{Connection, Sender};
pub use self::feed::Feed;
pub use self::job::Transfer;
pub use self::outputs::{Outputs, write_all};
pub use self::query::{act, find, query};
pub use self::run::{Finished, Run};
use crate::handshake::{self, Status};
use crate::home::Home;
use crate::protocol::{Driver, Reply, Request};
use crate::settings::{self, Wishes};
use crate::state::NO_SUCH_COMPARTMENT;
use crate::state::function::Denial;

/// A daemon hangs up on newcomers while it stops or restarts its node, so they try again.
const ATTEMPTS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] settings::Error),
    #[error("cannot start the node's daemon in {}: {cause}", home.path().display())]
    Start { home: Home, cause: io::Error },
    #[error(
        "the running node belongs to another build of Bulkhead ({0}; this is {ours}). Run \
         `bulkhead node stop`, which ends its compartments, and try again.",
        ours = crate::BUILD
    )]
    OtherBuild(String),
    #[error(
        "the running node belongs to a later Bulkhead, which this one cannot talk to. Use that \
         one, or end process {0}."
    )]
    OtherHandshake(u32),
    #[error("the node's daemon does not answer. End the `bulkhead daemon` process, and try again.")]
    Silent,
    #[error(
        "the node's daemon went away, and the node with it. `bulkhead node logs` may say why; the \
         next command starts a new node."
    )]
    HungUp,
    #[error("no node is running; run `bulkhead node start`")]
    NoNode,
    #[error("cannot talk to the node's daemon: {0}")]
    Io(io::Error),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Denied(#[from] Denial),
}

impl Error {
    pub fn is_no_such_compartment(&self) -> bool {
        matches!(self, Self::Failed(reason) if reason.starts_with(NO_SUCH_COMPARTMENT))
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().map_or_else(|error| Self::Failed(format!("{error:#}")), Self::Denied)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Self::HungUp,
            WouldBlock | TimedOut => Self::Silent,
            _ => Self::Io(error),
        }
    }
}

fn retrying<T>(mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(Error::HungUp) => {}
            result => return result,
        }
    }
    attempt()
}

/// Returns `None` if no node is running.
pub fn connect(home: &Home) -> Result<Option<Connection>, Error> {
    home.connect()?.map(Connection::greet).transpose()
}

/// Sends `request`, after starting a node if need be, and returns the first reply.
pub fn request(
    home: &Home,
    wishes: &Wishes,
    request: &Request,
) -> Result<(Connection, Reply), Error> {
    retrying(|| {
        let mut connection = Connection::greet(start::connect_or_start(home, wishes)?)?;
        let reply = connection.request(request)?;
        Ok((connection, reply))
    })
}

/// Works on a node of any build, and never starts one.
pub fn status(home: &Home) -> Result<Status, Error> {
    retrying(|| {
        let Some(mut connection) = connect(home)? else { return Ok(Status::default()) };
        let line = connection.exchange_line(handshake::STATUS)?;
        serde_json::from_str(&line).map_err(|error| Error::Io(error.into()))
    })
}

pub fn restart_driver(home: &Home, driver: Driver) -> Result<(), Error> {
    let mut connection = connect(home)?.ok_or(Error::NoNode)?;
    connection.request(&Request::RestartDriver(driver)).map(drop)
}

/// Works on a node of any build. Returns whether one was running, once it is gone.
pub fn stop(home: &Home) -> Result<bool, Error> {
    retrying(|| {
        let Some(mut connection) = connect(home)? else { return Ok(false) };
        // Saving compartments takes time, and the daemon bounds it.
        connection.wait_without_limit()?;
        connection.exchange_line(handshake::STOP)?;
        connection.await_hang_up();
        Ok(true)
    })
}
