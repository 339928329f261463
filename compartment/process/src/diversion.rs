//! Calls that a thread has asked to get back as `SIGSYS`, so that it can emulate another system.
//! See `PR_SET_SYSCALL_USER_DISPATCH` in prctl(2).

use bulkhead_base::{Errno, Result, UserAddress};
use linux_raw_sys::general::{SIGSEGV, SIGSYS, SYS_USER_DISPATCH};
use linux_raw_sys::prctl::*;

use crate::life::Status;
use crate::{Signal, Task};

/// Neither a child nor a new program inherits it.
#[derive(Clone, Copy)]
pub(crate) struct Diversion {
    /// Calls from this code are always made.
    exempt_start: u64,
    exempt_size: u64,
    /// A byte of the program's that says whether to divert the rest. Without one, they all are.
    selector: UserAddress,
}

impl Task {
    pub(crate) fn choose_diversion(
        &mut self,
        mode: u64,
        exempt_start: u64,
        exempt_size: u64,
        selector: UserAddress,
    ) -> Result<()> {
        let is_range = exempt_start == 0 || exempt_start.wrapping_add(exempt_size) > exempt_start;
        self.set_diversion(match mode.try_into() {
            Ok(PR_SYS_DISPATCH_OFF) if exempt_start | exempt_size | selector.0 == 0 => None,
            Ok(PR_SYS_DISPATCH_ON) if is_range => {
                selector.slice(1)?;
                Some(Diversion { exempt_start, exempt_size, selector })
            }
            _ => return Err(Errno::EINVAL),
        });
        Ok(())
    }

    pub(crate) fn set_diversion(&mut self, diversion: Option<Diversion>) {
        self.own.diversion = diversion;
        self.thread.set_diverted(diversion.is_some());
    }

    /// Whether the current call is not to be made. If so, this has raised a signal.
    pub(crate) fn diverts_call(&mut self) -> bool {
        let Some(diversion) = self.own.diversion else { return false };
        if self.frame.registers.rip.wrapping_sub(diversion.exempt_start) < diversion.exempt_size {
            return false;
        }
        let choice = diversion.selector.cast::<u8>().read_optional();
        match choice.map(|byte| byte.map_or(SYSCALL_DISPATCH_FILTER_BLOCK, u32::from)) {
            Ok(SYSCALL_DISPATCH_FILTER_ALLOW) => return false,
            Ok(SYSCALL_DISPATCH_FILTER_BLOCK) => self.hand_call_back(SYS_USER_DISPATCH, 0),
            Ok(_) => self.process().end(Status::Killed(Signal(SIGSYS))),
            Err(_) => self.process().end(Status::Killed(Signal(SIGSEGV))),
        }
        true
    }
}
