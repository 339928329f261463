//! Telling a tracer what has become of its tracees.

use alloc::sync::Arc;

use linux_raw_sys::general::SA_NOCLDSTOP;

use super::Tracee;
use crate::life::Status;
use crate::table::Table;
use crate::{Process, Signal, Thread};

impl Table {
    /// False if the thread has no tracer.
    pub(crate) fn tell_tracer(&mut self, id: u32, status: Status) -> bool {
        let Some(tracee) = self.tracees.get_mut(&id) else { return false };
        tracee.news = Some(status);
        let (info, tracer) = (status.info(Signal::CHILD, &tracee.thread), tracee.tracer.clone());
        let action = tracer.process.state.lock().actions.lock().get(Signal::CHILD);
        if status.is_final() || !(action.is_set_to_ignore() || action.has(SA_NOCLDSTOP)) {
            // A plain signal is never refused.
            let _ = self.send(&tracer.process, None, info);
        }
        tracer.process.child_changed.wake_all();
        true
    }

    /// Such a parent hears of its child's stops as a tracer, and not a second time.
    pub(crate) fn is_traced_by(&self, id: u32, process: &Process) -> bool {
        self.tracees.get(&id).is_some_and(|tracee| tracee.tracer.process.id == process.id)
    }

    /// The ends of threads come first, since a leader's end or `execve` has come after them.
    pub(crate) fn tracee_with_news(
        &self,
        chosen: &dyn Fn(&Tracee, Status) -> bool,
    ) -> Option<(Arc<Thread>, Status)> {
        let with_news = self.tracees.values().filter_map(|tracee| {
            Some((&tracee.thread, tracee.news.filter(|&status| chosen(tracee, status))?))
        });
        let is_later = |&(thread, status): &(&Arc<Thread>, Status)| {
            !status.is_final() || thread.id() == thread.process.id
        };
        with_news.min_by_key(is_later).map(|(thread, status)| (thread.clone(), status))
    }
}
