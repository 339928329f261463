//! Replacing a process's program. See execve(2).

use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bulkhead_abi::call::Registers;
use bulkhead_base::{Credentials, Deadline, Errno, Mutex, Result};
use bulkhead_memory::{Arguments, Invocation, Loaded, load};
use bulkhead_vfs::{Access, Caller, OpenFile};

use super::Status;
use super::privileges::credentials_for;
use super::script::find_program;
use crate::futexes::abandon_locks;
use crate::machine::{Segment, VectorState};
use crate::{Limits, Resource, Settings, Signal, Task, ThreadName, table};

/// A program that is loaded, and that nothing runs yet.
pub struct Prepared {
    pub loaded: Loaded,
    pub credentials: Credentials,
    pub name: ThreadName,
    /// Its memory would show its user no more than they may see anyway.
    pub is_dumpable: bool,
}

impl Prepared {
    /// `path` is how the file was named, and `is_reachable` whether that will still lead to it.
    pub fn new(
        caller: &Caller,
        (limits, persona, is_watched): (&Limits, u32, bool),
        file: Arc<OpenFile>,
        (path, is_reachable): (&[u8], bool),
        arguments: &mut Arguments,
    ) -> Result<Self> {
        let file =
            find_program(caller, file, is_reachable.then_some(path), &mut arguments.arguments)?;
        let credentials = credentials_for(file.location(), &caller.credentials, is_watched)?;
        let stack_limit = limits.get(Resource::STACK).soft;
        let is_randomised = persona & Settings::FIXED_ADDRESSES == 0 || credentials.is_elevated();
        let loaded = load(
            caller,
            &file,
            &Invocation { path, arguments, credentials: &credentials, stack_limit, is_randomised },
        )?;
        let name = ThreadName::new(path.rsplit(|&byte| byte == b'/').next().unwrap_or(path));
        let is_dumpable = !credentials.is_elevated()
            && file.location().check_access(&caller.credentials, Access::READ).is_ok();
        Ok(Prepared { loaded, credentials, name, is_dumpable })
    }

    pub fn registers(&self) -> Registers {
        const INTERRUPTS_ON: u64 = 0x202;
        Registers {
            rip: self.loaded.entry,
            rsp: self.loaded.stack,
            rflags: INTERRUPTS_ON,
            ..Registers::default()
        }
    }
}

impl Task {
    pub(crate) fn execute(
        &mut self,
        file: Arc<OpenFile>,
        path: (&[u8], bool),
        mut arguments: Arguments,
    ) -> Result<()> {
        let was_overseen = self.thread.is_overseen();
        let terms = (&self.process().limits, self.thread.settings().persona, was_overseen);
        let prepared = Prepared::new(&self.caller, terms, file, path, &mut arguments)?;
        // The last step that can fail with the old program whole.
        self.end_other_threads()?;
        self.become_program(prepared, was_overseen)
            .inspect_err(|_| self.process().end(Status::Killed(Signal::KILL)))
    }

    fn end_other_threads(&self) -> Result<()> {
        let (thread, process) = (&self.thread, self.process());
        let state = process.state.lock();
        // Of two threads that get here, the first dooms the second.
        if thread.is_doomed() {
            return Err(Errno::ERESTARTSYS);
        }
        if state.threads.len() == 1 {
            return Ok(());
        }
        state
            .threads
            .iter()
            .filter(|other| !Arc::ptr_eq(other, thread))
            .for_each(|other| other.doom());
        drop(state);
        process.thread_left.add(thread.sleeper.clone());
        while process.state.lock().threads.len() > 1 {
            let _ = thread.sleeper.sleep_through_signals(Deadline::NEVER);
        }
        process.thread_left.remove(&*thread.sleeper);
        Ok(())
    }

    fn become_program(&mut self, prepared: Prepared, was_overseen: bool) -> Result<()> {
        let registers = prepared.registers();
        let Prepared { loaded, credentials, name, is_dumpable } = prepared;
        let (process, is_privileged) = (self.process().clone(), credentials.is_elevated());
        let gains = is_privileged
            || credentials.capabilities.permitted & !self.credentials().capabilities.permitted != 0;
        // Whoever has reached the descriptors before this counts as sharing them.
        if gains || !is_dumpable {
            process.is_dumpable.store(false, SeqCst);
        }
        self.unshare_descriptors()?;
        self.let_go_of_memory();
        process.delete_posix_timers();
        if self.own.diversion.is_some() {
            self.set_diversion(None);
        }
        process.registered_barriers.store(0, Relaxed);
        loaded.memory.space.enter()?;
        self.memory = Arc::new(loaded.memory);
        if is_privileged {
            // Whoever shares it could change the working directory or the umask under the program.
            self.caller.view = Arc::new(self.caller.view.copy());
            self.thread.settings.lock().persona &= !Settings::UNFIT_FOR_PRIVILEGE;
        }
        self.caller.credentials = Arc::new(credentials);
        self.publish_resources();
        self.thread.set_name(name);
        self.caller.descriptors.close_on_exec();
        // Only now is nothing left of the old program, whose memory may be a privileged parent's.
        process.is_dumpable.store(is_dumpable, SeqCst);

        let mut table = table::lock();
        // From here on its new credentials keep tracers off, but one may have come in between.
        if gains && !was_overseen && self.thread.is_overseen() {
            return Err(Errno::EPERM);
        }
        let old_id = self.thread.id.swap(process.id, Relaxed);
        if old_id != process.id {
            table.renumber_tracee(old_id, process.id);
            table.threads.remove(&old_id);
            table.threads.insert(process.id, self.thread.clone());
        }
        let member = table.member_mut(process.id)?;
        (member.leader, member.has_executed, member.exit_signal) =
            (self.thread.clone(), true, Some(Signal::CHILD));
        member.parent_death_signal.take_if(|_| is_privileged);
        // Nor may the old program's children choose a signal for the new one.
        for child in member.children.clone() {
            let child = table.member_mut(child)?;
            (child.exit_signal, child.parent_thread) = (Some(Signal::CHILD), process.id);
        }
        drop(table);
        abandon_locks(old_id);
        let mut state = process.state.lock();
        let actions = state.actions.lock().without_handlers();
        state.actions = Arc::new(Mutex::new(actions));
        drop(state);

        [Segment::Fs, Segment::Gs].into_iter().for_each(|segment| segment.set_base(0));
        VectorState::reset();
        self.replace_registers(registers);
        self.report_exec(old_id);
        Ok(())
    }
}
