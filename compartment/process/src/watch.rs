//! The way through a system call for a thread that is filtered, traced or diverted. Any other
//! pays one test.

use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::Errno;
use linux_raw_sys::general::{SIGTRAP, TRAP_BRKPT};

use crate::signal::Info;
use crate::tracing::Place;
use crate::{Signal, Task, Thread, table};

bitflags::bitflags! {
    /// It changes only with the table locked.
    #[derive(Clone, Copy)]
    pub struct Watch: u8 {
        const FILTERED = 1 << 0;
        const TRACED = 1 << 1;
        /// It stops before and after each call.
        const CALLS = 1 << 2;
        /// It stops before each call, and then leaves that to its tracer.
        const EMULATED = 1 << 3;
        const STEPS = 1 << 4;
        const DIVERTED = 1 << 5;
    }
}

impl Thread {
    #[inline]
    pub(crate) fn watch(&self) -> Watch {
        Watch::from_bits_retain(self.watch.load(SeqCst))
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        !self.watch().is_empty()
    }

    /// Whether a program that it runs would be filtered or traced by another program's wish.
    pub(crate) fn is_overseen(&self) -> bool {
        self.is_traced()
            || self.watch().contains(Watch::FILTERED) && !self.confinement().is_imposed()
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.watch().contains(Watch::TRACED)
    }

    pub(crate) fn set_tracing(&self, tracing: Watch) {
        let kept = self.watch() & (Watch::FILTERED | Watch::DIVERTED);
        self.watch.store((kept | tracing).bits(), SeqCst);
    }

    pub(crate) fn set_diverted(&self, is_diverted: bool) {
        let (_table, mut watch) = (table::lock(), self.watch());
        watch.set(Watch::DIVERTED, is_diverted);
        self.watch.store(watch.bits(), SeqCst);
    }
}

impl Task {
    /// The filter comes after the tracer, so that it sees what the tracer has made of the call.
    #[cold]
    pub(crate) fn make_watched_call(&mut self) {
        self.end_step();
        self.current_call = Some(self.call_number());
        self.frame.registers.rax = Errno::ENOSYS.in_register();
        if self.diverts_call() {
            return;
        }
        let is_emulated = self.thread.watch().contains(Watch::EMULATED);
        if self.thread.watch().intersects(Watch::CALLS | Watch::EMULATED) {
            self.stop_at_call(Place::CallEntry);
        }
        if !is_emulated
            && !self.thread.is_doomed()
            && self.passes_filters()
            && let Some(number) = self.current_call.filter(|&number| number as i32 != -1)
        {
            self.frame.registers.rax = number;
            match (self.dispatch)(self) {
                Ok(value) => self.frame.registers.rax = value,
                Err(errno) => _ = self.fail_call(errno),
            }
            self.note_call(number);
        }
        let watch = self.thread.watch();
        if watch.contains(Watch::CALLS) {
            self.stop_at_call(Place::CallExit);
        } else if watch.contains(Watch::STEPS) && !watch.contains(Watch::EMULATED) {
            // The CPU would trap only after the next instruction.
            let place = [self.frame.registers.rip, 0, 0, 0];
            self.fault(Info::new(Signal(SIGTRAP), TRAP_BRKPT as i32, place));
        }
    }

    /// Last of all on the way back to the program.
    #[inline]
    pub(crate) fn apply_watch(&mut self) {
        let watch = self.thread.watch();
        // In the open view, even root could jump past its filter into the personality.
        self.is_guarded |= watch.contains(Watch::FILTERED);
        if watch.contains(Watch::STEPS) {
            self.begin_step();
        }
    }
}
