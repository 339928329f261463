//! What the threads of a process share.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use bulkhead_base::container::ID_BITS;
use bulkhead_base::{Container, Mutex, WaitQueue, clock};

use crate::life::{Status, Usage};
use crate::signal::{Actions, Pending, Signal};
use crate::timers::Timers;
use crate::{Limits, Role, Sponsor, Thread};

pub struct Process {
    pub id: u32,
    pub container: Container,
    /// Changes only with the table locked.
    pub(crate) parent: AtomicU32,
    pub(crate) role: Role,
    pub sponsor: Arc<dyn Sponsor>,
    pub started_at: u64,
    pub limits: Limits,
    pub(crate) is_dumpable: AtomicBool,
    /// The commands with which its program has registered for `membarrier`.
    pub(crate) registered_barriers: AtomicU32,
    /// It was killed to free memory.
    pub(crate) was_sacrificed: AtomicBool,
    /// Signals for whichever thread will have them.
    pub(crate) pending: Pending,
    pub(crate) state: Mutex<State>,
    pub(crate) timers: Mutex<Timers>,
    /// Woken when a child has something to report.
    pub(crate) child_changed: WaitQueue,
    /// Woken when one of the threads ends.
    pub(crate) thread_left: WaitQueue,
}

pub(crate) struct State {
    /// Those that have not ended.
    pub threads: VecDeque<Arc<Thread>>,
    /// Shared with another process only by `CLONE_SIGHAND`.
    pub actions: Arc<Mutex<Actions>>,
    /// Set when all the threads are doomed.
    pub ending: Option<Status>,
    /// It has been sent `SIGKILL`, maybe when it was ending already.
    pub was_killed: bool,
    /// The leader's own, which stands if the threads end one by one.
    pub exit_code: u8,
    pub stopped_by: Option<Signal>,
    /// How often it has been told to stop. A tracee stops only once for each time.
    pub stops: u64,
    /// How often it has been sent `SIGCONT`.
    pub continues: u64,
    /// How many of the threads have stopped.
    pub parked: usize,
    /// Of the threads that have ended.
    pub used: Usage,
    /// Of the children that were waited for.
    pub used_by_children: Usage,
}

impl Process {
    pub const FIRST: u32 = 1;

    pub(crate) fn new(
        id: u32,
        parent: u32,
        limits: Limits,
        actions: Arc<Mutex<Actions>>,
        (role, sponsor): (Role, Arc<dyn Sponsor>),
    ) -> Arc<Self> {
        let (used, used_by_children) = Default::default();
        let state = State {
            threads: VecDeque::new(),
            actions,
            ending: None,
            was_killed: false,
            exit_code: 0,
            stopped_by: None,
            stops: 0,
            continues: 0,
            parked: 0,
            used,
            used_by_children,
        };
        Arc::new(Process {
            id,
            container: Container::current(),
            parent: parent.into(),
            role,
            sponsor,
            started_at: clock::monotonic(),
            limits,
            is_dumpable: true.into(),
            registered_barriers: 0.into(),
            was_sacrificed: false.into(),
            pending: Pending::default(),
            state: Mutex::new(state),
            timers: Mutex::default(),
            child_changed: WaitQueue::new(),
            thread_left: WaitQueue::new(),
        })
    }

    #[inline]
    pub fn parent(&self) -> u32 {
        self.parent.load(Relaxed)
    }

    /// As [`qualify`](bulkhead_base::container::qualify) gives it in its container.
    pub fn qualified_id(&self) -> u32 {
        self.id | u32::from(self.container.numbering) << ID_BITS
    }

    pub fn threads(&self) -> Vec<Arc<Thread>> {
        self.state.lock().threads.iter().cloned().collect()
    }

    pub fn is_stopped(&self) -> bool {
        self.state.lock().stop().is_some()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.state.lock().stopped_by.is_some()
    }

    pub fn cpu_time(&self) -> u64 {
        let state = self.state.lock();
        state.used.cpu_time() + state.threads.iter().map(|thread| thread.cpu_time()).sum::<u64>()
    }

    pub fn usage(&self) -> Usage {
        let state = self.state.lock();
        state.threads.iter().fold(state.used, |sum, thread| sum.and(thread.usage()))
    }

    pub fn children_usage(&self) -> Usage {
        self.state.lock().used_by_children
    }

    /// Whether its last thread has gone.
    pub(crate) fn has_ended(&self) -> bool {
        self.role != Role::Init && self.state.lock().threads.is_empty()
    }

    pub(crate) fn end(&self, status: Status) {
        self.end_locked(&mut self.state.lock(), status);
    }

    /// The first reason to end is the one that the parent hears.
    pub(crate) fn end_locked(&self, state: &mut State, status: Status) {
        if state.ending.is_none() && !state.threads.is_empty() {
            self.end_compartment_if_main(status);
            (state.ending, state.stopped_by) = (Some(status), None);
            state.threads.iter().for_each(|thread| thread.doom());
        }
        if status == Status::Killed(Signal::KILL)
            && !core::mem::replace(&mut state.was_killed, true)
        {
            state
                .threads
                .iter()
                .filter(|thread| thread.is_traced())
                .for_each(|thread| thread.kick());
        }
    }
}

impl State {
    /// The list must have room.
    pub fn add_thread(&mut self, thread: Arc<Thread>) {
        let rank = self.threads.back().map_or(0, |last| last.rank.load(Relaxed) + 1);
        thread.rank.store(rank, Relaxed);
        self.threads.push_back(thread);
    }

    pub fn remove_thread(&mut self, thread: &Thread) {
        let rank = |thread: &Thread| thread.rank.load(Relaxed);
        if let Ok(index) = self.threads.binary_search_by_key(&rank(thread), |other| rank(other)) {
            self.threads.remove(index);
        }
    }

    pub fn status_of_thread(&self, exit_code: u8) -> Status {
        self.ending.unwrap_or(Status::Exited(exit_code))
    }

    /// The signal that stopped the process, once every thread has obeyed it.
    pub fn stop(&self) -> Option<Signal> {
        self.stopped_by.filter(|_| self.parked == self.threads.len())
    }
}
