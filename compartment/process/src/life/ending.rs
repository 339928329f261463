//! The end of the main process, which is that of every other.

use alloc::sync::Arc;
use core::mem::{replace, take};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::launch::{Outcome, OutcomeKind};
use bulkhead_task::Domain;

use super::Status;
use crate::table::{self, Table};
use crate::{Process, Role, Signal, Sponsor};

static ENDS_AT_ONCE: AtomicBool = AtomicBool::new(false);

pub(crate) enum Phase {
    /// Before the main process, and after the last.
    Empty,
    Running,
    /// The main process has gone, and the others have been killed.
    Ending(Arc<dyn Sponsor>, Outcome),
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
    /// For each process, once its last thread has gone.
    pub(super) fn tell_sponsor(&mut self, process: &Process, status: Status) {
        match process.role {
            Role::Main => {
                self.phase = Phase::Ending(process.sponsor.clone(), process.outcome(status));
                self.members().for_each(|other| other.process().end(Status::Killed(Signal::KILL)));
            }
            Role::Guest => process.sponsor.ended(process.outcome(status)),
            Role::Init | Role::Forked => {}
        }
        if self.live_threads == 0
            && let Phase::Ending(sponsor, outcome) = replace(&mut self.phase, Phase::Empty)
        {
            sponsor.ended(outcome);
        }
    }
}
