//! A thread's last acts, and those of the last thread for its process.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Once, UserAddress};

use super::Status;
use crate::futexes::{abandon_locks, release_robust_futexes, wake_id_waiter};
use crate::signal::Info;
use crate::table::{self, Table};
use crate::task::is_shared;
use crate::{Process, Signal, Task, Thread};

/// Gets the qualified id of each process that ends, before its parent hears. The table is locked.
pub static EXIT_HOOK: Once<fn(u32)> = Once::unset();

impl Task {
    /// Tells those who share the thread's memory that it is leaving, by `execve` or for good.
    pub(super) fn let_go_of_memory(&mut self) {
        let own = take(&mut self.own);
        let robust_list = UserAddress(self.thread.robust_list.swap(0, Relaxed));
        release_robust_futexes(robust_list, self.thread.id());
        if !own.clear_id.is_null() && is_shared(&self.memory) {
            wake_id_waiter(own.clear_id);
        }
        own.vfork_parent.inspect(|parent| parent.release());
        let used = &mut self.thread.process.state.lock().used;
        used.peak_resident = used.peak_resident.max(self.memory.peak_resident());
    }

    pub(crate) fn finish(mut self) {
        let (thread, code) = (self.thread.clone(), self.own.exit_code);
        self.let_go_of_memory();
        // Its files are closed, and its memory is on its way back, before the parent hears.
        let _ = PLATFORM.common.enter();
        thread.set_resources(None);
        abandon_locks(thread.id());
        drop(self);
        table::lock().remove_thread(&thread, code);
    }
}

impl Table {
    fn remove_thread(&mut self, thread: &Arc<Thread>, code: u8) {
        self.count_thread(thread.process.container, -1);
        self.release_tracees_of(thread);
        let process = &thread.process;
        if thread.is_traced() && thread.id() != process.id {
            let status = process.state.lock().status_of_thread(code);
            self.tell_tracer(thread.id(), status);
        }
        let mut state = process.state.lock();
        state.remove_thread(thread);
        state.used = state.used.and(thread.usage());
        *thread.running.lock() = None;
        if thread.id() == process.id {
            state.exit_code = code;
        } else {
            self.threads.remove(&thread.id());
        }
        if state.threads.is_empty() {
            let status = state.status_of_thread(state.exit_code);
            drop(state);
            self.bury(process, status);
            return process.thread_left.wake_all();
        }
        process.hand_on(&state, !thread.blocked());
        let (is_stopping, heir) = (state.stopped_by.is_some(), state.threads[0].id());
        drop(state);
        self.hand_children_to_thread(thread, heir);
        if is_stopping {
            self.report_stop_or_continue(process);
        }
        process.thread_left.wake_all();
    }

    fn hand_children_to_thread(&mut self, thread: &Thread, heir: u32) {
        let process = thread.process.id;
        for id in self.member(process).map(|member| member.children.clone()).unwrap_or_default() {
            if let Ok(child) = self.member_mut(id)
                && child.parent_thread == thread.id()
            {
                child.parent_thread = heir;
                self.tell_of_parents_death(id, process);
            }
        }
    }

    fn tell_of_parents_death(&mut self, id: u32, parent: u32) {
        if let Ok(child) = self.member(id)
            && let Some(signal) = child.parent_death_signal
        {
            // Linux also drops one that does not fit in the queue.
            let _ = self.send(&child.process().clone(), None, Info::sent(signal, parent, 0));
        }
    }

    fn bury(&mut self, process: &Process, status: Status) {
        process.end_compartment_if_main(status);
        let _timers = take(&mut *process.timers.lock());
        EXIT_HOOK.get().inspect(|hook| hook(process.qualified_id()));
        self.release_terminal(process.id);
        let anchored = self.groups_anchored_by(process);
        self.hand_over_children(process);
        self.report(process, status);
        for group in anchored {
            self.hang_up_if_stranded(group);
        }
        self.tell_sponsor(process, status);
    }

    /// The groups that may be orphaned when the process has gone.
    fn groups_anchored_by(&self, process: &Process) -> Vec<u32> {
        let Ok(member) = self.member(process.id) else { return Vec::new() };
        let links = self.member(process.parent()).map(|parent| (parent, member)).into_iter();
        let links = links.chain(
            member.children.iter().filter_map(|&child| Some((member, self.member(child).ok()?))),
        );
        links
            .filter(|(parent, child)| {
                parent.group != child.group && parent.session == child.session
            })
            .map(|(_, child)| child.group)
            .collect()
    }

    /// Nobody is left to continue the stopped processes of an orphaned group.
    fn hang_up_if_stranded(&mut self, group: u32) {
        if self
            .members()
            .any(|member| member.group == group && member.is_stopped && !member.is_zombie())
            && self.is_orphaned(group)
        {
            self.hang_up_group(group);
        }
    }

    fn hand_over_children(&mut self, process: &Process) {
        let Ok(member) = self.member_mut(process.id) else { return };
        let children = take(&mut member.children);
        member.children_with_news.clear();
        if children.is_empty() {
            return;
        }
        let mut ancestors = core::iter::successors(self.member(process.parent()).ok(), |member| {
            self.member(member.process().parent()).ok()
        });
        let heir = ancestors
            .find(|member| member.adopts_orphans)
            .map_or(Process::FIRST, |member| member.process().id);
        for id in children {
            if let Ok(heir) = self.member_mut(heir) {
                heir.children.insert(id);
            }
            let Ok(child) = self.member_mut(id) else { continue };
            (child.exit_signal, child.parent_thread) = (Some(Signal::CHILD), heir);
            let (child, news) = (child.process().clone(), child.news);
            child.parent.store(heir, Relaxed);
            self.tell_of_parents_death(id, process.id);
            news.inspect(|&status| self.report(&child, status));
        }
    }
}
