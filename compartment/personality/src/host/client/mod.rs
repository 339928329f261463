//! What the event thread keeps of a session: how far its program or job has got.

mod starting;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::mem::replace;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::features;
use bulkhead_abi::launch::{LaunchFlags, NoticeKind, OrderKind, Outcome, OutcomeKind, Renewal};
use bulkhead_base::{Errno, Mutex};
use bulkhead_lambda::Server;
use bulkhead_process::{
    Role, Signal, end_compartment, end_with_main_process, forget_processes, working_for,
};
use bulkhead_socket::INTERFACE;
use bulkhead_task::Budget;
use zerocopy::IntoBytes;

use super::Session;
use super::orders::{Orders, Received};
use super::relay::Relay;
use crate::file_job::FileJob;
use crate::launch::Command;
use crate::place::Place;
use crate::pod::Membership;
use crate::program::{Program, failure};
use crate::storage;

pub struct Client {
    session: Arc<Session>,
    role: Role,
    /// Only for a pod's member, once it has joined.
    membership: Option<Membership>,
    place: Arc<Place>,
    is_first: bool,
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
    AwaitingMember(Budget),
    Furnishing(Pigeonhole<Command>),
    Held(Box<Command>),
    Loading(Pigeonhole<Program>),
    Announcing(Program),
    Running(Program),
    Working(FileJob),
    Relaying(Box<Relay>),
    Reporting(Outcome),
    Over(Outcome),
}

/// Where a worker will leave what it has made. Orders wait in their ring meanwhile.
type Pigeonhole<T> = Arc<Mutex<Option<Result<T, Outcome>>>>;

impl Client {
    fn new(session: Arc<Session>, role: Role, place: Arc<Place>, stage: Stage) -> Self {
        Client {
            session,
            role,
            membership: None,
            place,
            is_first: false,
            flags: LaunchFlags::NOTIFY | LaunchFlags::LINGER,
            orders: Orders::default(),
            is_killed: false,
            stage,
            runtime_api: None,
            stillness: None,
        }
    }

    pub fn first(session: Arc<Session>, command: Command, place: Arc<Place>) -> Self {
        let mut client = Client::new(session, Role::Main, place, Stage::AwaitingJob);
        (client.is_first, client.flags) = (true, command.flags);
        end_with_main_process(client.has_nothing_to_tell());
        client.stage = client.start_or_hold(command);
        client
    }

    pub fn member(session: Arc<Session>, budget: Budget) -> Self {
        Client::new(session, Role::Main, Place::unfurnished(), Stage::AwaitingMember(budget))
    }

    pub fn job(session: Arc<Session>, place: Arc<Place>) -> Self {
        Client::new(session, Role::Guest, place, Stage::AwaitingJob)
    }

    pub fn place(&self) -> &Arc<Place> {
        &self.place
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
        self.stillness.take().filter(|_| features::SNAPSHOTS)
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
    pub fn attend(&mut self) {
        if matches!(self.stage, Stage::AwaitingJob) && !self.place.is_settled() {
            return;
        }
        let mut has_moved = self.session.take_request_for_attention();
        while has_moved {
            self.session.tell_of_sacrifice();
            let stage = replace(&mut self.stage, Stage::AwaitingJob);
            (has_moved, self.stage) = match self.step(stage) {
                Ok(next) => (true, next),
                Err(same) => (false, same),
            };
        }
    }

    fn step(&mut self, stage: Stage) -> Result<Stage, Stage> {
        match stage {
            Stage::AwaitingJob => {
                let order = self.orders.next(&mut self.session.ring(Lane::ControlIn));
                match order {
                    Ok(order) => order.map(|order| self.start_job(order)).ok_or(stage),
                    Err(errno) => Ok(Stage::Reporting(failure(OutcomeKind::JobFailed, errno))),
                }
            }
            Stage::AwaitingMember(budget) => {
                let order = self.orders.next(&mut self.session.ring(Lane::ControlIn));
                match order.transpose() {
                    Some(order) => Ok(self.join(order, budget)),
                    None => Err(Stage::AwaitingMember(budget)),
                }
            }
            Stage::Furnishing(ref slot) => {
                let furnished = slot.lock().take();
                furnished
                    .map(|it| it.map_or_else(Stage::Reporting, |it| self.start_or_hold(it)))
                    .ok_or(stage)
            }
            Stage::Held(mut command) => match self.next_order() {
                Some((OrderKind::Go, _)) => Ok(self.start_main(*command)),
                Some((OrderKind::Resize, size)) => {
                    command.terminal_size = size;
                    Ok(Stage::Held(command))
                }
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
            Stage::Relaying(mut relay) => match relay.attend() {
                Ok(false) => Err(Stage::Relaying(relay)),
                Ok(true) => {
                    Ok(Stage::Reporting(Outcome { kind: OutcomeKind::Exited as u32, value: 0 }))
                }
                Err(errno) => Ok(Stage::Reporting(failure(OutcomeKind::JobFailed, errno))),
            },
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
            (OrderKind::KeepStill, _) if self.is_first => self.stillness = Some(value),
            (OrderKind::Invoke, Some(server)) => server.invoke(bytes),
            _ => {}
        }
        Some((kind, value))
    }

    fn report(&self, outcome: Outcome) -> bool {
        if let Some(Membership(container)) = self.membership {
            working_for(container, forget_processes);
        }
        if self.is_first {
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
        if matches!(self.stage, Stage::AwaitingMember(_)) {
            self.place.0.settle(None);
        }
        Lane::ALL.into_iter().for_each(|lane| self.session.finish(lane));
    }
}
