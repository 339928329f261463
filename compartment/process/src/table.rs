//! A container's threads and processes by number, and how they are related.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::container::ID_BITS;
use bulkhead_base::{Container, Errno, Result};

pub use crate::containers::{LockedTable, all_processes, lock_of};
use crate::life::{Life, Status};
use crate::tracing::Tracee;
use crate::{Control, Process, Signal, Thread};

/// Linux's largest `pid_max`, and where it starts again from.
pub const ID_LIMIT: u32 = 1 << ID_BITS;
const FIRST_REUSED_ID: u32 = 300;

pub struct Table {
    last_id: u32,
    has_wrapped: bool,
    /// That of the container whose table it is.
    pub(crate) life: Life,
    /// Those of the containers that only share it, by number.
    pub(crate) lodgers: BTreeMap<u16, Life>,
    /// A leader stays here until its process is reaped.
    pub(crate) threads: BTreeMap<u32, Arc<Thread>>,
    pub(crate) members: BTreeMap<u32, Member>,
    pub(crate) controls: BTreeMap<u32, Control>,
    pub(crate) tracees: BTreeMap<u32, Tracee>,
}

/// A process's place in the family.
pub struct Member {
    pub leader: Arc<Thread>,
    pub group: u32,
    pub session: u32,
    /// Whether it shares its session's controlling terminal.
    pub(crate) has_terminal: bool,
    /// What the parent gets when it ends.
    pub exit_signal: Option<Signal>,
    /// Which of the parent's threads it belongs to.
    pub parent_thread: u32,
    /// What it gets when that thread ends.
    pub(crate) parent_death_signal: Option<Signal>,
    pub(crate) adopts_orphans: bool,
    pub(crate) has_executed: bool,
    /// A `fork` that finds this set starts again, lest its child miss a signal for the whole group.
    pub(crate) was_in_audience: bool,
    /// As the parent was last told.
    pub(crate) is_stopped: bool,
    /// What `wait` has yet to collect.
    pub(crate) news: Option<Status>,
    pub(crate) children: BTreeSet<u32>,
    pub(crate) children_with_news: BTreeSet<u32>,
}

/// That of the calling thread's container.
#[inline]
pub fn lock() -> LockedTable {
    lock_of(Container::current())
}

/// In many calls, zero stands for the caller.
pub(crate) fn thread_or_own(id: u32, own: &Arc<Thread>) -> Result<Arc<Thread>> {
    if id == 0 { Ok(own.clone()) } else { lock().thread(id).cloned() }
}

impl Member {
    pub(crate) fn new(
        leader: Arc<Thread>,
        (group, session): (u32, u32),
        exit_signal: Option<Signal>,
    ) -> Self {
        Member {
            parent_thread: leader.process.parent(),
            leader,
            group,
            session,
            has_terminal: false,
            exit_signal,
            parent_death_signal: None,
            adopts_orphans: false,
            has_executed: false,
            was_in_audience: false,
            is_stopped: false,
            news: None,
            children: BTreeSet::new(),
            children_with_news: BTreeSet::new(),
        }
    }

    pub fn process(&self) -> &Arc<Process> {
        &self.leader.process
    }

    pub fn is_zombie(&self) -> bool {
        self.news.is_some_and(Status::is_final)
    }
}

impl Table {
    pub(crate) const fn new(life: Life) -> Self {
        Table {
            last_id: 0,
            has_wrapped: false,
            life,
            lodgers: BTreeMap::new(),
            threads: BTreeMap::new(),
            members: BTreeMap::new(),
            controls: BTreeMap::new(),
            tracees: BTreeMap::new(),
        }
    }

    pub(crate) fn new_id(&mut self) -> u32 {
        loop {
            self.last_id += 1;
            if self.last_id == ID_LIMIT {
                (self.last_id, self.has_wrapped) = (FIRST_REUSED_ID, true);
            }
            let id = self.last_id;
            let names_a_group = || {
                self.members.values().any(|member| member.group == id || member.session == id)
                    || self.controls.values().any(|control| control.foreground == id)
            };
            let names_a_thread =
                || self.threads.contains_key(&id) || self.tracees.contains_key(&id);
            if !self.has_wrapped || !(names_a_thread() || names_a_group()) {
                return id;
            }
        }
    }

    pub fn last_id(&self) -> u32 {
        self.last_id
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn thread(&self, id: u32) -> Result<&Arc<Thread>> {
        self.threads.get(&id).ok_or(Errno::ESRCH)
    }

    pub fn member(&self, id: u32) -> Result<&Member> {
        self.members.get(&id).ok_or(Errno::ESRCH)
    }

    pub(crate) fn member_mut(&mut self, id: u32) -> Result<&mut Member> {
        self.members.get_mut(&id).ok_or(Errno::ESRCH)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    /// The processes that are about to get a signal as a group.
    pub(crate) fn audience(&mut self, chosen: impl Fn(&Member) -> bool) -> Vec<Arc<Process>> {
        let mark = |member: &mut Member| {
            member.was_in_audience = true;
            member.process().clone()
        };
        self.members.values_mut().filter(|member| chosen(member)).map(mark).collect()
    }

    pub(crate) fn add_member(&mut self, member: Member) {
        let (id, parent) = (member.process().id, member.process().parent());
        self.members.insert(id, member);
        if let Ok(parent) = self.member_mut(parent) {
            parent.children.insert(id);
        }
    }

    /// Frees a zombie's number.
    pub(crate) fn reap(&mut self, id: u32) {
        self.threads.remove(&id);
        let parent = self.members.remove(&id).map_or(0, |member| member.process().parent());
        if let Ok(parent) = self.member_mut(parent) {
            parent.children.remove(&id);
            parent.children_with_news.remove(&id);
        }
    }

    /// POSIX's word for a group with no parent left in its session to continue it.
    pub(crate) fn is_orphaned(&self, group: u32) -> bool {
        !self.members().filter(|member| member.group == group && !member.is_zombie()).any(
            |member| {
                let parent = self.member(member.process().parent());
                parent.is_ok_and(|parent| parent.group != group && parent.session == member.session)
            },
        )
    }
}
