//! When a container has no page left to give, and no file left to spill, its largest process
//! goes, unless another has put itself forward. When it is a whole pod that is short, any of its
//! containers may lose one.

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::call::HEADROOM;
use bulkhead_abi::launch::OutcomeKind;
use bulkhead_base::{Container, Deadline, Errno, Result, clock};
use bulkhead_vfs::spill_for_program;

use super::{Life, Status};
use crate::{Process, Signal, Thread, containers, end_compartment};

/// How long to give a victim before faulting again.
const PAUSE: u64 = 1_000_000;
/// After this long a victim is taken to be stuck. It may be waiting for a lock whose holder waits
/// for a file's server, which waits for memory.
const PATIENCE: u64 = 10 * clock::SECOND;

static LAST_SACRIFICE: AtomicU64 = AtomicU64::new(0);

impl Thread {
    /// The bytes that it counts for when a victim is chosen. `None` once it has ended.
    pub fn badness(&self, limit: u64) -> Option<u64> {
        // With the image's pages, which cost nothing, a process can have more than the limit.
        Some(self.resident()?.min(limit) + limit / 1000 * self.settings().expendability as u64)
    }
}

impl Process {
    /// In thousandths of the compartment's memory. To go below zero takes `CAP_SYS_RESOURCE`, which
    /// nobody has.
    pub fn set_expendability(&self, expendability: i16) -> Result<()> {
        match expendability {
            0..=1000 => {}
            -1000..0 => return Err(Errno::EACCES),
            _ => return Err(Errno::EINVAL),
        }
        let threads = &self.state.lock().threads;
        threads.iter().for_each(|thread| thread.settings.lock().expendability = expendability);
        Ok(())
    }
}

pub fn is_full(container: Container) -> bool {
    container.usage().free_memory() < 2 * HEADROOM
}

pub fn free_some_memory(thread: &Thread) {
    if spill_for_program() {
        return;
    }
    let (mut victim, mut is_one_dying) = (None, false);
    let own = thread.process.container;
    // It may be neither, if the node is full or a shared page is charged to another container.
    let is_pod_short = (own.is_first() || !is_full(own)) && is_full(Container::FIRST);
    let short = if is_pod_short { Container::FIRST } else { own };
    let (limit, tables) = (short.usage().limit, containers::lock_all());
    let may_go = |it: &&Arc<Process>| is_pod_short || it.container.number == own.number;
    let is_overdue = clock::monotonic() > LAST_SACRIFICE.load(Relaxed) + PATIENCE;
    // This must not allocate.
    for process in tables.processes().filter(may_go) {
        let state = process.state.lock();
        if is_overdue && process.was_sacrificed.load(Relaxed) {
            continue;
        }
        // A tracer can hold up any end but that of `SIGKILL`, and may itself be waiting for memory.
        let is_free_to_go = |thread: &Arc<Thread>| state.was_killed || !thread.is_traced();
        is_one_dying |= state.ending.is_some() && state.threads.iter().any(is_free_to_go);
        let size =
            state.threads.iter().find_map(|thread| thread.badness(limit).zip(thread.resident()));
        if size > victim.map(|(size, _)| size) {
            victim = size.map(|size| (size, process));
        }
    }
    match victim {
        Some(_) if is_one_dying => {}
        Some((_, process)) => {
            LAST_SACRIFICE.store(clock::monotonic(), Relaxed);
            process.was_sacrificed.store(true, Relaxed);
            let life = tables.get(process.container.numbering).life_of(process.container);
            life.and_then(Life::sponsor).inspect(|sponsor| sponsor.note_sacrifice());
            process.end(Status::Killed(Signal::KILL))
        }
        None if short.is_first() => end_compartment(OutcomeKind::OutOfMemory, 0),
        None => {}
    }
    drop(tables);
    let _ = thread.sleeper.sleep(Deadline::after(PAUSE));
}
