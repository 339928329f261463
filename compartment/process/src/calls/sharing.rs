//! What threads have in common. See unshare(2), close_range(2) and kcmp(2).

use alloc::sync::Arc;
use core::cmp::Ordering;

use bulkhead_base::{Errno, Form, Result, argument, names};
use bulkhead_vfs::{Fd, flags};

use crate::life::CloneFlags;
use crate::task::is_shared;
use crate::{Process, Task, table};

const KCMP_FILE: u32 = 0;
const KCMP_VM: u32 = 1;
const KCMP_FILES: u32 = 2;
const KCMP_FS: u32 = 3;
const KCMP_SIGHAND: u32 = 4;
const KCMP_IO: u32 = 5;
const KCMP_SYSVSEM: u32 = 6;

// From <linux/close_range.h>.
const CLOSE_RANGE_UNSHARE: u32 = 1 << 1;
const CLOSE_RANGE_CLOEXEC: u32 = 1 << 2;

flags! { CloseRangeFlags { UNSHARE = CLOSE_RANGE_UNSHARE, CLOEXEC = CLOSE_RANGE_CLOEXEC } }

pub struct Compared(u32);

argument!(
    Compared,
    Form::Choice(names![
        KCMP_FILE,
        KCMP_VM,
        KCMP_FILES,
        KCMP_FS,
        KCMP_SIGHAND,
        KCMP_IO,
        KCMP_SYSVSEM
    ]),
    |value| Compared(value as u32)
);

pub fn close_range(task: &mut Task, first: u32, last: u32, flags: CloseRangeFlags) -> Result<()> {
    let flags = flags.only(CloseRangeFlags::all())?;
    if first > last {
        return Err(Errno::EINVAL);
    }
    if flags.contains(CloseRangeFlags::UNSHARE) {
        unshare(task, CloneFlags::FILES)?;
    }
    match flags.contains(CloseRangeFlags::CLOEXEC) {
        true => task.caller.descriptors.set_range_close_on_exec(first..=last),
        false => task.caller.descriptors.close_range(first..=last),
    }
    Ok(())
}

/// This refuses namespaces, as a Linux that was built without them does.
pub fn unshare(task: &mut Task, flags: CloneFlags) -> Result<()> {
    // These can only be asked for where there is nothing to do.
    let inseparable = CloneFlags::THREAD | CloneFlags::SIGHAND | CloneFlags::VM;
    flags.only(inseparable | CloneFlags::FILES | CloneFlags::FS | CloneFlags::SYSVSEM)?;
    let state = task.process().state.lock();
    if (flags.intersects(inseparable) && state.threads.len() > 1)
        || (flags.intersects(CloneFlags::SIGHAND | CloneFlags::VM)
            && Arc::strong_count(&state.actions) > 1)
        || (flags.contains(CloneFlags::VM) && is_shared(&task.memory))
    {
        return Err(Errno::EINVAL);
    }
    drop(state);
    if flags.contains(CloneFlags::FILES) {
        task.unshare_descriptors()?;
    }
    if flags.contains(CloneFlags::FS) {
        task.caller.view = Arc::new(task.caller.view.copy());
    }
    task.publish_resources();
    Ok(())
}

fn order<T>(one: &Arc<T>, other: &Arc<T>) -> Ordering {
    Arc::as_ptr(one).cmp(&Arc::as_ptr(other))
}

pub fn kcmp(
    task: &Task,
    first_id: u32,
    second_id: u32,
    kind: Compared,
    first_fd: Fd,
    second_fd: Fd,
) -> Result<u32> {
    let find = |id| table::lock().thread(id).cloned();
    let (first, second) = (find(first_id)?, find(second_id)?);
    let (one, other) = (first.resources_for(&task.caller)?, second.resources_for(&task.caller)?);
    let order = match kind.0 {
        KCMP_FILE => {
            order(&one.descriptors.get_any(first_fd)?, &other.descriptors.get_any(second_fd)?)
        }
        KCMP_VM => order(&one.memory, &other.memory),
        KCMP_FILES => order(&one.descriptors, &other.descriptors),
        KCMP_FS => order(&one.view, &other.view),
        KCMP_SIGHAND => {
            let actions = first.process.state.lock().actions.clone();
            order(&actions, &second.process.state.lock().actions)
        }
        // As on Linux before a thread has used a disk, neither has a context.
        KCMP_IO => Ordering::Equal,
        // GAP: a process has a list of adjustments only once it has threads to share it.
        KCMP_SYSVSEM => {
            let list = |process: &Process| (process.threads().len() > 1).then_some(process.id);
            list(&first.process).cmp(&list(&second.process))
        }
        _ => return Err(Errno::EINVAL),
    };
    Ok(match order {
        Ordering::Equal => 0,
        Ordering::Less => 1,
        Ordering::Greater => 2,
    })
}
