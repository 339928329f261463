//! Filters on a thread's system calls. See seccomp(2).

mod program;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::{Errno, Result};
use linux_raw_sys::general::{
    __NR_exit, __NR_read, __NR_rt_sigreturn, __NR_write, SIGSYS, SYS_SECCOMP,
};
use linux_raw_sys::ptrace::*;
pub use program::{Encoded, Program};

use crate::life::Status;
use crate::signal::Info;
use crate::watch::Watch;
use crate::{Signal, Task, Thread};

/// The most instructions in all of a thread's filters. Each filter counts for a few more.
const MOST_INSTRUCTIONS: usize = 32768;
const COST_OF_A_FILTER: usize = 4;

#[derive(Clone, Default)]
pub enum Confinement {
    #[default]
    Free,
    Strict,
    /// From the oldest to the newest.
    Filtered(Arc<Vec<Arc<Program>>>),
}

impl Confinement {
    pub fn imposing(filter: &[u64]) -> Result<Option<Self>> {
        if filter.is_empty() {
            return Ok(None);
        }
        let mut program = Program::new(filter.len(), &|at| Ok(zerocopy::transmute!(filter[at])))?;
        program.is_imposed = true;
        Confinement::Free.with(program).map(Some)
    }

    pub(crate) fn is_imposed(&self) -> bool {
        matches!(self, Confinement::Filtered(filters) if filters.iter().all(|it| it.is_imposed))
    }

    fn filters(&self) -> Result<&[Arc<Program>]> {
        match self {
            Confinement::Free => Ok(&[]),
            Confinement::Strict => Err(Errno::EINVAL),
            Confinement::Filtered(filters) => Ok(filters),
        }
    }

    pub fn with(&self, program: Program) -> Result<Self> {
        let (old, mut new) = (self.filters()?, Vec::new());
        let cost: usize = old.iter().map(|filter| filter.length() + COST_OF_A_FILTER).sum();
        if cost + program.length() > MOST_INSTRUCTIONS {
            return Err(Errno::ENOMEM);
        }
        new.try_reserve_exact(old.len() + 1)?;
        new.extend_from_slice(old);
        new.push(Arc::new(program));
        Ok(Confinement::Filtered(Arc::new(new)))
    }

    /// Whether a thread would lose no filter by going from this to `later`.
    pub fn leads_to(&self, later: &Self) -> bool {
        let (Ok(own), Ok(later)) = (self.filters(), later.filters()) else { return false };
        own.len() <= later.len()
            && own.iter().zip(later).all(|(one, other)| Arc::ptr_eq(one, other))
    }
}

impl Thread {
    pub(crate) fn confinement(&self) -> Confinement {
        self.confinement.lock().clone()
    }

    /// With the table locked. The kick takes the thread out of the open view.
    pub(crate) fn confine(&self, confinement: Confinement) {
        *self.confinement.lock() = confinement;
        self.watch.fetch_or(Watch::FILTERED.bits(), SeqCst);
        self.kick();
    }

    /// Its `SECCOMP_MODE_`, and how many filters it has.
    pub fn seccomp_status(&self) -> (u32, usize) {
        match &*self.confinement.lock() {
            Confinement::Free => (SECCOMP_MODE_DISABLED, 0),
            Confinement::Strict => (SECCOMP_MODE_STRICT, 0),
            Confinement::Filtered(filters) => (SECCOMP_MODE_FILTER, filters.len()),
        }
    }
}

impl Task {
    /// Whether the current call is to be made. If not, this has left its result or ended the thread.
    pub(crate) fn passes_filters(&mut self) -> bool {
        match self.thread.confinement() {
            Confinement::Free => true,
            Confinement::Strict => {
                let allowed = [__NR_read, __NR_write, __NR_exit, __NR_rt_sigreturn];
                let is_allowed = allowed.contains(&self.filtered_number());
                if !is_allowed {
                    self.end_thread(Signal::KILL);
                }
                is_allowed
            }
            Confinement::Filtered(filters) => {
                // Another thread may have given it the filters, and this goes with them.
                if !self.credentials().no_new_privileges
                    && filters.last().is_some_and(|newest| !newest.is_imposed)
                {
                    self.edit_credentials(|credentials| credentials.no_new_privileges = true);
                }
                self.obey(&filters, false)
            }
        }
    }

    fn filtered_number(&self) -> u32 {
        self.current_call.unwrap_or(u64::MAX) as u32
    }

    fn number_and_machine(&self) -> u64 {
        u64::from(self.filtered_number()) | u64::from(AUDIT_ARCH_X86_64) << 32
    }

    /// The sternest answer wins, and of equals the newest filter's.
    fn verdict(&self, filters: &[Arc<Program>]) -> u32 {
        let (call, [a, b, c, d, e, f]) = (self.number_and_machine(), self.call_arguments());
        let input = zerocopy::transmute!([call, self.frame.registers.rip, a, b, c, d, e, f]);
        let answers = filters.iter().rev().map(|filter| filter.run(&input));
        let sternness = |answer: &u32| (answer & SECCOMP_RET_ACTION_FULL) as i32;
        answers.min_by_key(sternness).unwrap_or(SECCOMP_RET_ALLOW)
    }

    fn obey(&mut self, filters: &[Arc<Program>], has_been_traced: bool) -> bool {
        let (verdict, signal) = (self.verdict(filters), Signal(SIGSYS));
        let data = verdict & SECCOMP_RET_DATA;
        match verdict & SECCOMP_RET_ACTION_FULL {
            // There is no audit log.
            SECCOMP_RET_ALLOW | SECCOMP_RET_LOG => return true,
            SECCOMP_RET_TRACE if has_been_traced => return true,
            // The tracer may change the call, so the filters see it again.
            SECCOMP_RET_TRACE => {
                return self.report_event(PTRACE_EVENT_SECCOMP, data.into())
                    && !self.thread.is_doomed()
                    && self.filtered_number() as i32 >= 0
                    && self.obey(filters, true);
            }
            // As when nobody listens, the call fails with `ENOSYS`.
            SECCOMP_RET_USER_NOTIF => {}
            SECCOMP_RET_ERRNO => {
                self.frame.registers.rax = u64::from(data.min(Errno::LARGEST)).wrapping_neg()
            }
            SECCOMP_RET_TRAP => self.hand_call_back(SYS_SECCOMP, data),
            SECCOMP_RET_KILL_THREAD => self.end_thread(signal),
            _ => self.process().end(Status::Killed(signal)),
        }
        false
    }

    /// Raises `SIGSYS`, with the registers as the program made the call.
    pub(crate) fn hand_call_back(&mut self, code: u32, data: u32) {
        let fields = [self.frame.registers.rip, self.number_and_machine(), 0, 0];
        let mut info = Info::new(Signal(SIGSYS), code as i32, fields);
        info.errno = data as i32;
        self.frame.registers.rax = self.current_call.take().unwrap_or(u64::MAX);
        self.fault(info);
    }

    /// The parent hears of the signal only if no other thread is left.
    fn end_thread(&self, signal: Signal) {
        let mut state = self.process().state.lock();
        if state.threads.iter().all(|other| Arc::ptr_eq(other, &self.thread) || other.is_doomed()) {
            self.process().end_locked(&mut state, Status::Killed(signal));
        }
        self.thread.doom();
    }
}
