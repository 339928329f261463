//! From a CPU exception to its signal (SDM 3, 6.15).

use core::borrow::Borrow;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bulkhead_abi::call::Cause;
use bulkhead_abi::layout::PRIVATE;
use bulkhead_base::Result;
use linux_raw_sys::general::*;

use super::{Disposition, Info, Signal};
use crate::Task;
use crate::life::{Status, free_some_memory, is_full};
use crate::machine::VectorState;

impl Task {
    /// Acts on why the kernel took the thread out of program code.
    pub(crate) fn take_event(&mut self) {
        let (registers, address) = (&self.frame.registers, self.frame.address);
        let (signal, code, address) = match Cause::from_number(self.frame.cause) {
            Some(Cause::Kick) | None => return,
            Some(Cause::NoMemory) => return free_some_memory(&self.thread),
            Some(Cause::Unmapped) if self.memory.grow_down_to(address, &self.allowance()) => return,
            Some(Cause::Denied) if address < PRIVATE.end => (SIGSEGV, SEGV_ACCERR, address),
            Some(Cause::Unmapped | Cause::Denied) => (SIGSEGV, SEGV_MAPERR, address),
            Some(Cause::OutOfRange) => (SIGBUS, BUS_ADRERR, address),
            Some(Cause::Exception) => match registers.vector {
                0 => (SIGFPE, FPE_INTDIV, registers.rip),
                1 => (SIGTRAP, TRAP_TRACE, registers.rip),
                3 => (SIGTRAP, SI_KERNEL, 0),
                6 => (SIGILL, ILL_ILLOPN, registers.rip),
                11 | 12 => (SIGBUS, SI_KERNEL, 0),
                16 => (SIGFPE, floating_point_code(VectorState::x87_exceptions()), registers.rip),
                17 => (SIGBUS, BUS_ADRALN, 0),
                19 => (SIGFPE, floating_point_code(VectorState::sse_exceptions()), registers.rip),
                _ => (SIGSEGV, SI_KERNEL, 0),
            },
        };
        self.fault(Info::new(Signal(signal), code as i32, [address, 0, 0, 0]));
    }

    /// The program cannot go on past this signal, so it dies of it unless a handler can run.
    pub(crate) fn fault(&self, info: Info) {
        let (signal, process) = (info.signal(), self.process());
        let mut state = process.state.lock();
        let blocked = self.thread.blocked();
        let is_handled = !blocked.contains(signal)
            && state.actions.lock().get(signal).disposition(signal) == Disposition::Handle;
        if !is_handled && !self.thread.is_traced() {
            return process.end_locked(&mut state, Status::Killed(signal));
        }
        if !is_handled {
            // The tracer sees it first.
            state.actions.lock().drop_handler(signal);
            self.thread.blocked.store((blocked & !signal.set()).0, SeqCst);
        }
        // A plain signal is never refused.
        let _ = self.thread.pending.add(info, None, 0);
        self.thread.sleeper.set_interrupted(true);
    }

    /// For a copy that reports what a call has done. Starting the call again would lose that.
    #[inline]
    pub(crate) fn persist(&self, copy: impl Fn() -> Result<()>) -> Result<()> {
        repeat_while_starved(&mut &*self, |_| copy())
    }

    /// As `persist`, for a copy that changes the task when it succeeds.
    pub(crate) fn persist_mut(&mut self, copy: impl Fn(&mut Task) -> Result<()>) -> Result<()> {
        repeat_while_starved(self, copy)
    }

    /// If a copy has just failed for want of memory, frees some and says so.
    #[cold]
    pub(crate) fn relieve_starvation(&self) -> bool {
        let starved = self.starved.swap(false, Relaxed);
        if starved {
            free_some_memory(&self.thread);
        }
        starved
    }

    /// A transfer that ran out of memory part of the way has succeeded, and could do so for ever.
    #[inline]
    pub(crate) fn relieve_short_transfer(&self) {
        if self.starved.load(Relaxed) {
            self.starved.store(is_full(self.process().container), Relaxed);
            self.relieve_starvation();
        }
    }
}

#[inline]
fn repeat_while_starved<T: Borrow<Task>>(
    task: &mut T,
    copy: impl Fn(&mut T) -> Result<()>,
) -> Result<()> {
    let may_work_now = |task: &Task| task.relieve_starvation() && !task.thread.is_doomed();
    loop {
        match copy(task) {
            Err(_) if may_work_now((*task).borrow()) => {}
            result => return result,
        }
    }
}

fn floating_point_code(exceptions: u32) -> u32 {
    let codes = [(0x01, FPE_FLTINV), (0x04, FPE_FLTDIV), (0x08, FPE_FLTOVF), (0x12, FPE_FLTUND)];
    codes.into_iter().find(|(bits, _)| exceptions & bits != 0).map_or(FPE_FLTRES, |(_, code)| code)
}
