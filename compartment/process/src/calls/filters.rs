//! Putting a thread under a filter. See seccomp(2).

use bulkhead_base::{Errno, Form, Result, UserAddress, argument, names};
use bulkhead_vfs::flags;
use linux_raw_sys::ptrace::*;
use zerocopy::FromBytes;

use crate::seccomp::{Confinement, Encoded, Program};
use crate::{Task, table};

pub struct FilterOperation(u32);

argument!(
    FilterOperation,
    Form::Choice(names![
        SECCOMP_SET_MODE_STRICT,
        SECCOMP_SET_MODE_FILTER,
        SECCOMP_GET_ACTION_AVAIL
    ]),
    |value| FilterOperation(value as u32)
);

flags! {
    FilterFlags {
        TSYNC = SECCOMP_FILTER_FLAG_TSYNC, LOG = SECCOMP_FILTER_FLAG_LOG,
        SPEC_ALLOW = SECCOMP_FILTER_FLAG_SPEC_ALLOW, TSYNC_ESRCH = SECCOMP_FILTER_FLAG_TSYNC_ESRCH,
    }
}

/// A `struct sock_fprog`.
#[repr(C)]
#[derive(FromBytes)]
struct Source {
    length: u16,
    instructions: UserAddress,
}

// GAP: there is no user notification.
pub fn seccomp(
    task: &Task,
    operation: FilterOperation,
    flags: FilterFlags,
    argument: UserAddress,
) -> Result<u32> {
    match operation.0 {
        SECCOMP_SET_MODE_FILTER => add_filter(task, flags.only(FilterFlags::all())?, argument),
        _ if !flags.is_empty() => Err(Errno::EINVAL),
        SECCOMP_SET_MODE_STRICT if argument.is_null() => become_strict(task),
        SECCOMP_GET_ACTION_AVAIL => match argument.cast().read()? {
            SECCOMP_RET_KILL_PROCESS | SECCOMP_RET_KILL_THREAD | SECCOMP_RET_TRAP => Ok(0),
            SECCOMP_RET_ERRNO | SECCOMP_RET_TRACE | SECCOMP_RET_LOG | SECCOMP_RET_ALLOW => Ok(0),
            _ => Err(Errno::EOPNOTSUPP),
        },
        _ => Err(Errno::EINVAL),
    }
}

/// For `prctl`.
pub(super) fn set_seccomp_mode(task: &Task, mode: u64, source: UserAddress) -> Result<u32> {
    match u32::try_from(mode) {
        Ok(SECCOMP_MODE_STRICT) => become_strict(task),
        Ok(SECCOMP_MODE_FILTER) => add_filter(task, FilterFlags::empty(), source),
        _ => Err(Errno::EINVAL),
    }
}

fn become_strict(task: &Task) -> Result<u32> {
    let _table = table::lock();
    if let Confinement::Filtered(_) = task.thread.confinement() {
        return Err(Errno::EINVAL);
    }
    task.thread.confine(Confinement::Strict);
    Ok(0)
}

/// Returns the id of a thread that has filters of its own, and so cannot be given the caller's.
fn add_filter(task: &Task, flags: FilterFlags, source: UserAddress) -> Result<u32> {
    let Source { length, instructions } = source.cast().read()?;
    // The other way in takes a capability that no compartment has.
    if !task.credentials().no_new_privileges {
        return Err(Errno::EACCES);
    }
    let instructions = instructions.cast::<Encoded>().optional().ok_or(Errno::EINVAL)?;
    let program = Program::new(length.into(), &|index| instructions.element(index).read())?;

    // No thread starts meanwhile.
    let _table = table::lock();
    let confinement = task.thread.confinement().with(program)?;
    let threads = match flags.contains(FilterFlags::TSYNC) {
        true => task.process().threads(),
        false => [task.thread.clone()].into(),
    };
    match threads.iter().find(|thread| !thread.confinement().leads_to(&confinement)) {
        Some(_) if flags.contains(FilterFlags::TSYNC_ESRCH) => return Err(Errno::ESRCH),
        Some(thread) => return Ok(thread.id()),
        None => threads.iter().for_each(|thread| thread.confine(confinement.clone())),
    }
    Ok(0)
}
