//! When the compartment has no page left to give, its largest process goes.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::launch::OutcomeKind;
use bulkhead_base::Deadline;

use super::Status;
use crate::{Signal, Thread, end_compartment, table};

/// How long to give a victim before faulting again.
const PAUSE: u64 = 1_000_000;

pub fn free_some_memory(thread: &Thread) {
    let (mut victim, mut is_one_dying) = (None, false);
    let table = table::lock();
    // This must not allocate.
    for process in table.members().map(table::Member::process) {
        let state = process.state.lock();
        is_one_dying |= state.ending.is_some() && !state.threads.is_empty();
        let size = state.threads.iter().find_map(|thread| thread.resident());
        if size > victim.map(|(size, _)| size) {
            victim = size.map(|size| (size, process));
        }
    }
    match victim {
        Some(_) if is_one_dying => {}
        Some((_, process)) => {
            process.was_sacrificed.store(true, Relaxed);
            process.end(Status::Killed(Signal::KILL))
        }
        None => end_compartment(OutcomeKind::OutOfMemory, 0),
    }
    drop(table);
    let _ = thread.sleeper.sleep(Deadline::after(PAUSE));
}
