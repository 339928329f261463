//! Finding the child, or the tracee, that a `wait` is for.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::flags;
use linux_raw_sys::general::*;

use super::{Status, Usage};
use crate::signal::Info;
use crate::table::{Member, Table};
use crate::tracing::Tracee;
use crate::{Signal, Thread};

flags! {
    WaitOptions {
        NOHANG = WNOHANG, STOPPED = WSTOPPED, EXITED = WEXITED, CONTINUED = WCONTINUED, NOWAIT = WNOWAIT,
        NOTHREAD = __WNOTHREAD, ALL = __WALL, CLONE = __WCLONE,
    }
}

#[derive(Clone, Copy)]
pub enum Children {
    Any,
    One(u32),
    InGroup(u32),
}

pub struct Wait<'a> {
    pub waiter: &'a Thread,
    pub children: Children,
    pub options: WaitOptions,
}

pub struct Collected {
    pub id: u32,
    pub status: Status,
    pub info: Info,
    pub usage: Usage,
}

impl Wait<'_> {
    /// `owner` is the thread that forked or traces it.
    fn selects(&self, id: u32, member: &Member, owner: u32) -> bool {
        let is_chosen = match self.children {
            Children::Any => true,
            Children::One(wanted) => id == wanted,
            Children::InGroup(group) => member.group == group,
        };
        is_chosen && (!self.options.contains(WaitOptions::NOTHREAD) || owner == self.waiter.id())
    }

    fn child<'a>(&self, table: &'a Table, id: u32) -> Option<&'a Member> {
        let child = table.member(id).ok()?;
        let is_clone = child.exit_signal != Some(Signal::CHILD);
        let is_of_the_kind = self.options.contains(WaitOptions::ALL)
            || self.options.contains(WaitOptions::CLONE) == is_clone;
        (is_of_the_kind && self.selects(id, child, child.parent_thread)).then_some(child)
    }

    fn covers(&self, table: &Table, Tracee { thread, tracer, .. }: &Tracee) -> bool {
        let selects = |member| self.selects(thread.id(), member, tracer.id());
        // A thread's process may have been reaped before it.
        tracer.process.id == self.waiter.process.id
            && table
                .member(thread.process.id)
                .or(table.member(tracer.process.id))
                .is_ok_and(selects)
    }

    fn asks_for(&self, status: Status) -> bool {
        self.options.contains(match status {
            Status::Exited(_) | Status::Killed(_) => WaitOptions::EXITED,
            Status::Stopped(_) => WaitOptions::STOPPED,
            Status::Continued => WaitOptions::CONTINUED,
            Status::Trapped(_) => WaitOptions::empty(),
        })
    }

    fn child_with_news(&self, table: &Table, family: &Member) -> Option<(Arc<Thread>, Status)> {
        family.children_with_news.iter().find_map(|&id| {
            let child = self.child(table, id)?;
            match child.news.filter(|&status| self.asks_for(status))? {
                Status::Stopped(_) if table.is_traced_by(id, &self.waiter.process) => None,
                // Its tracer has yet to hear of this.
                status if status.is_final() && table.tracees.contains_key(&id) => None,
                status => Some((child.leader.clone(), status)),
            }
        })
    }

    fn is_any_left(&self, table: &Table, family: &Member) -> bool {
        let may_have_news = |&id: &u32| {
            let child = self.child(table, id);
            child.is_some_and(|child| {
                !child.is_zombie() || self.options.contains(WaitOptions::EXITED)
            })
        };
        let has_child = match self.children {
            Children::One(id) => family.children.get(&id).is_some_and(may_have_news),
            _ => family.children.iter().any(may_have_news),
        };
        has_child || table.tracees.values().any(|tracee| self.covers(table, tracee))
    }

    /// `None` if there may yet be news.
    pub fn collect(&self, table: &mut Table) -> Result<Option<Collected>> {
        let family = table.member(self.waiter.process.id)?;
        let traced = table.tracee_with_news(&|tracee, status| {
            self.asks_for(status) && self.covers(table, tracee)
        });
        let is_traced = traced.is_some();
        let Some((thread, status)) = traced.or_else(|| self.child_with_news(table, family)) else {
            return if self.is_any_left(table, family) { Ok(None) } else { Err(Errno::ECHILD) };
        };
        let (id, info) = (thread.id(), status.info(Signal::CHILD, &thread));
        let usage = thread.process.usage().and(thread.process.children_usage());
        let is_own_child = family.children.contains(&id);
        match (status.is_final(), is_traced) {
            _ if self.options.contains(WaitOptions::NOWAIT) => {}
            (true, _) if is_own_child => {
                let total = &mut self.waiter.process.state.lock().used_by_children;
                *total = total.and(usage);
                table.tracees.remove(&id);
                table.reap(id);
            }
            (true, _) => table.detach(id, Signal(0)),
            (false, true) => table.tracees.get_mut(&id).ok_or(Errno::ECHILD)?.news = None,
            (false, false) => {
                table.member_mut(id)?.news = None;
                table.member_mut(self.waiter.process.id)?.children_with_news.remove(&id);
            }
        }
        Ok(Some(Collected { id, status, info, usage }))
    }
}
