//! What the event thread keeps of a session: how far its program or job has got.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::mem::replace;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::launch::{LaunchFlags, NoticeKind, OrderKind, Outcome, OutcomeKind, Renewal};
use bulkhead_base::{Credentials, Errno, Mutex, Wake};
use bulkhead_lambda::Server;
use bulkhead_process::{
    Role, Signal, end_compartment, end_with_main_process, forget_processes, founder, start_worker,
};
use bulkhead_socket::INTERFACE;
use bulkhead_vfs::View;
use zerocopy::IntoBytes;

use super::Session;
use super::orders::{Orders, Received};
use crate::file_job::FileJob;
use crate::launch::Command;
use crate::program::{Program, failure};
use crate::storage;

pub struct Client {
    session: Arc<Session>,
    role: Role,
    flags: LaunchFlags,
    orders: Orders,
    is_killed: bool,
    stage: Stage,
    /// Only in a function, until it has answered its last call.
    runtime_api: Option<Box<Server>>,
    /// The value of an order to keep still. No further order is read until it has been obeyed.
    stillness: Option<u32>,
}

/// Dropping a stage ends whatever it has started.
enum Stage {
    AwaitingJob,
    Held(Box<Command>),
    /// A worker will leave the program here. Orders wait in their ring meanwhile.
    Loading(Arc<Mutex<Option<Result<Program, Outcome>>>>),
    Announcing(Program),
    Running(Program),
    Working(FileJob),
    Reporting(Outcome),
    Over(Outcome),
}

impl Client {
    fn new(session: Arc<Session>, role: Role, flags: LaunchFlags) -> Self {
        let (orders, stage) = (Orders::default(), Stage::AwaitingJob);
        Client {
            session,
            role,
            flags,
            orders,
            is_killed: false,
            stage,
            runtime_api: None,
            stillness: None,
        }
    }

    pub fn first(session: Arc<Session>, command: Command, root: &View) -> Self {
        let flags = command.flags;
        let mut client = Client::new(session, Role::Main, flags);
        end_with_main_process(client.has_nothing_to_tell());
        client.stage = match flags.contains(LaunchFlags::HELD) {
            true => Stage::Held(Box::new(command)),
            false => client.start_main(command, root),
        };
        client
    }

    pub fn further(session: Arc<Session>) -> Self {
        Client::new(session, Role::Guest, LaunchFlags::NOTIFY | LaunchFlags::LINGER)
    }

    /// Whether the compartment's outcome would tell the host all that it is waiting to hear.
    pub fn has_nothing_to_tell(&self) -> bool {
        self.may_end_at_once()
            && (matches!(self.stage, Stage::Running(_))
                || !self.flags.contains(LaunchFlags::NOTIFY))
    }

    fn may_end_at_once(&self) -> bool {
        // What it has sent may still have to leave, and so may what it has stored through mappings.
        INTERFACE.get().is_none()
            && !storage::has_mounts()
            && !self.flags.intersects(LaunchFlags::LINGER | LaunchFlags::TERMINAL)
    }

    /// What the compartment is to exit with, if that is all that is left to do.
    pub fn last_outcome(&self) -> Option<Outcome> {
        match self.stage {
            Stage::Over(outcome) if !self.flags.contains(LaunchFlags::LINGER) => Some(outcome),
            _ => None,
        }
    }

    pub fn take_order_to_keep_still(&mut self) -> Option<u32> {
        self.stillness.take()
    }

    /// For a clone, which the host knows as a compartment that has just started.
    pub fn renew(&mut self, renewal: &Renewal) {
        self.flags = (self.flags - (LaunchFlags::NOTIFY | LaunchFlags::LINGER)) | renewal.flags;
        self.stage = match replace(&mut self.stage, Stage::AwaitingJob) {
            Stage::Running(program) => {
                if renewal.terminal_size != 0 {
                    program.obey(OrderKind::Resize, renewal.terminal_size);
                }
                Stage::Announcing(program)
            }
            Stage::Over(outcome) => Stage::Reporting(outcome),
            other => other,
        };
    }

    pub fn answer_doorbell(&self) {
        self.session.answer_doorbell();
    }

    /// Goes on until it would have to wait. Whatever it waits for will ask for attention.
    pub fn attend(&mut self, root: &View) {
        let mut has_moved = self.session.take_request_for_attention();
        while has_moved {
            let stage = replace(&mut self.stage, Stage::AwaitingJob);
            (has_moved, self.stage) = match self.step(stage, root) {
                Ok(next) => (true, next),
                Err(same) => (false, same),
            };
        }
    }

    fn step(&mut self, stage: Stage, root: &View) -> Result<Stage, Stage> {
        match stage {
            Stage::AwaitingJob => {
                let order = self.orders.next(&mut self.session.ring(Lane::ControlIn));
                match order {
                    Ok(order) => order.map(|order| self.start_job(order, root)).ok_or(stage),
                    Err(errno) => Ok(Stage::Reporting(failure(OutcomeKind::JobFailed, errno))),
                }
            }
            Stage::Held(command) => match self.next_order() {
                Some((OrderKind::Go, _)) => Ok(self.start_main(*command, root)),
                Some((_, value)) if self.is_killed => {
                    Ok(Stage::Reporting(Outcome { kind: OutcomeKind::Signalled as u32, value }))
                }
                Some(_) => Ok(Stage::Held(command)),
                None => Err(Stage::Held(command)),
            },
            Stage::Loading(ref slot) => {
                let loaded = slot.lock().take();
                loaded
                    .map(|loaded| loaded.map_or_else(Stage::Reporting, Stage::Announcing))
                    .ok_or(stage)
            }
            Stage::Announcing(program) => {
                match self.notify(LaunchFlags::NOTIFY, NoticeKind::Running, &[]) {
                    true => Ok(Stage::Running(program)),
                    false => Err(Stage::Announcing(program)),
                }
            }
            Stage::Running(mut program) => {
                while let Some((kind, value)) = self.next_order() {
                    program.obey(kind, value);
                }
                // The server stays, or the runtime might see it hang up before it is killed.
                if self.runtime_api.as_mut().is_some_and(|server| server.attend()) {
                    if self.may_end_at_once() {
                        end_compartment(OutcomeKind::Exited, 0);
                    }
                    program.obey(OrderKind::Signal, Signal::KILL.0);
                }
                program
                    .attend(self.session.take_outcome())
                    .map(Stage::Reporting)
                    .ok_or(Stage::Running(program))
            }
            Stage::Working(job) => {
                self.session.take_outcome().map(Stage::Reporting).ok_or(Stage::Working(job))
            }
            Stage::Reporting(outcome) => {
                while self.role == Role::Main && self.next_order().is_some() {}
                self.report(outcome).then_some(Stage::Over(outcome)).ok_or(stage)
            }
            Stage::Over(_) => Err(stage),
        }
    }

    fn next_order(&mut self) -> Option<(OrderKind, u32)> {
        if self.stillness.is_some() {
            return None;
        }
        let order = self.orders.next(&mut self.session.ring(Lane::ControlIn));
        if matches!(order, Err(Errno::ENOMEM)) && self.runtime_api.is_some() {
            end_compartment(OutcomeKind::OutOfMemory, 0);
        }
        let Received { kind, value, bytes } = order.ok()??;
        match (kind, &mut self.runtime_api) {
            (OrderKind::Signal, _) => self.is_killed |= Signal(value) == Signal::KILL,
            (OrderKind::KeepStill, _) if self.role == Role::Main => self.stillness = Some(value),
            (OrderKind::Invoke, Some(server)) => server.invoke(bytes),
            _ => {}
        }
        Some((kind, value))
    }

    /// No worker is needed, since there is no process yet that this could hold up.
    fn start_main(&mut self, command: Command, root: &View) -> Stage {
        if self.flags.contains(LaunchFlags::FUNCTION) {
            let caller = founder(root.copy(), Credentials::new(0, 0, [].into()));
            match Server::listen(caller, self.session.clone()) {
                Ok(server) => self.runtime_api = Some(Box::new(server)),
                Err(_) => return Stage::Reporting(failure(OutcomeKind::ExecFailed, Errno::ENOMEM)),
            }
        }
        Program::start(command, Role::Main, &self.session, root.copy())
            .map_or_else(Stage::Reporting, Stage::Announcing)
    }

    fn start_job(&self, order: Received, root: &View) -> Stage {
        let (session, view) = (self.session.clone(), root.copy());
        storage::note_new_job();
        if order.kind != OrderKind::Execute {
            return FileJob::start(order.kind, order.bytes, session, view).map_or_else(
                |errno| Stage::Reporting(failure(OutcomeKind::JobFailed, errno)),
                Stage::Working,
            );
        }
        let loading = Command::parse(&order.bytes).and_then(|command| {
            let slot = Arc::new(Mutex::new(None));
            let stage = Stage::Loading(slot.clone());
            start_worker(move || {
                let program = Program::start(command, Role::Guest, &session, view);
                *slot.lock() = Some(program);
                session.wake();
            })
            .map(|()| stage)
        });
        loading.unwrap_or_else(|errno| Stage::Reporting(failure(OutcomeKind::ExecFailed, errno)))
    }

    fn report(&self, outcome: Outcome) -> bool {
        if self.role == Role::Main {
            if self.flags.contains(LaunchFlags::LINGER)
                || INTERFACE.get().is_some()
                || storage::has_mounts()
            {
                forget_processes();
            }
            if !bulkhead_inet::wind_down(self.session.clone(), self.is_killed) {
                return false;
            }
        }
        [Lane::Stdin, Lane::Stdout, Lane::Stderr]
            .into_iter()
            .for_each(|lane| self.session.finish(lane));
        self.notify(LaunchFlags::LINGER, NoticeKind::Ended, outcome.as_bytes())
    }

    /// Returns false if it must be tried again.
    fn notify(&self, asked_by: LaunchFlags, kind: NoticeKind, body: &[u8]) -> bool {
        !self.flags.contains(asked_by) || self.session.notify(kind, body)
    }
}

/// Its session has been taken away.
impl Drop for Client {
    fn drop(&mut self) {
        Lane::ALL.into_iter().for_each(|lane| self.session.finish(lane));
    }
}
