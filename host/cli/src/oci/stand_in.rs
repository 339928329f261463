//! The host process that takes a workload's place. It holds the caller's descriptors, passes
//! signals on, and exits as the workload does. Its connection to the daemon closes when it dies,
//! which kills the workload.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::{fs, io, thread};

use anyhow::{Context, Error, Result, bail};
use bulkhead_bundle::{namespace, seclusion};
use bulkhead_node::client::{self, Connection, Outputs, Sender};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Attach, Input, Job, Reply, Request};
use bulkhead_node::state::network::Access;
use bulkhead_node::state::{Exit, Id, Spec};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{FORBIDDEN, SIGBUS, SIGCHLD, SIGPIPE, SIGWINCH};
use signal_hook::iterator::Signals;

use super::console;
use super::container::at_socket;
use super::launch::{give_verdict, hear};
use crate::attach::{self, terminal};
use crate::output::warn;

pub const SUBCOMMAND: &str = "stand-in";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub home: PathBuf,
    pub compartment: Id,
    /// With the process to stand in for.
    pub spec: Spec,
    pub role: Role,
}

#[derive(Serialize, Deserialize)]
pub enum Role {
    /// Makes the compartment, once `start` connects to `socket`. Hooks may have changed the
    /// network namespace by then, so it looks into that only then.
    First {
        socket: PathBuf,
        joined: Option<PathBuf>,
        own_network: bool,
    },
    Further,
}

/// Standard input is a channel to the command that started it, and the real one comes over that.
pub fn main() -> Result<u8> {
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(console::receive(&channel)?)?;
    let mut plan: Plan = hear(&channel)?;
    if plan.spec.process.terminal {
        // For `SIGWINCH`. It fails on a terminal that is another's, who then passes the signal on.
        let _ = rustix::process::ioctl_tiocsctty(io::stdin());
    }
    let mut asker = Some(channel);
    plan.follow(&mut asker).or_else(|error| match asker {
        Some(asker) => Ok(give_verdict(&asker, Some(&error)).map(|()| Exit::FAILED)?),
        None => {
            warn(format_args!("{error:#}"));
            Ok(Exit::NodeLost.code())
        }
    })
}

impl Plan {
    /// `asker` is the command that waits to hear how the present step went.
    fn follow(&mut self, asker: &mut Option<UnixStream>) -> Result<u8> {
        if let Role::First { socket, joined, own_network } = &self.role {
            let listener = at_socket(socket, UnixListener::bind)?;
            succeed(asker)?;
            *asker = Some(listener.accept()?.0);
            fs::remove_file(socket)?;
            let own = own_network.then(|| namespace::of(std::process::id()));
            self.spec.network = joined.clone().or(own).map(Access::joining).transpose()?.flatten();
        }
        let (signals, process) = (catch_signals()?, &self.spec.process);
        // A node that this process started would be in its network namespace.
        let connection = client::connect(&Home::at(&self.home)?)?;
        let mut connection = connection.ok_or(client::Error::NoNode)?;
        if let Role::First { .. } = self.role {
            seclusion::enter().context("cannot leave the host's mounts")?;
        }
        let first = connection.request(&self.request()?)?;
        let sender = connection.sender()?;
        forward(signals, sender.clone(), process.terminal)?;

        let mut outputs = attach::outputs(sender.clone());
        let exit = self.relay(&mut connection, first, sender, &mut outputs, asker);
        outputs.finish().unwrap_or_else(|error| warn(format_args!("{error:#}")));
        Ok(match exit? {
            Exit::Killed => Exit::KILLED,
            exit => attach::report(exit, process),
        })
    }

    fn request(&self) -> Result<Request> {
        let (id, spec) = (self.compartment.clone(), &self.spec);
        let terminal_size = if spec.process.terminal { terminal::size() } else { 0 };
        Ok(match self.role {
            Role::First { .. } => {
                let attach = Some(Attach { terminal_size, announce: true });
                Request::Run { id, name: None, spec: spec.clone().into(), attach }
            }
            Role::Further => {
                let launch = spec.launch_beside(&spec.process, terminal_size)?;
                Request::Job { id, job: Job::Execute { launch, detach: false } }
            }
        })
    }

    fn relay(
        &self,
        connection: &mut Connection,
        mut reply: Reply,
        sender: Sender,
        outputs: &mut Outputs,
        asker: &mut Option<UnixStream>,
    ) -> Result<Exit> {
        let mut stdin = Some(attach::feed(sender)?);
        loop {
            match reply {
                Reply::Running => succeed(asker)?,
                Reply::Output(stream, bytes) => outputs.write(stream, bytes)?,
                Reply::StdinCredit(count) => stdin.iter().for_each(|stdin| stdin.grant(count)),
                Reply::StdinClosed => stdin = None,
                Reply::Warning(warning) => warn(warning),
                Reply::Exited(exit) if asker.is_some() && exit.is_false_start() => {
                    let why = exit.explain(&self.spec.process).unwrap_or_default();
                    bail!("unable to start container process: {why}");
                }
                Reply::Exited(exit) => return succeed(asker).map(|()| exit),
                _ => {}
            }
            reply = connection.receive()?;
        }
    }
}

/// If the command has gone, nobody knows of this process, and so it fails.
fn succeed(asker: &mut Option<UnixStream>) -> Result<()> {
    asker.take().map_or(Ok(()), |asker| give_verdict(&asker, None).map_err(Error::from))
}

/// All that can be caught, but for those that are about this process itself.
pub fn catch_signals() -> io::Result<Signals> {
    let is_ours = |signal: &i32| [SIGBUS, SIGCHLD, SIGPIPE].contains(signal);
    let all = (1..32).chain(34..=64);
    Signals::new(all.filter(|signal| !FORBIDDEN.contains(signal) && !is_ours(signal)))
}

fn forward(mut signals: Signals, daemon: Sender, has_terminal: bool) -> io::Result<()> {
    let forward = move || {
        for signal in &mut signals {
            daemon.send(&match signal {
                SIGWINCH if has_terminal => Input::Resize(terminal::size()),
                signal => Input::Signal(signal as u8),
            });
        }
    };
    thread::Builder::new().spawn(forward).map(drop)
}
