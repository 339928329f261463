//! Starts a stand-in, and talks to it in lines of JSON.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread;

use anyhow::{Context, Error, Result, ensure};
use bulkhead_bundle::config::Process;
use bulkhead_node::spawn;
use rustix::process::Signal;
use rustix::termios::isatty;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::container::write_whole;
use super::host_process::HostProcess;
use super::stand_in::{self, Plan};
use super::{NAME, console};
use crate::attach::terminal::Raw;

#[derive(clap::Args)]
pub struct Flags {
    /// Send the master of the process's terminal to this Unix socket
    #[arg(long, value_name = "SOCKET")]
    console_socket: Option<PathBuf>,
    /// Write the stand-in's process ID to this file
    #[arg(long, value_name = "FILE")]
    pid_file: Option<PathBuf>,
    /// Only 0: no descriptor can be passed into a compartment
    #[arg(long, value_name = "N", default_value_t)]
    preserve_fds: u32,
}

pub struct StandIn {
    child: Child,
    pub process: HostProcess,
    /// Its process has a terminal, and the caller did not ask for a new one.
    shares_terminal: bool,
}

impl Flags {
    pub fn check(&self, process: &Process, detach: bool) -> Result<()> {
        ensure!(self.preserve_fds == 0, "--preserve-fds is not supported");
        match self.console_socket {
            Some(_) => ensure!(process.terminal, "--console-socket needs process.terminal"),
            None => ensure!(
                !(process.terminal && detach),
                "cannot allocate tty if the runtime will detach without setting console socket"
            ),
        }
        Ok(())
    }

    /// Returns once the stand-in has done the first step of its plan.
    pub fn launch(&self, plan: &Plan, process: &Process, own_network: bool) -> Result<StandIn> {
        let open = |socket: &PathBuf| console::open(socket, process.console_size);
        let terminal = self.console_socket.as_ref().map(open).transpose()?;
        let (channel, theirs) = UnixStream::pair()?;
        let mut command = Command::new(env::current_exe()?);
        command.arg0(NAME).arg(stand_in::SUBCOMMAND).current_dir("/").stdin(OwnedFd::from(theirs));
        if let Some(terminal) = &terminal {
            command.stdout(terminal.try_clone()?).stderr(terminal.try_clone()?);
        }
        spawn::detach(&mut command);
        if own_network {
            spawn::leave_network(&mut command);
        }
        let mut child = command.spawn().context("cannot start the stand-in process")?;
        // It holds the other end of the channel, whose closing is how we hear of a failure.
        drop(command);

        let brief = || {
            let found = HostProcess::find(child.id()).context("the stand-in process ended")?;
            let input = terminal.as_ref().map_or(rustix::stdio::stdin(), AsFd::as_fd);
            console::send(&channel, b"0", input)?;
            say(&channel, plan)?;
            await_verdict(&channel)?;
            if let Some(path) = &self.pid_file {
                write_whole(path, found.pid.to_string().as_bytes())?;
            }
            Ok(found)
        };
        let shares_terminal = process.terminal && terminal.is_none();
        match brief() {
            Ok(process) => Ok(StandIn { child, process, shares_terminal }),
            Err(error) => {
                let _ = child.kill().and_then(|()| child.wait());
                Err(error)
            }
        }
    }
}

impl StandIn {
    /// For a command in the foreground. Passes signals on, and returns the exit code.
    pub fn wait(mut self) -> Result<u8> {
        let is_raw = self.shares_terminal && isatty(rustix::stdio::stdin());
        let _raw = is_raw.then(Raw::enter).transpose()?;
        let (mut signals, process) = (stand_in::catch_signals()?, self.process);
        thread::Builder::new().spawn(move || {
            for signal in signals.forever().filter_map(Signal::from_named_raw) {
                let _ = process.signal(signal);
            }
        })?;
        let status = self.child.wait()?;
        Ok(status.code().unwrap_or(128 + status.signal().unwrap_or_default()) as u8)
    }
}

fn say(mut channel: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    channel.write_all(&line)
}

/// A channel carries one line each way.
pub fn hear<T: DeserializeOwned>(channel: &UnixStream) -> Result<T> {
    let mut line = String::new();
    BufReader::new(channel).read_line(&mut line)?;
    ensure!(line.ends_with('\n'), "the other process ended");
    Ok(serde_json::from_str(&line)?)
}

pub fn give_verdict(channel: &UnixStream, failure: Option<&Error>) -> io::Result<()> {
    say(channel, &failure.map(|error| format!("{error:#}")))
}

pub fn await_verdict(channel: &UnixStream) -> Result<()> {
    let failure: Option<String> = hear(channel).context("no answer from the stand-in process")?;
    failure.map_or(Ok(()), |reason| Err(Error::msg(reason)))
}
