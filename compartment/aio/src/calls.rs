//! The system calls.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::clock::Timespec;
use bulkhead_base::{Deadline, Errno, Result, UserAddress, UserPointer};
use bulkhead_files::MaskArgument;
use bulkhead_process::Task;

use crate::context::Context;
use crate::request::Request;
use crate::ring::Completion;

pub fn io_setup(task: &Task, requests: u32, out: UserPointer<UserAddress>) -> Result<()> {
    // Linux checks that the ring's size makes sense before it looks at the limit.
    const ABSURD: u32 = 1 << 22;
    if !out.read()?.is_null() || requests == 0 || requests > ABSURD {
        return Err(Errno::EINVAL);
    }
    let address = Context::create(task, requests)?.address;
    out.write(&address).inspect_err(|_| _ = Context::destroy(task, address))
}

pub fn io_destroy(task: &Task, context: UserAddress) -> Result<()> {
    Context::destroy(task, context)
}

pub fn io_submit(
    task: &Task,
    context: UserAddress,
    count: i64,
    requests: UserPointer<UserAddress>,
) -> Result<usize> {
    let count = usize::try_from(count).or(Err(Errno::EINVAL))?;
    let context = Context::find(task, context)?;
    for index in 0..count {
        let request = task.caller.check_not_killed().and_then(|()| requests.element(index).read());
        if let Err(errno) = request.and_then(|request| context.submit(&task.caller, request.cast()))
        {
            return if index == 0 { Err(errno) } else { Ok(index) };
        }
    }
    Ok(count)
}

/// The result of a request that is cancelled goes to the ring like any other.
pub fn io_cancel(task: &Task, context: UserAddress, request: UserPointer<Request>) -> Result<()> {
    let is_cancelled =
        request.read()?.key == 0 && Context::find(task, context)?.cancel(request.address());
    Err(if is_cancelled { Errno::EINPROGRESS } else { Errno::EINVAL })
}

pub fn io_getevents(
    task: &Task,
    context: UserAddress,
    least: i64,
    most: i64,
    out: UserPointer<Completion>,
    timeout: UserPointer<Timespec>,
) -> Result<usize> {
    io_pgetevents(task, context, least, most, out, timeout, UserAddress(0).cast())
        .map_err(|errno| if errno.restarts() { Errno::EINTR } else { errno })
}

pub fn io_pgetevents(
    task: &Task,
    context: UserAddress,
    least: i64,
    most: i64,
    out: UserPointer<Completion>,
    timeout: UserPointer<Timespec>,
    mask: UserPointer<MaskArgument>,
) -> Result<usize> {
    // A malformed time is no error here.
    let after = |time: Timespec| Deadline::after(time.nanoseconds().unwrap_or(0));
    let deadline = timeout.read_optional()?.map_or(Deadline::NEVER, after);
    MaskArgument::apply(&task.caller, mask)?;
    let (context, mut done) = (Context::find(task, context)?, 0);
    if !(0..=most).contains(&least) {
        return Err(Errno::EINVAL);
    }
    let mut collect = || {
        let mut ring = context.ring.lock();
        while done < most as usize && ring.pop(|completion| out.element(done).write(completion))? {
            done += 1;
        }
        match context.is_destroyed.load(Relaxed) {
            true => Err(Errno::EINVAL),
            false => Ok(done >= least as usize),
        }
    };
    let attempt = || collect().map(|is_over| is_over.then_some(())).transpose();
    match context.completed.wait_for(&task.caller.sleeper, deadline, attempt) {
        Ok(Err(errno)) if done == 0 => Err(errno),
        Err(Errno::ERESTARTSYS) if done == 0 => Err(Errno::ERESTARTNOHAND),
        _ => Ok(done),
    }
}
