//! New threads and processes. See clone(2).

use alloc::sync::Arc;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bulkhead_abi::call::Registers;
use bulkhead_base::{Deadline, Errno, Mutex, Result, Sleeper, Wake};
use bulkhead_vfs::{Fd, OpenFlags};
use linux_raw_sys::ptrace::PTRACE_EVENT_VFORK_DONE;

use super::{CloneFlags, CloneRequest};
use crate::calls::install_pidfd;
use crate::machine;
use crate::table::{self, Member, Table};
use crate::task::Belongings;
use crate::{Process, Resource, Resources, Role, Signal, Task, Thread};

/// A parent that waits for its child to stop using their memory.
pub struct VforkWait {
    sleeper: Arc<Sleeper>,
    is_over: AtomicBool,
}

impl VforkWait {
    pub fn release(&self) {
        self.is_over.store(true, SeqCst);
        self.sleeper.wake();
    }
}

impl Task {
    /// Returns the new thread's id.
    pub(crate) fn spawn(&mut self, request: &CloneRequest) -> Result<u32> {
        request.check(self.process())?;
        let resources = self.share_or_copy(request)?;
        let wait = request.has(CloneFlags::VFORK).then(|| {
            Arc::new(VforkWait { sleeper: self.thread.sleeper.clone(), is_over: false.into() })
        });
        let shares_stacks = request.has(CloneFlags::VM) && !request.has(CloneFlags::VFORK);
        let own = Belongings {
            alternate_stack: if shares_stacks {
                Default::default()
            } else {
                self.own.alternate_stack
            },
            clear_id: request.address_if(CloneFlags::CHILD_CLEARTID, request.child_id),
            store_id: request.address_if(CloneFlags::CHILD_SETTID, request.child_id),
            first_fs_base: request.has(CloneFlags::SETTLS).then_some(request.fs_base),
            vfork_parent: wait.clone(),
            ..Belongings::default()
        };
        let rsp = if request.stack.is_null() { self.frame.registers.rsp } else { request.stack.0 };
        let registers = Registers { rax: 0, rsp, ..self.frame.registers };

        // These outlive the table's lock, so that a failure closes no file under it.
        let (descriptors, mut pidfd) = (resources.descriptors.clone(), None);
        let started = self.start_child(request, &mut pidfd, resources, |thread, resources| {
            Task::new(registers, self.dispatch, thread, resources, own)
        });
        drop(descriptors);
        let id = started.inspect_err(|_| _ = pidfd.map(|fd| self.caller.descriptors.close(fd)))?;

        request.event().map(|event| self.report_event(event, id.into()));
        if let Some(wait) = wait {
            while !wait.is_over.load(SeqCst) && !self.thread.is_doomed() {
                let _ = self.thread.sleeper.sleep_through_signals(Deadline::NEVER);
            }
            self.report_event(PTRACE_EVENT_VFORK_DONE, id.into());
        }
        Ok(id)
    }

    fn start_child(
        &self,
        request: &CloneRequest,
        pidfd: &mut Option<Fd>,
        resources: Resources,
        make_task: impl FnOnce(Arc<Thread>, Resources) -> Task,
    ) -> Result<u32> {
        let mut table = table::lock();
        if core::mem::take(&mut table.member_mut(self.process().id)?.was_in_audience) {
            return Err(Errno::ERESTARTNOINTR);
        }
        self.check_thread_limit(&table)?;
        let (id, is_thread) = (table.new_id(), request.has(CloneFlags::THREAD));
        let process =
            if is_thread { self.process().clone() } else { self.child_process(id, request) };
        if request.has(CloneFlags::PIDFD) {
            let fd = pidfd.insert(install_pidfd(&self.caller, &process, OpenFlags::empty())?);
            request.pidfd.cast().write(&fd.0)?;
        }
        let thread = Thread::new(id, process, &resources, Some(&self.thread));
        // Linux ignores a fault here too.
        let _ = request
            .address_if(CloneFlags::PARENT_SETTID, request.parent_id)
            .cast()
            .write_optional(&id);
        table.pass_tracer_on(
            &self.thread,
            &thread,
            request.event(),
            request.has(CloneFlags::PTRACE),
        )?;
        table
            .start_thread(make_task(thread.clone(), resources), Some(&self.thread))
            .inspect_err(|_| table.detach(id, Signal(0)))?;
        if !is_thread {
            let creator = table.member(self.process().id)?;
            let (exit_signal, parent_thread) = if request.has(CloneFlags::PARENT) {
                (creator.exit_signal, creator.parent_thread)
            } else {
                (request.exit_signal.optional().unwrap_or(None), self.thread.id())
            };
            let member = Member::new(thread, (creator.group, creator.session), exit_signal);
            let has_terminal = creator.has_terminal;
            table.add_member(Member { has_terminal, parent_thread, ..member });
        }
        Ok(id)
    }

    /// `RLIMIT_NPROC` counts all of a user's threads, and does not bind root.
    fn check_thread_limit(&self, table: &Table) -> Result<()> {
        let (limit, user) = (self.process().limits.get(Resource::THREADS), self.credentials().user);
        let is_theirs = |thread: &&Arc<Thread>| thread.credentials().user.real == user.real;
        if limit.is_set()
            && user.real != 0
            && table.threads.values().filter(is_theirs).count() as u64 >= limit.soft
        {
            return Err(Errno::EAGAIN);
        }
        Ok(())
    }

    fn share_or_copy(&self, request: &CloneRequest) -> Result<Resources> {
        let mut resources = self.resources();
        if !request.has(CloneFlags::FILES) {
            resources.descriptors = Arc::new(resources.descriptors.copy()?);
        }
        if !request.has(CloneFlags::FS) {
            resources.view = Arc::new(resources.view.copy());
        }
        if !request.has(CloneFlags::VM) {
            resources.memory = Arc::new(resources.memory.fork()?);
        }
        Ok(resources)
    }

    fn child_process(&self, id: u32, request: &CloneRequest) -> Arc<Process> {
        let process = self.process();
        let mut actions = process.state.lock().actions.clone();
        if !request.has(CloneFlags::SIGHAND) {
            let copy = if request.clears_handlers {
                actions.lock().without_handlers()
            } else {
                actions.lock().clone()
            };
            actions = Arc::new(Mutex::new(copy));
        }
        let parent = if request.has(CloneFlags::PARENT) { process.parent() } else { process.id };
        let origin = (Role::Forked, process.sponsor.clone());
        let child = Process::new(id, parent, process.limits.copy(), actions, origin);
        child.is_dumpable.store(process.is_dumpable.load(Relaxed), Relaxed);
        child.registered_barriers.store(process.registered_barriers.load(Relaxed), Relaxed);
        if child.limits.get(Resource::CPU_TIME).is_set() {
            child.watch_cpu_limit();
        }
        child
    }
}

impl Table {
    /// Leaves no trace if it fails.
    pub(super) fn start_thread(&mut self, task: Task, creator: Option<&Thread>) -> Result<()> {
        let thread = task.thread.clone();
        // Whoever dooms a process's threads holds this, and so either sees this one or stops it here.
        let mut state = thread.process.state.lock();
        if creator.is_some_and(Thread::is_doomed) {
            return Err(Errno::ERESTARTSYS);
        }
        state.threads.try_reserve(1)?;
        machine::start(task)?;
        state.add_thread(thread.clone());
        drop(state);
        self.count_thread(thread.process.container, 1);
        self.threads.insert(thread.id(), thread);
        Ok(())
    }
}
