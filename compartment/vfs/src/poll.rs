//! Waiting for the first of several files to be ready.

use alloc::sync::Arc;

use bulkhead_base::{Deadline, Errno, Result, WaitQueue};

use crate::{Caller, Events, OpenFile};

pub struct Watch {
    pub file: Arc<OpenFile>,
    pub wanted: Events,
    /// Those of the wanted events that have happened.
    pub ready: Events,
    /// For the caller to know the watch by.
    pub index: usize,
}

impl Watch {
    pub fn new(file: Arc<OpenFile>, wanted: Events, index: usize) -> Self {
        Self { file, wanted, ready: Events::empty(), index }
    }
}

/// Returns when a watch is ready or the deadline has passed. A signal gives `ERESTARTNOHAND`.
pub fn wait_for_events(caller: &Caller, watches: &mut [Watch], deadline: Deadline) -> Result<()> {
    if scan(caller, watches) {
        return Ok(());
    }
    if caller.sleeper.is_interrupted() {
        return Err(Errno::ERESTARTNOHAND);
    }
    if deadline != Deadline::NEVER && deadline.remaining() == 0 {
        return Ok(());
    }
    queues(watches).for_each(|queue| queue.add(caller.sleeper.clone()));
    let mut slept = Ok(());
    let result = loop {
        match slept {
            _ if scan(caller, watches) => break Ok(()),
            Ok(()) => slept = caller.sleeper.sleep(deadline),
            Err(Errno::ETIMEDOUT) => break Ok(()),
            Err(_) => break Err(Errno::ERESTARTNOHAND),
        }
    };
    queues(watches).for_each(|queue| queue.remove(&*caller.sleeper));
    result
}

fn scan(caller: &Caller, watches: &mut [Watch]) -> bool {
    let mut any = Events::empty();
    for watch in watches {
        watch.ready = watch.file.operations().poll_by(caller) & watch.wanted;
        any |= watch.ready;
    }
    !any.is_empty()
}

fn queues(watches: &[Watch]) -> impl Iterator<Item = &WaitQueue> {
    watches.iter().flat_map(|watch| watch.file.operations().wait_queues()).flatten()
}
