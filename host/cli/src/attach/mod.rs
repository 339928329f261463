//! Stands in for a process in a compartment: its streams, its signals and its exit code.

mod signals;
pub mod terminal;

use std::io;

use anyhow::{Context, Result};
pub use bulkhead_node::client::write_all;
use bulkhead_node::client::{self, Connection, Feed, Outputs, Sender};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Attach, Reply, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::{Exit, Process};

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
        Attach { terminal_size: if self.terminal { terminal::size() } else { 0 }, announce: false }
    }

    /// Returns once the process has ended, all of its output is written, and the terminal is as it
    /// was. `first` is the reply that has been received already.
    pub fn attend(self, connection: &mut Connection, first: Reply) -> Result<Ending> {
        let sender = connection.sender()?;
        let signals =
            Forwarder::start(sender.clone(), self.terminal).context("cannot forward signals")?;
        let raw = (self.input && self.terminal).then(Raw::enter).transpose()?;
        let (mut outputs, mut warnings) = (outputs(sender.clone()), Vec::new());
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
        let mut stdin = self.input.then(|| feed(sender.clone())).transpose()?;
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

pub fn feed(daemon: Sender) -> io::Result<Feed> {
    Feed::start(daemon, io::stdin(), |error| {
        warn(format_args!("cannot read standard input: {error}"))
    })
}

pub fn outputs(daemon: Sender) -> Outputs {
    Outputs::new(daemon, io::stdout(), io::stderr())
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
    exit.explain(process).into_iter().for_each(warn);
    exit.code()
}
