//! Threads that run no program, for work that the event thread must not wait for.

use alloc::boxed::Box;

use bulkhead_abi::call::{Error, ThreadSpec, Upcalls};
use bulkhead_base::{Errno, Result};

use super::stacks::Stack;

unsafe extern "C" {
    fn recover_entry();
}

/// The thread ends with its work. Until then it counts against the compartment's limit on threads.
pub fn start_worker<Work: FnOnce() + Send + 'static>(work: Work) -> Result<()> {
    let stack = Stack::take()?;
    let work = Box::into_raw(Box::new(work));
    let spec = ThreadSpec {
        entry: run::<Work> as *const () as u64,
        // As a call would leave it.
        stack: stack.task() as u64 - 8,
        argument: work as u64,
        upcalls: Upcalls { recover: recover_entry as *const () as u64, ..Upcalls::default() },
    };
    // SAFETY: the stack and the work are the new thread's alone, unless it was never made.
    unsafe {
        bulkhead_task::Thread::start(None, None, &spec).map(drop).map_err(|error| {
            drop(Box::from_raw(work));
            stack.give_back_unused();
            if error == Error::LimitReached { Errno::EAGAIN } else { error.into() }
        })
    }
}

unsafe extern "C" fn run<Work: FnOnce()>(work: *mut Work) -> ! {
    // SAFETY: `start_worker` gave up this box.
    (unsafe { Box::from_raw(work) })();
    Stack::exit_thread()
}
