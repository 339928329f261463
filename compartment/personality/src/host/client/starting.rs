//! How a session's program or job begins.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::{LaunchFlags, OrderKind, OutcomeKind};
use bulkhead_base::{Container, Credentials, Errno, Result, Wake};
use bulkhead_lambda::Server;
use bulkhead_process::{Role, founder, start_worker, working_for};
use bulkhead_task::Budget;
use bulkhead_vfs::{Caller, View};

use super::{Client, Pigeonhole, Stage};
use crate::file_job::FileJob;
use crate::host::orders::Received;
use crate::host::relay::Relay;
use crate::launch::Command;
use crate::program::{Program, failure};
use crate::{pod, storage};

fn or_failure(stage: Result<Stage>, kind: OutcomeKind) -> Stage {
    stage.unwrap_or_else(|errno| Stage::Reporting(failure(kind, errno)))
}

fn root_of(view: View) -> Caller {
    founder(view, Credentials::new(0, 0, Vec::new()))
}

impl Client {
    fn enter(&self) -> Result<(Container, View)> {
        self.place.enter().ok_or(Errno::ESRCH)?
    }

    pub(super) fn join(&mut self, order: Result<Received>, budget: Budget) -> Stage {
        let join = |order: Received| {
            let command = Command::parse(&order.bytes)?;
            self.flags = command.flags;
            let (slot, session) = (Pigeonhole::default(), self.session.clone());
            let stage = Stage::Furnishing(slot.clone());
            let report = move |furnished| {
                *slot.lock() = Some(furnished);
                session.wake();
            };
            storage::note_new_job();
            self.membership = Some(pod::join(command, budget, self.place.0.clone(), report)?);
            Ok(stage)
        };
        let joined = order.and_then(join).inspect_err(|_| self.place.0.settle(None));
        or_failure(joined, OutcomeKind::ExecFailed)
    }

    pub(super) fn start_or_hold(&mut self, command: Command) -> Stage {
        match command.flags.contains(LaunchFlags::HELD) {
            true => Stage::Held(Box::new(command)),
            false => self.start_main(command),
        }
    }

    pub(super) fn start_main(&mut self, command: Command) -> Stage {
        let stage = if self.is_first { self.start_first(command) } else { self.load(command) };
        or_failure(stage, OutcomeKind::ExecFailed)
    }

    /// No worker is needed, since there is no process yet that this could hold up.
    fn start_first(&mut self, command: Command) -> Result<Stage> {
        let (_, view) = self.enter()?;
        if self.flags.contains(LaunchFlags::FUNCTION) {
            let server = Server::listen(root_of(view.copy()), self.session.clone());
            self.runtime_api = Some(Box::new(server.map_err(|_| Errno::ENOMEM)?));
        }
        let program = Program::start(command, Role::Main, &self.session, view);
        Ok(program.map_or_else(Stage::Reporting, Stage::Announcing))
    }

    fn load(&self, command: Command) -> Result<Stage> {
        let ((container, view), role, session) = (self.enter()?, self.role, self.session.clone());
        let slot = Pigeonhole::default();
        let stage = Stage::Loading(Arc::clone(&slot));
        let load = move || {
            let program = Program::start(command, role, &session, view);
            *slot.lock() = Some(program);
            session.wake();
        };
        working_for(container, || start_worker(load)).map(|()| stage)
    }

    pub(super) fn start_job(&self, Received { kind, bytes, .. }: Received) -> Stage {
        storage::note_new_job();
        if kind == OrderKind::Execute {
            let loading = Command::parse(&bytes).and_then(|command| self.load(command));
            return or_failure(loading, OutcomeKind::ExecFailed);
        }
        let session = self.session.clone();
        let working = self.enter().and_then(|(container, view)| match kind {
            OrderKind::Connect => {
                Relay::start(root_of(view), session, &bytes).map(|it| Stage::Relaying(it.into()))
            }
            _ => working_for(container, || FileJob::start(kind, bytes, session, view))
                .map(Stage::Working),
        });
        or_failure(working, OutcomeKind::JobFailed)
    }
}
