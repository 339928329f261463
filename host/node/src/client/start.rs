//! Starting the daemon.
//!
//! The command binds the daemon's socket itself, and hands it over as the daemon's standard input.
//! So a daemon exists exactly while the socket accepts connections, whoever is killed when, and
//! waiting for one to come up is no more than waiting for its greeting.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::thread;

use super::Error;
use crate::home::Home;
use crate::settings::{Settings, Wishes};
use crate::{daemon, spawn};

pub fn connect_or_start(home: &Home, wishes: &Wishes) -> Result<UnixStream, Error> {
    let failed = |cause| Error::Start { home: home.clone(), cause };
    match home.connect().map_err(failed)? {
        Some(stream) => Ok(stream),
        None => start(home, &wishes.settle()?).map_err(failed),
    }
}

fn start(home: &Home, settings: &Settings) -> io::Result<UnixStream> {
    home.create_node_folder()?;
    let lock = File::create(home.node_folder().join("start.lock"))?;
    lock.lock()?;
    if let Some(stream) = home.connect()? {
        return Ok(stream);
    }
    let listener = home.listen()?;
    // Being first in the queue, we hear the reason if the node fails to boot.
    let stream = home.connect()?.ok_or(io::ErrorKind::ConnectionRefused)?;

    let mut command = Command::new(std::env::current_exe()?);
    command.arg(daemon::SUBCOMMAND).arg(serde_json::to_string(settings)?);
    command.env("BULKHEAD_HOME", home.path()).current_dir(home.node_folder());
    command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
    spawn::detach(&mut command);
    let mut daemon = command.spawn()?;
    // A client that outlives its daemons, as the gateway does, must not gather zombies.
    let _ = thread::Builder::new().spawn(move || daemon.wait());
    Ok(stream)
}
