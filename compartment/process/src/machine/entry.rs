//! From the program into the personality, and back. [`Upcalls`] has the kernel's side.

use alloc::sync::Arc;
use core::mem::offset_of;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::call::{Call, Cause, Error, Registers, ThreadSpec, ThreadUsage, Upcalls};
use bulkhead_abi::launch::OutcomeKind;
use bulkhead_base::{Errno, Result};
use bulkhead_vfs::Asker;

use super::Segment;
use super::stacks::{SLOT_SIZE, Stack, TASK_OFFSET};
use crate::{Task, end_compartment};

pub const TRAP_FLAG: u64 = 1 << 8;

core::arch::global_asm!(
    include_str!("entry.s"),
    rip = const offset_of!(Registers, rip),
    rflags = const offset_of!(Registers, rflags),
    rsp = const offset_of!(Registers, rsp),
    slot_size = const SLOT_SIZE,
    starved = const TASK_OFFSET + offset_of!(Task, starved) as u64,
    is_guarded = const offset_of!(Task, is_guarded),
    resume = const Call::ThreadResume as u64,
    no_memory = const Cause::NoMemory as u64,
    on_call = sym on_call,
    on_event = sym on_event,
    on_start = sym on_start,
    on_crash = sym on_crash,
);

unsafe extern "C" {
    fn call_entry();
    fn event_entry();
    fn start_entry();
    fn recover_entry();
}

/// The kernel's thread behind a Linux one.
pub struct Running {
    thread: bulkhead_task::Thread,
    stack: Stack,
}

impl Running {
    pub fn cpu_time(&self) -> u64 {
        self.thread.cpu_time()
    }

    pub fn usage(&self) -> ThreadUsage {
        self.thread.usage()
    }

    pub fn bind(&self, cpus: u64) -> Result<()> {
        Ok(self.thread.bind(cpus)?)
    }
}

pub fn kick(running: &Running) {
    if !running.stack.is_current() {
        running.thread.kick();
    }
}

/// For the file system, which is not told who asks wherever it may have to wait for a program.
pub fn current_asker() -> Option<Asker> {
    let pointer = NonNull::new(Stack::current_if_pooled()?.thread().load(Relaxed))?.as_ptr();
    // SAFETY: the calling thread's own task holds that `Arc`.
    let thread = unsafe {
        Arc::increment_strong_count(pointer);
        Arc::from_raw(pointer)
    };
    let who = thread.credentials();
    let (uid, gid) = (who.user.filesystem, who.group.filesystem);
    Some(Asker { sleeper: thread.sleeper.clone(), owner: thread, uid, gid })
}

/// Runs the task on a new thread, which has the caller's vector state and segment bases.
pub fn start(task: Task) -> Result<()> {
    let stack = Stack::take()?;
    let (thread, memory) = (Arc::clone(&task.thread), Arc::clone(&task.memory));
    let frame = stack.task() as u64;
    let address = |entry: unsafe extern "C" fn()| entry as usize as u64;
    let upcalls = Upcalls {
        frame,
        syscall: address(call_entry),
        event: address(event_entry),
        recover: address(recover_entry),
    };
    let spec = ThreadSpec { entry: address(start_entry), stack: frame, argument: 0, upcalls };
    // Held until the handle is there, so that no kick is lost.
    let mut running = thread.running.lock();
    // SAFETY: the stack is nobody else's, and has room for a task. From here on only the new thread
    // touches either, unless it was never made.
    unsafe {
        stack.task().write(task);
        match bulkhead_task::Thread::start(None, Some(&memory.space), &spec) {
            Ok(thread) => *running = Some(Running { thread, stack }),
            Err(error) => {
                drop(running);
                stack.task().drop_in_place();
                stack.give_back_unused();
                return Err(if error == Error::LimitReached {
                    Errno::EAGAIN
                } else {
                    error.into()
                });
            }
        }
    }
    Ok(())
}

/// Returns whether a jump will do: only `rax` has changed, nothing is waiting, and the view is open.
unsafe extern "C" fn on_call(pointer: *mut Task) -> bool {
    // SAFETY: each entry passes the thread's own task.
    let task = unsafe { &mut *pointer };
    if task.thread.is_watched() {
        task.make_watched_call();
        // SAFETY: as above, and `task` is no longer used.
        unsafe { leave(pointer) };
        return false;
    }
    let number = task.call_number();
    let result = (task.dispatch)(task);
    let thread = &task.thread;
    let has_news =
        thread.sleeper.is_interrupted() | thread.has_saved_mask.load(Relaxed) | thread.is_watched();
    // Restored by `popfq`, that flag would trap before the program was reached.
    let is_plain =
        !(has_news | task.starved.load(Relaxed)) && task.frame.registers.rflags & TRAP_FLAG == 0;
    let mut may_restart = false;
    match result {
        Ok(value) => task.frame.registers.rax = value,
        Err(errno) => may_restart = task.fail_call(errno),
    }
    if is_plain && !may_restart {
        return !task.is_guarded;
    }
    task.note_call(number);
    // SAFETY: as above, and `task` is no longer used.
    unsafe { leave(pointer) };
    false
}

unsafe extern "C" fn on_event(task: *mut Task) {
    // SAFETY: each entry passes the thread's own task.
    unsafe {
        (*task).take_event();
        leave(task);
    }
}

unsafe extern "C" fn on_start(pointer: *mut Task) {
    // SAFETY: each entry passes the thread's own task.
    let task = unsafe { &mut *pointer };
    Stack::current().thread().store(Arc::as_ptr(&task.thread).cast_mut(), Relaxed);
    task.own.first_fs_base.inspect(|&base| Segment::Fs.set_base(base));
    // Linux ignores a fault here too.
    let _ = task.own.store_id.cast().write_optional(&task.thread.id());
    // SAFETY: as above, and `task` is no longer used.
    unsafe { leave(pointer) };
}

/// Returns with the registers that the program is to go on with, or ends the thread.
///
/// # Safety
/// The task must be the calling thread's, with no reference to it left.
#[inline(never)]
unsafe fn leave(pointer: *mut Task) {
    // SAFETY: the caller's promise.
    let task = unsafe { &mut *pointer };
    task.relieve_short_transfer();
    if task.attend().is_continue() {
        return task.apply_watch();
    }
    task.report_exit();
    Stack::current().thread().store(core::ptr::null_mut(), Relaxed);
    // SAFETY: nothing reads the task's place again, since the thread ends here.
    unsafe { pointer.read() }.finish();
    Stack::exit_thread()
}

extern "C" fn on_crash(instruction: u64, cause: u64) -> ! {
    match Cause::from_number(cause) {
        Some(Cause::NoMemory) => end_compartment(OutcomeKind::OutOfMemory, 0),
        cause => panic!("a fault, {cause:?}\n  at personality {instruction:#x}"),
    }
}
