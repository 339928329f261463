//! What a process has used, and what it may.

use bulkhead_base::clock::{Timeval, monotonic};
use bulkhead_base::{Errno, Result, UserPointer};
use linux_raw_sys::general::{CAP_SYS_RESOURCE, RUSAGE_CHILDREN, RUSAGE_SELF, RUSAGE_THREAD};
use zerocopy::{Immutable, IntoBytes};

use crate::{Limit, Resource, TICK, Task, Usage, table};

/// A `struct rusage`.
#[repr(C)]
#[derive(Default, IntoBytes, Immutable)]
pub struct ResourceUsage {
    user_time: Timeval,
    system_time: Timeval,
    peak_kibibytes: u64,
    integrals: [u64; 3],
    minor_faults: u64,
    /// Major faults, swaps, blocks, messages and signals.
    uncounted: [u64; 7],
    sleeps: u64,
    preemptions: u64,
}

impl From<Usage> for ResourceUsage {
    fn from(usage: Usage) -> Self {
        ResourceUsage {
            user_time: Timeval::from_nanoseconds(usage.user_time),
            system_time: Timeval::from_nanoseconds(usage.system_time),
            peak_kibibytes: usage.peak_resident >> 10,
            minor_faults: usage.page_faults,
            sleeps: usage.sleeps,
            preemptions: usage.preemptions,
            ..Self::default()
        }
    }
}

pub fn getrusage(task: &Task, who: i32, result: UserPointer<ResourceUsage>) -> Result<()> {
    let usage = match who {
        RUSAGE_CHILDREN => task.process().children_usage(),
        _ if who as u32 == RUSAGE_SELF => task.process().usage(),
        _ if who as u32 == RUSAGE_THREAD => task.thread.usage(),
        _ => return Err(Errno::EINVAL),
    };
    result.write(&usage.into())
}

pub fn times(task: &Task, result: UserPointer<[[u64; 2]; 2]>) -> Result<u64> {
    let process = task.process();
    result.write_optional(&[process.usage(), process.children_usage()].map(Usage::ticks))?;
    Ok(monotonic() / TICK)
}

pub fn getrlimit(task: &Task, resource: Resource, limit: UserPointer<Limit>) -> Result<()> {
    limit.write(&task.process().limits.get(resource.checked()?))
}

pub fn setrlimit(task: &Task, resource: Resource, limit: UserPointer<Limit>) -> Result<()> {
    exchange_limit(task, 0, resource, Some(limit.read()?)).map(drop)
}

pub fn prlimit64(
    task: &Task,
    id: u32,
    resource: Resource,
    new: UserPointer<Limit>,
    old: UserPointer<Limit>,
) -> Result<()> {
    let previous = exchange_limit(task, id, resource, new.read_optional()?)?;
    task.persist(|| old.write_optional(&previous))
}

fn exchange_limit(task: &Task, id: u32, resource: Resource, new: Option<Limit>) -> Result<Limit> {
    let thread = table::thread_or_own(id, &task.thread)?;
    let (own, theirs) = (task.credentials(), thread.credentials());
    let is_privileged = own.is_capable(CAP_SYS_RESOURCE);
    let is_same_user = theirs.user.are_all(own.user.real) && theirs.group.are_all(own.group.real);
    if thread.process.id != task.process().id && !is_same_user && !is_privileged {
        return Err(Errno::EPERM);
    }
    let (limits, state) = (&thread.process.limits, thread.process.state.lock());
    let old = limits.get(resource.checked()?);
    new.map_or(Ok(()), |new| limits.set(resource, new, is_privileged))?;
    drop(state);
    if new.is_some() && resource == Resource::CPU_TIME {
        thread.process.watch_cpu_limit();
    }
    if let Some(new) = new.filter(|_| resource == Resource::STACK) {
        thread.resources().inspect(|resources| resources.memory.fit_stack(new.soft));
    }
    Ok(old)
}
