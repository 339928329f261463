//! A thread's dealings with its own signals.

use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::clock::Timespec;
use bulkhead_base::{Deadline, Errno, Form, Result, UserAddress, UserPointer, argument, names};
use bulkhead_vfs::Owner;
use linux_raw_sys::general::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK};
use zerocopy::IntoBytes;

use crate::signal::{Action, AlternateStack, Disposition, Info};
use crate::{Signal, SignalSet, Task};

pub struct MaskChange(u32);

argument!(MaskChange, Form::Choice(names![SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK]), |value| {
    MaskChange(value as u32)
});

pub(super) fn check_set_size(size: usize) -> Result<()> {
    if size == size_of::<SignalSet>() { Ok(()) } else { Err(Errno::EINVAL) }
}

pub fn rt_sigaction(
    task: &Task,
    signal: Signal,
    new: UserPointer<Action>,
    old: UserPointer<Action>,
    set_size: usize,
) -> Result<()> {
    check_set_size(set_size)?;
    let (new, signal, process) = (new.read_optional()?, signal.checked()?, task.process());
    let state = process.state.lock();
    let previous = state.actions.lock().get(signal);
    if let Some(new) = new {
        if SignalSet::UNBLOCKABLE.contains(signal) {
            return Err(Errno::EINVAL);
        }
        state.actions.lock().set(signal, new)?;
        if new.disposition(signal) == Disposition::Ignore {
            process.discard_pending(&state, signal.set());
        }
    }
    drop(state);
    task.persist(|| old.write_optional(&previous))
}

pub fn rt_sigprocmask(
    task: &Task,
    change: MaskChange,
    new: UserPointer<SignalSet>,
    old: UserPointer<SignalSet>,
    set_size: usize,
) -> Result<()> {
    check_set_size(set_size)?;
    let blocked = task.thread.blocked();
    if let Some(signals) = new.read_optional()? {
        task.thread.set_blocked(match change.0 {
            SIG_BLOCK => blocked | signals,
            SIG_UNBLOCK => blocked & !signals,
            SIG_SETMASK => signals,
            _ => return Err(Errno::EINVAL),
        });
    }
    task.persist(|| old.write_optional(&blocked))
}

pub fn rt_sigreturn(task: &mut Task) -> Result<u64> {
    if task.persist_mut(Task::pop_frame).is_err() {
        task.fault(Info::from_kernel(Signal::SEGMENTATION));
        return Ok(0);
    }
    Ok(task.frame.registers.rax)
}

pub fn restart_syscall(task: &mut Task) -> Result<u64> {
    task.resume_call()
}

pub fn rt_sigpending(task: &Task, result: UserAddress, set_size: usize) -> Result<()> {
    check_set_size(set_size.max(size_of::<SignalSet>()))?;
    let pending =
        (task.thread.pending_signals() | task.process().pending_signals()) & task.thread.blocked();
    result.slice(set_size)?.write(pending.as_bytes()).map(drop)
}

pub fn pause(task: &Task) -> Result<()> {
    while task.thread.sleeper.sleep(Deadline::NEVER).is_ok() {}
    Err(Errno::ERESTARTNOHAND)
}

pub fn rt_sigsuspend(task: &Task, mask: UserPointer<SignalSet>, set_size: usize) -> Result<()> {
    check_set_size(set_size)?;
    task.thread.mask_signals_for_call(mask.read()?.0);
    pause(task)
}

pub fn rt_sigtimedwait(
    task: &Task,
    signals: UserPointer<SignalSet>,
    info: UserPointer<Info>,
    timeout: UserPointer<Timespec>,
    set_size: usize,
) -> Result<u32> {
    let resumed = task.thread.sleeper.take_deadline();
    check_set_size(set_size)?;
    let wanted = signals.read()? & !SignalSet::UNBLOCKABLE;
    let timeout = timeout.read_optional()?.map(Timespec::nanoseconds).transpose()?;
    let deadline = resumed.unwrap_or_else(|| timeout.map_or(Deadline::NEVER, Deadline::after));
    let (thread, blocked) = (&task.thread, task.thread.blocked());
    let mut taken = thread.take_signal(wanted).ok_or(Errno::EAGAIN);
    if taken.is_err() && timeout != Some(0) {
        // Senders pick a thread that does not block the signal.
        thread.awaited.store((wanted & blocked).0, SeqCst);
        thread.set_blocked(blocked & !wanted);
        let why = core::iter::repeat_with(|| thread.sleeper.sleep(deadline)).find_map(Result::err);
        taken = thread.take_signal(wanted).ok_or_else(|| match why {
            Some(Errno::ETIMEDOUT) => Errno::EAGAIN,
            _ => thread.sleeper.keep_deadline(deadline),
        });
        thread.set_blocked(blocked);
        // A sender reads both masks under this lock, and must find the signal in one of them.
        let _state = thread.process.state.lock();
        thread.awaited.store(0, SeqCst);
    }
    let taken = taken?;
    task.persist(|| taken.write_to(info))?;
    Ok(taken.number)
}

pub fn sigaltstack(
    task: &mut Task,
    new: UserPointer<AlternateStack>,
    old: UserPointer<AlternateStack>,
) -> Result<()> {
    let (stack, pointer) = (&mut task.own.alternate_stack, task.frame.registers.rsp);
    let previous = stack.shown(pointer);
    new.read_optional()?.map_or(Ok(()), |new| stack.replace(new, pointer))?;
    task.persist(|| old.write_optional(&previous))
}
