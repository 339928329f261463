//! Process ids, process groups and sessions. See setpgid(2).

use bulkhead_base::{Errno, Result};

use crate::Task;
use crate::table::{self, Member};

pub fn getpid(task: &Task) -> Result<u32> {
    Ok(task.process().id)
}

pub fn gettid(task: &Task) -> Result<u32> {
    Ok(task.thread.id())
}

pub fn getppid(task: &Task) -> Result<u32> {
    Ok(task.process().parent())
}

fn ask(task: &Task, id: u32, question: fn(&Member) -> u32) -> Result<u32> {
    let process = table::thread_or_own(id, &task.thread)?.process.id;
    table::lock().member(process).map(question)
}

pub fn getpgid(task: &Task, id: u32) -> Result<u32> {
    ask(task, id, |member| member.group)
}

pub fn getpgrp(task: &Task) -> Result<u32> {
    getpgid(task, 0)
}

pub fn getsid(task: &Task, id: u32) -> Result<u32> {
    ask(task, id, |member| member.session)
}

pub fn setpgid(task: &Task, id: u32, group: u32) -> Result<()> {
    let own = task.process().id;
    let id = if id == 0 { own } else { id };
    let group = if group == 0 { id } else { group };
    let mut table = table::lock();
    if (group as i32) < 0 || table.thread(id)?.process.id != id {
        return Err(Errno::EINVAL);
    }
    let (session, target) = (table.member(own)?.session, table.member(id)?);
    if id != own && target.process().parent() != own {
        return Err(Errno::ESRCH);
    }
    if target.session != session {
        return Err(Errno::EPERM);
    }
    if id != own && target.has_executed {
        return Err(Errno::EACCES);
    }
    if session == id
        || (group != id
            && !table.members().any(|member| (member.group, member.session) == (group, session)))
    {
        return Err(Errno::EPERM);
    }
    table.member_mut(id)?.group = group;
    Ok(())
}

pub fn setsid(task: &Task) -> Result<u32> {
    let (id, mut table) = (task.process().id, table::lock());
    if table.members().any(|member| member.group == id) {
        return Err(Errno::EPERM);
    }
    let member = table.member_mut(id)?;
    (member.group, member.session, member.has_terminal) = (id, id, false);
    Ok(id)
}
