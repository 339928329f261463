//! Collecting news of children. See wait(2).

use bulkhead_base::{Deadline, Errno, Result, UserPointer};
use bulkhead_vfs::{Fd, OpenFlags};
use linux_raw_sys::general::{P_ALL, P_PGID, P_PID, P_PIDFD};

use super::usage::ResourceUsage;
use crate::life::{Children, Collected, Wait, WaitOptions};
use crate::signal::Info;
use crate::{Process, Task, table};

fn wait(task: &Task, children: Children, options: WaitOptions) -> Result<Option<Collected>> {
    let wait = Wait { waiter: &task.thread, children, options };
    let attempt = || match wait.collect(&mut table::lock()) {
        Ok(None) if !options.contains(WaitOptions::NOHANG) => None,
        result => Some(result),
    };
    task.process().child_changed.wait_for(&task.thread.sleeper, Deadline::NEVER, attempt)?
}

fn in_group(task: &Task, group: u32) -> Result<Children> {
    Ok(Children::InGroup(if group == 0 {
        table::lock().member(task.process().id)?.group
    } else {
        group
    }))
}

pub fn wait4(
    task: &Task,
    id: i32,
    status: UserPointer<u32>,
    options: WaitOptions,
    usage: UserPointer<ResourceUsage>,
) -> Result<u32> {
    let options = options.only(WaitOptions::all() - WaitOptions::EXITED - WaitOptions::NOWAIT)?;
    let children = match id {
        i32::MIN => return Err(Errno::ESRCH),
        -1 => Children::Any,
        1.. => Children::One(id as u32),
        _ => in_group(task, id.unsigned_abs())?,
    };
    let Some(child) = wait(task, children, options | WaitOptions::EXITED)? else { return Ok(0) };
    task.persist(|| status.write_optional(&child.status.word()))?;
    task.persist(|| usage.write_optional(&child.usage.into()))?;
    Ok(child.id)
}

pub fn waitid(
    task: &Task,
    kind: u32,
    id: i32,
    info: UserPointer<Info>,
    options: WaitOptions,
    usage: UserPointer<ResourceUsage>,
) -> Result<()> {
    if !options
        .only(WaitOptions::all())?
        .intersects(WaitOptions::EXITED | WaitOptions::STOPPED | WaitOptions::CONTINUED)
    {
        return Err(Errno::EINVAL);
    }
    let mut must_not_block = false;
    let children = match (kind, id) {
        (P_PIDFD, 0..) => {
            let file = task.caller.descriptors.get(Fd(id))?;
            must_not_block = file.flags().contains(OpenFlags::NONBLOCK);
            let process = Process::behind(&file)?;
            Children::One(table::lock().leader_of(&process).map_err(|_| Errno::ECHILD)?.id())
        }
        (P_ALL, _) => Children::Any,
        (P_PID, 1..) => Children::One(id as u32),
        (P_PGID, 0..) => in_group(task, id as u32)?,
        _ => return Err(Errno::EINVAL),
    };
    let patience = if must_not_block { WaitOptions::NOHANG } else { WaitOptions::empty() };
    let child = match wait(task, children, options | patience)? {
        Some(child) => child,
        None if options.contains(WaitOptions::NOHANG) => return Info::default().write_to(info),
        None => return Err(Errno::EAGAIN),
    };
    task.persist(|| usage.write_optional(&child.usage.into()))?;
    task.persist(|| child.info.write_to(info))
}
