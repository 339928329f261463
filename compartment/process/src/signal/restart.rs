//! Calls that a signal has cut short. See signal(7) and restart_syscall(2).
//!
//! Such a call's result stays in its register, where a tracer can see and change it, until it is
//! known whether a handler runs.

use bulkhead_base::{Deadline, Errno, Result};
use bulkhead_vfs::spill_if_short;
use linux_raw_sys::general::{__NR_restart_syscall, __NR_rt_sigreturn, SA_RESTART};

use super::Action;
use crate::Task;

const SYSCALL_LENGTH: u64 = 2;

/// A timed wait that `restart_syscall` can carry on.
pub struct SuspendedCall {
    number: u64,
    arguments: [u64; 6],
    deadline: Deadline,
}

impl Task {
    /// Puts the error in the result register. Returns whether the call may have to start again.
    #[inline]
    pub(crate) fn fail_call(&mut self, errno: Errno) -> bool {
        let errno = match errno {
            Errno::EFAULT if self.relieve_starvation() => Errno::ERESTARTNOINTR,
            Errno::ENOMEM if spill_if_short() => Errno::ERESTARTNOINTR,
            Errno::ERESTART_RESTARTBLOCK => self.suspend_call(),
            _ => errno,
        };
        self.frame.registers.rax = errno.in_register();
        errno.restarts()
    }

    /// What `rt_sigreturn` has put in the result register is no result, whatever it looks like.
    pub(crate) fn note_call(&mut self, number: u64) {
        self.current_call = Some(number).filter(|_| number as u32 != __NR_rt_sigreturn);
    }

    #[cold]
    fn suspend_call(&mut self) -> Errno {
        let (number, arguments) = (self.call_number(), self.call_arguments());
        let deadline = self.thread.sleeper.take_deadline();
        self.own.suspended_call =
            deadline.map(|deadline| SuspendedCall { number, arguments, deadline });
        Errno::ERESTART_RESTARTBLOCK
    }

    /// A filter has seen only the arguments that the call was first made with.
    pub(crate) fn resume_call(&mut self) -> Result<u64> {
        let call = self.own.suspended_call.take();
        let call = call.filter(|call| call.arguments == self.call_arguments());
        let SuspendedCall { number, deadline, .. } = call.ok_or(Errno::EINTR)?;
        self.frame.registers.rax = number;
        self.thread.sleeper.keep_deadline(deadline);
        let result = (self.dispatch)(self);
        if result != Err(Errno::ERESTART_RESTARTBLOCK) {
            self.thread.sleeper.take_deadline();
        }
        result
    }

    /// Whether the call that is ending was cut short, for good or not.
    pub(super) fn was_interrupted(&self) -> bool {
        self.frame.registers.rax == Errno::EINTR.in_register() || self.restart_request().is_some()
    }

    fn restart_request(&self) -> Option<Errno> {
        Errno::RESTARTS.into_iter().find(|errno| errno.in_register() == self.frame.registers.rax)
    }

    /// Ends the current call. One that was cut short starts again, or fails with `EINTR`.
    pub(super) fn conclude_call(&mut self, handler: Option<&Action>) {
        let Some((number, request)) = self.current_call.take().zip(self.restart_request()) else {
            return;
        };
        let registers = &mut self.frame.registers;
        registers.rax = match (request, handler) {
            (Errno::ERESTART_RESTARTBLOCK, None) => __NR_restart_syscall.into(),
            (Errno::ERESTARTNOINTR, _) | (_, None) => number,
            (Errno::ERESTARTSYS, Some(action)) if action.has(SA_RESTART) => number,
            _ => return registers.rax = Errno::EINTR.in_register(),
        };
        registers.rip = registers.rip.wrapping_sub(SYSCALL_LENGTH);
    }
}
