//! A container's first process, or a further one, from when containerd describes it to its end.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use anyhow::{Result, anyhow, bail};
use bulkhead_node::client::{self, Connection, Feed, Outputs, Sender};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Input, Reply, Request, Stream};
use bulkhead_node::state::{Exit, Spec};
use containerd_shim::Error;
use containerd_shim::protos::events::task::{TaskExecStarted, TaskExit, TaskOOM, TaskStart};
use containerd_shim::protos::protobuf::MessageField;
use containerd_shim::protos::protobuf::well_known_types::timestamp::Timestamp;
use containerd_shim::util::timestamp;

use crate::events::Events;
use crate::streams::{Names, Spares, Streams};

/// How long a deletion waits for a client to read the last output.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Process {
    pub label: Label,
    pub names: Names,
    pub spec: Spec,
    events: Events,
    state: Mutex<State>,
    changed: Condvar,
}

/// What containerd knows it by.
#[derive(Clone)]
pub struct Label {
    pub container: String,
    /// Empty for a container's first process.
    pub exec: String,
    pub pid: u32,
}

#[derive(Clone, Default)]
pub struct Ending {
    pub code: u32,
    pub time: MessageField<Timestamp>,
}

struct State {
    phase: Phase,
    spares: Spares,
    terminal_size: u32,
    is_writing: bool,
}

enum Phase {
    Created(Streams),
    Starting,
    Running(Sender),
    Stopped(Ending),
}

pub enum Status {
    Created,
    Running,
    Stopped(Ending),
}

/// Passes on what the daemon says of a process.
struct Relay {
    connection: Connection,
    outputs: Outputs,
    feed: Option<Feed>,
    is_out_of_memory: bool,
}

impl Process {
    pub fn new(label: Label, names: Names, mut spec: Spec, events: Events) -> Result<Arc<Self>> {
        let (streams, spares) = names.open((&events.namespace, &label.container))?;
        (spec.process.interactive, spec.process.terminal) =
            (streams.stdin.is_some(), names.terminal);
        let state =
            State { phase: Phase::Created(streams), spares, terminal_size: 0, is_writing: false };
        Ok(Arc::new(Self {
            label,
            names,
            spec,
            events,
            state: state.into(),
            changed: Condvar::new(),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_once(&self, holds: impl Fn(&Phase) -> bool) -> MutexGuard<'_, State> {
        let state = self.changed.wait_while(self.state(), |state| !holds(&state.phase));
        state.unwrap_or_else(PoisonError::into_inner)
    }

    fn settled(&self) -> MutexGuard<'_, State> {
        self.state_once(|phase| !matches!(phase, Phase::Starting))
    }

    pub fn status(&self) -> Status {
        match &self.state().phase {
            Phase::Created(_) | Phase::Starting => Status::Created,
            Phase::Running(_) => Status::Running,
            Phase::Stopped(ending) => Status::Stopped(ending.clone()),
        }
    }

    /// `request` is given the terminal's size. A process that fails to start has stopped.
    pub fn start(
        self: &Arc<Self>,
        home: &Home,
        request: impl FnOnce(u32) -> Result<Request>,
    ) -> Result<()> {
        let mut state = self.state();
        let streams = match mem::replace(&mut state.phase, Phase::Starting) {
            Phase::Created(streams) => streams,
            other => {
                state.phase = other;
                bail!(Error::FailedPreconditionError("it has been started already".into()));
            }
        };
        let size = state.terminal_size;
        drop(state);
        let started = request(size).and_then(|request| self.begin(home, &request, streams));
        started.inspect_err(|_| _ = self.stop(self.state(), Exit::FAILED))
    }

    fn begin(self: &Arc<Self>, home: &Home, request: &Request, streams: Streams) -> Result<()> {
        let mut connection = client::connect(home)?.ok_or(client::Error::NoNode)?;
        let mut reply = connection.request(request)?;
        let (daemon, Streams { stdin, stdout, stderr }) = (connection.sender()?, streams);
        let complain = |error| log::warn!("cannot read a process's input: {error}");
        let feed = stdin.map(|fifo| Feed::start(daemon.clone(), fifo, complain)).transpose()?;
        let outputs = Outputs::new(daemon.clone(), stdout, stderr);
        let mut relay = Relay { connection, outputs, feed, is_out_of_memory: false };

        while !matches!(reply, Reply::Running | Reply::Exited(_)) {
            self.handle(&mut relay, reply)?;
            reply = relay.connection.receive()?;
        }
        if let Reply::Exited(exit) = reply
            && exit.is_false_start()
        {
            let why = exit.explain(&self.spec.process).unwrap_or_default();
            bail!("unable to start container process: {why}");
        }

        // The lock keeps its end from being told before its start.
        let (mut state, process) = (self.state(), self.clone());
        thread::Builder::new().spawn(move || process.attend(relay, reply))?;
        if state.terminal_size != 0 {
            daemon.send(&Input::Resize(state.terminal_size));
        }
        (state.phase, state.is_writing) = (Phase::Running(daemon), true);
        self.announce_start();
        self.changed.notify_all();
        Ok(())
    }

    fn announce_start(&self) {
        let Label { container: container_id, exec: exec_id, pid } = self.label.clone();
        match exec_id.is_empty() {
            true => self.events.publish(TaskStart { container_id, pid, ..Default::default() }),
            false => self.events.publish(TaskExecStarted {
                container_id,
                exec_id,
                pid,
                ..Default::default()
            }),
        }
    }

    fn attend(&self, mut relay: Relay, first: Reply) {
        let (exit, why) = match self.follow(&mut relay, first) {
            Ok(Exit::Killed) => (Exit::Killed, None),
            Ok(exit) => (exit, exit.explain(&self.spec.process)),
            Err(error) => (Exit::NodeLost, Some(format!("{error:#}"))),
        };
        if let Some(why) = why {
            let _ = relay.outputs.write(Stream::Diagnostics, format!("bulkhead: {why}\n").into());
        }
        if exit == Exit::OutOfMemory && !relay.is_out_of_memory {
            self.announce_want_of_memory();
        }
        self.end(self.state(), exit.code());

        let Relay { connection, outputs, .. } = relay;
        drop(connection);
        outputs.finish().unwrap_or_else(|error| log::warn!("{error:#}"));
        self.state().is_writing = false;
        self.changed.notify_all();
    }

    fn follow(&self, relay: &mut Relay, mut reply: Reply) -> Result<Exit> {
        loop {
            match reply {
                Reply::Exited(exit) => return Ok(exit),
                other => self.handle(relay, other)?,
            }
            reply = relay.connection.receive()?;
        }
    }

    fn handle(&self, relay: &mut Relay, reply: Reply) -> Result<()> {
        match reply {
            Reply::Output(stream, bytes) => relay.outputs.write(stream, bytes)?,
            Reply::StdinCredit(count) => relay.feed.iter().for_each(|feed| feed.grant(count)),
            Reply::StdinClosed => relay.feed = None,
            Reply::Warning(warning) => log::warn!("{}: {warning}", self.label.container),
            Reply::OutOfMemory => {
                relay.is_out_of_memory = true;
                self.announce_want_of_memory();
            }
            _ => {}
        }
        Ok(())
    }

    /// Kubernetes says `OOMKilled` only if this comes before the end.
    fn announce_want_of_memory(&self) {
        if self.label.exec.is_empty() {
            let container_id = self.label.container.clone();
            self.events.publish(TaskOOM { container_id, ..Default::default() });
            self.events.flush();
        }
    }

    fn stop<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        code: u8,
    ) -> (MutexGuard<'a, State>, Ending) {
        let ending = Ending { code: code.into(), time: timestamp().ok().into() };
        (state.phase, state.spares.stdin) = (Phase::Stopped(ending.clone()), None);
        self.changed.notify_all();
        (state, ending)
    }

    /// With the lock held throughout, so that its end is told before its deletion.
    fn end(&self, state: MutexGuard<State>, code: u8) {
        let (_state, Ending { code: exit_status, time: exited_at }) = self.stop(state, code);
        let Label { container: container_id, exec, pid } = self.label.clone();
        let id = if exec.is_empty() { container_id.clone() } else { exec };
        self.events.publish(TaskExit {
            container_id,
            id,
            pid,
            exit_status,
            exited_at,
            ..Default::default()
        });
    }

    pub fn signal(&self, signal: u8) -> Result<()> {
        let state = self.settled();
        match &state.phase {
            Phase::Stopped(_) => bail!(Error::NotFoundError("process already finished".into())),
            _ if signal == 0 => {}
            Phase::Running(daemon) => daemon.send(&Input::Signal(signal)),
            _ => self.end(state, Exit::Signal(signal).code()),
        }
        Ok(())
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let mut state = self.state();
        state.terminal_size = u32::from(rows) << 16 | u32::from(columns);
        if let Phase::Running(daemon) = &state.phase {
            daemon.send(&Input::Resize(state.terminal_size));
        }
    }

    pub fn close_input(&self) {
        self.state().spares.stdin = None;
    }

    pub fn wait(&self) -> Ending {
        match &self.state_once(|phase| matches!(phase, Phase::Stopped(_))).phase {
            Phase::Stopped(ending) => ending.clone(),
            _ => unreachable!("it has been waited for"),
        }
    }

    /// Ends one that never started, and lets go of its streams.
    pub fn delete(&self) -> Result<Ending> {
        let state = self.settled();
        match state.phase {
            Phase::Running(_) => {
                let why = "a running process cannot be deleted".into();
                return Err(anyhow!(Error::FailedPreconditionError(why)));
            }
            Phase::Created(_) => self.end(state, Exit::KILLED),
            _ => drop(state),
        }
        let written = self.changed.wait_timeout_while(self.state(), PATIENCE, |it| it.is_writing);
        written.unwrap_or_else(PoisonError::into_inner).0.spares = Spares::default();
        Ok(self.wait())
    }
}
