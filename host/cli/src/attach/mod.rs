//! Stands in for a process in a compartment: its streams, its signals and its exit code.

pub mod input;
pub mod outputs;
mod signals;
pub mod terminal;

use anyhow::{Context, Result};
use bulkhead_node::client::{self, Connection, Sender};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Attach, Reply, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::{Exit, Process};
use bulkhead_node::text::{Lines, describe_errno};

use self::input::Stdin;
use self::outputs::Outputs;
pub use self::outputs::write_all;
use self::signals::Forwarder;
use self::terminal::Raw;
use crate::output::warn;

/// What of ours a process is joined to, besides its output.
#[derive(Clone, Copy)]
pub struct Streams {
    input: bool,
    terminal: bool,
}

pub struct Ending {
    pub exit: Exit,
    /// A program tried to reach another machine, and the compartment has no network.
    pub missed_network: bool,
}

impl Streams {
    pub fn new(input: bool, terminal: bool) -> Result<Self> {
        if input && terminal {
            terminal::require()?;
        }
        Ok(Self { input, terminal })
    }

    pub fn attach(self) -> Attach {
        Attach { terminal_size: if self.terminal { terminal::size() } else { 0 } }
    }

    /// Returns once the process has ended, all of its output is written, and the terminal is as it
    /// was. `first` is the reply that has been received already.
    pub fn attend(self, connection: &mut Connection, first: Reply) -> Result<Ending> {
        let sender = connection.sender()?;
        let signals =
            Forwarder::start(sender.clone(), self.terminal).context("cannot forward signals")?;
        let raw = (self.input && self.terminal).then(Raw::enter).transpose()?;
        let (mut outputs, mut warnings) = (Outputs::new(sender.clone()), Vec::new());
        let ending = self.relay(connection, first, &sender, &mut outputs, &mut warnings);
        signals.stop();
        let written = outputs.finish();
        drop(raw);
        if ending.is_ok() {
            warnings.into_iter().for_each(warn);
        }
        ending.and_then(|ending| written.map(|()| ending))
    }

    /// Never waits for anything but the daemon, so that a stalled stream holds up no other.
    fn relay(
        self,
        connection: &mut Connection,
        mut reply: Reply,
        sender: &Sender,
        outputs: &mut Outputs,
        warnings: &mut Vec<String>,
    ) -> Result<Ending> {
        let mut stdin = self.input.then(|| Stdin::start(sender.clone())).transpose()?;
        let mut missed_network = false;
        loop {
            match reply {
                Reply::Output(stream, bytes) => outputs.write(stream, bytes)?,
                Reply::StdinCredit(count) => stdin.iter().for_each(|stdin| stdin.grant(count)),
                Reply::StdinClosed => stdin = None,
                Reply::Warning(warning) => warnings.push(warning),
                Reply::NoNetwork => missed_network = true,
                Reply::Exited(exit) => return Ok(Ending { exit, missed_network }),
                _ => {}
            }
            reply = connection.receive()?;
        }
    }
}

/// Sends a request that attaches to nothing. Returns how the command ended if it never ran.
pub fn detached(home: &Home, request: &Request) -> Result<Option<Exit>> {
    let (mut connection, mut reply) = client::request(home, &Wishes::default(), request)?;
    loop {
        match reply {
            Reply::Running => return Ok(None),
            Reply::Exited(exit) => return Ok(Some(exit)),
            _ => reply = connection.receive()?,
        }
    }
}

/// Returns the exit code, after saying why unless the end was the program's own doing.
pub fn report(exit: Exit, process: &Process) -> u8 {
    explain(exit, process).into_iter().for_each(warn);
    exit.code()
}

/// The words for a command that cannot start are Docker's, which callers match.
pub fn explain(exit: Exit, process: &Process) -> Option<String> {
    Some(match exit {
        Exit::Status(_) | Exit::Signal(_) => return None,
        Exit::ExecFailed { errno } => {
            let program = process.arguments.first()?;
            let why = match exit.code() == 127 && !program.0.contains(&b'/') {
                true => "executable file not found in $PATH".to_owned(),
                false => describe_errno(errno),
            };
            format!("cannot execute {program:?}: {why}")
        }
        Exit::BadWorkingDirectory { errno } => {
            let (folder, why) = (&process.working_directory, describe_errno(errno));
            format!("cannot enter the working directory {folder:?}: {why}")
        }
        Exit::BadMountPoint { errno } => {
            format!("cannot mount on a path given to -v or --tmpfs: {}", describe_errno(errno))
        }
        Exit::JobFailed { errno } => format!("cannot start the command: {}", describe_errno(errno)),
        Exit::BadImage => "the node cannot read this image; add it again".into(),
        Exit::OutOfMemory => "the compartment ran out of memory and was killed; `-m` raises its \
                              limit, and `bulkhead node start --memory` makes a larger node"
            .into(),
        Exit::Killed => "the compartment was killed".into(),
        Exit::TimedOut => "the compartment reached its timeout and was killed".into(),
        Exit::NodeLost => "the node was lost".into(),
        Exit::Crashed => "the compartment's personality crashed; this is a bug".into(),
        Exit::Faulted { address } => {
            let place =
                Lines::default().push(format!("  at personality {address:#x}\n").as_bytes());
            format!("the compartment's personality faulted; this is a bug\n{}", place.trim_end())
        }
        Exit::Garbled => "the compartment ended with an impossible status".into(),
    })
}
