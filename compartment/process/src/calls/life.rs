//! Starting threads, processes and programs, and ending them.

use alloc::format;
use core::mem::MaybeUninit;

use bulkhead_base::{Errno, Form, Result, UserAddress, UserPointer, UserString, argument};
use bulkhead_memory::Arguments;
use bulkhead_vfs::{AtFlags, DirFd, Fd};
use linux_raw_sys::general::{CLONE_CLEAR_SIGHAND, CSIGNAL, PATH_MAX};
use zerocopy::{FromBytes, IntoBytes};

use crate::life::{CloneFlags, CloneRequest, Status};
use crate::{Resource, Signal, Task};

/// A null-terminated array of strings.
pub struct StringList(UserPointer<UserString>);

argument!(StringList, Form::Strings, |value| StringList(UserAddress(value).cast()));

/// A `struct clone_args`.
#[repr(C)]
#[derive(FromBytes, IntoBytes)]
struct CloneArguments {
    flags: u64,
    pidfd: UserAddress,
    child_id: UserAddress,
    parent_id: UserAddress,
    exit_signal: u64,
    stack: UserAddress,
    stack_size: u64,
    fs_base: u64,
    chosen_ids: u64,
    chosen_id_count: u64,
    cgroup: u64,
}

const FIRST_CLONE_ARGUMENTS_SIZE: usize = 64;

pub fn fork(task: &mut Task) -> Result<u32> {
    task.spawn(&CloneRequest::new(CloneFlags::empty(), Signal::CHILD))
}

pub fn vfork(task: &mut Task) -> Result<u32> {
    task.spawn(&CloneRequest::new(CloneFlags::VM | CloneFlags::VFORK, Signal::CHILD))
}

pub fn clone(
    task: &mut Task,
    flags: CloneFlags,
    stack: UserAddress,
    parent_id: UserAddress,
    child_id: UserAddress,
    fs_base: UserAddress,
) -> Result<u32> {
    let request = CloneRequest::new(
        CloneFlags::from_bits_retain(flags.bits() & !CSIGNAL),
        Signal(flags.bits() & CSIGNAL),
    );
    // One argument serves for both.
    if flags.contains(CloneFlags::PIDFD | CloneFlags::PARENT_SETTID) {
        return Err(Errno::EINVAL);
    }
    let (pidfd, fs_base) = (parent_id, fs_base.0);
    task.spawn(&CloneRequest { stack, parent_id, child_id, pidfd, fs_base, ..request })
}

pub fn clone3(task: &mut Task, arguments: UserAddress, size: usize) -> Result<u32> {
    if size < FIRST_CLONE_ARGUMENTS_SIZE {
        return Err(Errno::EINVAL);
    }
    let given: CloneArguments = arguments.read_extensible(size)?;
    let flags = u32::try_from(given.flags & !CLONE_CLEAR_SIGHAND).map_err(|_| Errno::EINVAL)?;
    let flags =
        CloneFlags::from_bits_retain(flags).only(CloneFlags::all() - CloneFlags::DETACHED)?;
    let exit_signal = Signal(given.exit_signal.try_into().map_err(|_| Errno::EINVAL)?);
    if given.stack.is_null() != (given.stack_size == 0)
        || given.stack.slice(given.stack_size as usize).is_err()
        || (exit_signal.optional()?.is_some()
            && flags.intersects(CloneFlags::THREAD | CloneFlags::PARENT))
        || (given.chosen_ids == 0) != (given.chosen_id_count == 0)
    {
        return Err(Errno::EINVAL);
    }
    // Choosing an id takes a capability that no compartment has.
    if given.chosen_id_count != 0 {
        return Err(Errno::EPERM);
    }
    task.spawn(&CloneRequest {
        flags,
        exit_signal,
        clears_handlers: given.flags & CLONE_CLEAR_SIGHAND != 0,
        stack: given.stack.offset(given.stack_size as i64),
        parent_id: given.parent_id,
        child_id: given.child_id,
        pidfd: given.pidfd,
        fs_base: given.fs_base,
    })
}

pub fn execve(
    task: &mut Task,
    path: UserString,
    arguments: StringList,
    environment: StringList,
) -> Result<()> {
    execveat(task, DirFd::CWD, path, arguments, environment, AtFlags::empty())
}

pub fn execveat(
    task: &mut Task,
    from: DirFd,
    path: UserString,
    arguments: StringList,
    environment: StringList,
    flags: AtFlags,
) -> Result<()> {
    let mut buffer = [MaybeUninit::uninit(); PATH_MAX as usize];
    let path = path.read(&mut buffer)?;
    let flags = flags.only(AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW)?;
    let file = task.caller.open_executable(from, path, flags)?;
    let stack_limit = task.process().limits.get(Resource::STACK).soft;
    let arguments = Arguments::read(arguments.0, environment.0, stack_limit)?;
    if from == DirFd::CWD || path.starts_with(b"/") {
        return task.execute(file, (path, true), arguments);
    }
    let separator = if path.is_empty() { "" } else { "/" };
    let name = [format!("/dev/fd/{}{separator}", from.0).as_bytes(), path].concat();
    let stays_open = !task.caller.descriptors.is_close_on_exec(Fd(from.0))?;
    task.execute(file, (&name, stays_open), arguments)
}

/// The thread ends on its way back to the program.
pub fn exit(task: &mut Task, code: i32) -> Result<()> {
    task.own.exit_code = code as u8;
    task.thread.doom();
    Ok(())
}

pub fn exit_group(task: &Task, code: i32) -> Result<()> {
    task.process().end(Status::Exited(code as u8));
    Ok(())
}

pub fn set_tid_address(task: &mut Task, address: UserAddress) -> Result<u32> {
    task.own.clear_id = address;
    Ok(task.thread.id())
}
