//! The end of the main process, which is that of every other in its container.

use alloc::sync::Arc;
use core::mem::take;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::launch::{Outcome, OutcomeKind};
use bulkhead_base::Container;
use bulkhead_task::Domain;

use super::Status;
use crate::table::{self, Member, Table};
use crate::{Process, Role, Signal, Sponsor};

static ENDS_AT_ONCE: AtomicBool = AtomicBool::new(false);

/// A container's.
pub(crate) struct Life {
    phase: Phase,
    /// Those that have started and not ended. A table's owner counts its lodgers' too.
    threads: usize,
}

enum Phase {
    /// Before the main process.
    New,
    /// With the main process's sponsor.
    Running(Arc<dyn Sponsor>),
    /// The main process has gone, and the others have been killed.
    Ending(Arc<dyn Sponsor>, Outcome),
    Over,
}

impl Life {
    pub const NEW: Self = Life { phase: Phase::New, threads: 0 };
    pub const CLOSED: Self = Life { phase: Phase::Over, threads: 0 };

    pub fn has_threads(&self) -> bool {
        self.threads != 0
    }

    pub fn sponsor(&self) -> Option<&Arc<dyn Sponsor>> {
        if let Phase::Running(sponsor) = &self.phase { Some(sponsor) } else { None }
    }

    fn conclude_if_empty(&mut self) {
        if let (0, Phase::Ending(sponsor, outcome)) = (self.threads, &self.phase) {
            sponsor.ended(*outcome);
            self.phase = Phase::Over;
        }
    }
}

/// Nothing needs tidying: the kernel takes back all that the compartment has.
pub fn end_compartment(kind: OutcomeKind, value: u32) -> ! {
    exit_with(Outcome { kind: kind as u32, value })
}

pub fn exit_with(outcome: Outcome) -> ! {
    Domain::exit(zerocopy::transmute!(outcome))
}

/// Whether the compartment ends in the very moment that its main process is doomed. That is the
/// quickest way, but then no sponsor hears.
pub fn end_with_main_process(at_once: bool) {
    ENDS_AT_ONCE.store(at_once, Relaxed);
}

/// Frees what the ended processes have left. It closes files, so it cannot be done under the lock.
pub fn forget_processes() {
    let mut table = table::lock();
    if table.life.has_threads() || table.life.sponsor().is_some() {
        // It is a lodger that has ended.
        return;
    }
    let left = (take(&mut table.members), take(&mut table.threads), take(&mut table.tracees));
    drop(table);
    drop(left);
}

impl Process {
    fn outcome(&self, status: Status) -> Outcome {
        let (kind, value) = match status {
            _ if self.was_sacrificed.load(Relaxed) => (OutcomeKind::OutOfMemory, 0),
            Status::Exited(code) => (OutcomeKind::Exited, code.into()),
            other => (OutcomeKind::Signalled, other.word()),
        };
        Outcome { kind: kind as u32, value }
    }

    pub(crate) fn end_compartment_if_main(&self, status: Status) {
        if self.role == Role::Main && ENDS_AT_ONCE.load(Relaxed) {
            exit_with(self.outcome(status));
        }
    }
}

impl Table {
    pub(crate) fn life_of(&self, container: Container) -> Option<&Life> {
        let is_owner = container.number == container.numbering;
        if is_owner { Some(&self.life) } else { self.lodgers.get(&container.number) }
    }

    fn set_phase(&mut self, container: Container, phase: Phase) {
        match self.lodgers.get_mut(&container.number) {
            Some(life) => life.phase = phase,
            None if container.number == container.numbering => self.life.phase = phase,
            None => {}
        }
    }

    /// A guest, and a lodger's main process, can only come while another runs.
    pub(super) fn admits(&self, container: Container, role: Role) -> bool {
        let has_room = container.number == container.numbering || self.life.sponsor().is_some();
        match self.life_of(container).map(|life| &life.phase) {
            Some(Phase::New) => role == Role::Main && has_room,
            Some(Phase::Running(_)) => role == Role::Guest && has_room,
            _ => false,
        }
    }

    pub(super) fn begin(&mut self, main: &Process) {
        self.set_phase(main.container, Phase::Running(main.sponsor.clone()));
    }

    /// `change` is 1 or -1.
    pub(super) fn count_thread(&mut self, container: Container, change: isize) {
        let lives = self.lodgers.get_mut(&container.number).into_iter().chain([&mut self.life]);
        lives.for_each(|life| life.threads = life.threads.wrapping_add_signed(change));
    }

    /// The owner's end is that of its lodgers too.
    fn kill_all(&self, container: Container) {
        let is_owner = container.number == container.numbering;
        let processes = self.members().map(Member::process);
        processes
            .filter(|process| is_owner || process.container.number == container.number)
            .for_each(|process| process.end(Status::Killed(Signal::KILL)));
    }

    pub(crate) fn close(&mut self, container: Container) {
        self.set_phase(container, Phase::Over);
        self.kill_all(container);
    }

    /// For each process, once its last thread has gone.
    pub(super) fn tell_sponsor(&mut self, process: &Process, status: Status) {
        let (container, sponsor) = (process.container, &process.sponsor);
        match process.role {
            Role::Main => {
                self.set_phase(container, Phase::Ending(sponsor.clone(), process.outcome(status)));
                self.kill_all(container);
            }
            Role::Guest => sponsor.ended(process.outcome(status)),
            Role::Init | Role::Forked => {}
        }
        let lives = self.lodgers.get_mut(&container.number).into_iter().chain([&mut self.life]);
        lives.for_each(Life::conclude_if_empty);
    }
}
