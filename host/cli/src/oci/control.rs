//! `start`, `kill`, `pause`, `resume` and `delete`. Callers match the errors' words, which are
//! runc's.

use std::fs;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_bundle::hooks::Hook;
use bulkhead_node::client;
use bulkhead_node::protocol::Action;
use rustix::process::Signal;

use super::container::{Container, Containers, START_SOCKET, Status, at_socket};
use super::launch::await_verdict;
use super::log::Log;
use crate::signal;

const NOT_RUNNING: &str = "container not running";
const KILL: u8 = 9;

pub fn start(container: &Container, log: &Log) -> Result<()> {
    match container.status()? {
        Status::Created => {}
        Status::Stopped => bail!("cannot start a container that has stopped"),
        _ => bail!("cannot start an already running container"),
    }
    let channel = at_socket(&container.folder.join(START_SOCKET), UnixStream::connect);
    await_verdict(&channel.context("cannot reach the stand-in process")?)?;
    run_all(&container.hooks.poststart, container, Status::Running, log);
    Ok(())
}

pub fn kill(container: &Container, signal: &str, all: bool) -> Result<()> {
    let number = if signal == "0" { 0 } else { signal::parse(signal)? };
    ensure!(!all || [0, KILL].contains(&number), "`kill --all` is not supported, but with KILL");
    match container.status()? {
        Status::Stopped => ensure!(all, NOT_RUNNING),
        _ if number == 0 => {}
        Status::Created => {
            let signal = Signal::from_named_raw(number.into());
            container
                .stand_in
                .signal(signal.context("a real-time signal needs a started container")?)?
        }
        _ => {
            let was_there = act(container, Action::Signal(number))?;
            // The stand-in is about to ask for the compartment, or is writing its last output.
            if !was_there && number == KILL {
                container.stand_in.signal(Signal::KILL)?;
            }
            ensure!(was_there || number == KILL, NOT_RUNNING);
        }
    }
    Ok(())
}

/// Pauses or resumes.
pub fn freeze(container: &Container, action: Action) -> Result<()> {
    match (action, container.status()?) {
        (Action::Pause, Status::Running) | (Action::Resume, Status::Paused) => {
            ensure!(act(container, action)?, NOT_RUNNING);
            Ok(())
        }
        (Action::Pause, status) => bail!("{NOT_RUNNING}: it is {}", status.name()),
        _ => bail!("container not paused"),
    }
}

pub fn delete(all: &Containers, log: &Log, id: &str, force: bool) -> Result<()> {
    let found = if force { all.get(id)? } else { Some(all.find(id)?) };
    if let Some(container) = found {
        if !force && let status @ (Status::Running | Status::Paused) = container.status()? {
            bail!("cannot delete container {id} that is not stopped: {}", status.name());
        }
        // The caller unmounts the root next, so the compartment must be gone by then.
        container.stand_in.signal(Signal::KILL)?;
        act(&container, Action::Remove { force: true })?;
        container.execs()?.into_iter().try_for_each(|exec| exec.signal(Signal::KILL))?;
        run_all(&container.hooks.poststop, &container, Status::Stopped, log);
    }
    let folder = all.folder(id)?;
    match fs::remove_dir_all(&folder) {
        Err(_) if !folder.exists() => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {folder:?}")),
    }
}

/// Returns whether the compartment was there.
fn act(container: &Container, action: Action) -> Result<bool> {
    match client::act(&container.home()?, container.compartment.as_str(), action) {
        Err(error) if error.is_no_such_compartment() => Ok(false),
        result => Ok(result.map(|_| true)?),
    }
}

/// The specification makes the failure of these a warning.
fn run_all(hooks: &[Hook], container: &Container, status: Status, log: &Log) {
    for hook in hooks {
        container.run_hook(hook, status).unwrap_or_else(|error| log.warn(&error));
    }
}
