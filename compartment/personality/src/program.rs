//! The process that a session runs.

use alloc::sync::Arc;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::launch::{LaunchFlags, OrderKind, Outcome, OutcomeKind};
use bulkhead_base::{Credentials, Errno, Result};
use bulkhead_process::{Dispatch, Process, Role, Signal, Start, founder, launch};
use bulkhead_vfs::{Caller, DirFd, Mode, OpenFile, OpenFlags, View};

use crate::host::{Console, Session, Stream};
use crate::launch::Command;
use crate::{table, trace};

/// Dropping it kills the process.
pub struct Program {
    process: Arc<Process>,
    console: Option<Console>,
    outcome: Option<Outcome>,
}

pub fn failure(kind: OutcomeKind, errno: Errno) -> Outcome {
    let is_fatal = errno == Errno::ENOMEM && kind != OutcomeKind::JobFailed;
    let kind = if is_fatal { OutcomeKind::OutOfMemory } else { kind };
    Outcome { kind: kind as u32, value: errno.number() }
}

impl Program {
    pub fn start(
        command: Command,
        role: Role,
        session: &Arc<Session>,
        view: View,
    ) -> core::result::Result<Self, Outcome> {
        let Command {
            flags,
            terminal_size,
            credentials,
            working_directory,
            arguments,
            umask,
            limits,
            filter,
            ..
        } = command;
        let caller = founder(view, credentials);
        enter(&caller, &working_directory, role)
            .map_err(|errno| failure(OutcomeKind::BadWorkingDirectory, errno))?;
        caller.view.set_umask(Mode(umask));
        let not_executed = |errno| failure(OutcomeKind::ExecFailed, errno);
        let console = open_streams(&caller, session, flags).map_err(not_executed)?;
        console.iter().for_each(|console| console.resize(terminal_size));
        let terminal = console.as_ref().map(|console| console.master.device());
        let dispatch: Dispatch =
            if flags.contains(LaunchFlags::TRACE) { trace::dispatch } else { table::dispatch };
        let is_under_init = role == Role::Main && flags.contains(LaunchFlags::INIT);
        let start = Start {
            role,
            is_under_init,
            terminal,
            sponsor: session.clone(),
            dispatch,
            limits,
            filter,
        };
        let process = launch(caller, arguments, start).map_err(not_executed)?;
        Ok(Program { process, console, outcome: None })
    }

    pub fn obey(&self, kind: OrderKind, value: u32) {
        match (kind, &self.console) {
            // The host may name a signal that does not exist.
            (OrderKind::Signal, _) => _ = self.process.signal_from_host(Signal(value)),
            (OrderKind::Resize, Some(console)) => console.resize(value),
            _ => {}
        }
    }

    /// Takes the process's outcome when there is one, and returns it once all output is in the rings.
    pub fn attend(&mut self, outcome: Option<Outcome>) -> Option<Outcome> {
        self.outcome = self.outcome.or(outcome);
        let Some(console) = &self.console else { return self.outcome };
        if outcome.is_some() {
            // Or else what the process left running could write for ever.
            console.master.hang_up();
        }
        let is_drained = console.pump();
        self.outcome.filter(|_| is_drained)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.process.signal_from_host(Signal::KILL);
    }
}

/// As with Docker, root makes a missing folder for the main process, and not for a guest.
fn enter(caller: &Caller, directory: &[u8], role: Role) -> Result<()> {
    match caller.change_directory(directory) {
        Err(Errno::ENOENT) if role == Role::Main => {
            let make = |view| {
                founder(view, Credentials::new(0, 0, [].into()))
                    .make_directories(directory, Mode(0o755))
            };
            match make(caller.view.copy()) {
                Err(Errno::EROFS) => make(caller.view.bare())?,
                made => made?,
            }
            caller.change_directory(directory)
        }
        result => result,
    }
}

fn open_streams(
    caller: &Caller,
    session: &Arc<Session>,
    flags: LaunchFlags,
) -> Result<Option<Console>> {
    let install = |files: [Arc<OpenFile>; 3]| {
        files.into_iter().try_for_each(|file| caller.install(file, false).map(drop))
    };
    let is_interactive = flags.contains(LaunchFlags::INTERACTIVE);
    if flags.contains(LaunchFlags::TERMINAL) {
        let (console, slave) = Console::open(caller, session, is_interactive)?;
        return install([slave.clone(), slave.clone(), slave]).map(|()| Some(console));
    }
    let input = match is_interactive {
        true => Stream::open(session, Lane::Stdin),
        false => caller.open(DirFd::CWD, b"/dev/null", OpenFlags::RDWR, Mode(0))?,
    };
    install([input, Stream::open(session, Lane::Stdout), Stream::open(session, Lane::Stderr)])
        .map(|()| None)
}
