//! Collecting news of children. See wait(2).

use bulkhead_base::{Deadline, Errno, Result, UserPointer};
use bulkhead_vfs::{Fd, OpenFlags, flags};
use linux_raw_sys::general::*;

use super::usage::ResourceUsage;
use crate::life::{Status, Usage};
use crate::signal::Info;
use crate::table::{self, Member, Table};
use crate::{Process, Signal, Task, Thread};

flags! {
    WaitOptions {
        NOHANG = WNOHANG, STOPPED = WSTOPPED, EXITED = WEXITED, CONTINUED = WCONTINUED, NOWAIT = WNOWAIT,
        NOTHREAD = __WNOTHREAD, ALL = __WALL, CLONE = __WCLONE,
    }
}

#[derive(Clone, Copy)]
enum Children {
    Any,
    One(u32),
    InGroup(u32),
}

struct Collected {
    id: u32,
    status: Status,
    info: Info,
    usage: Usage,
}

impl WaitOptions {
    fn covers(self, waiter: &Thread, children: Children, child: &Member) -> bool {
        let is_clone = child.exit_signal != Some(Signal::CHILD);
        let is_chosen = match children {
            Children::Any => true,
            Children::One(id) => child.process().id == id,
            Children::InGroup(group) => child.group == group,
        };
        let is_its_own = !self.contains(Self::NOTHREAD) || child.parent_thread == waiter.id();
        is_chosen
            && is_its_own
            && (self.contains(Self::ALL) || self.contains(Self::CLONE) == is_clone)
    }

    fn asks_for(self, status: Status) -> bool {
        self.contains(match status {
            Status::Exited(_) | Status::Killed(_) => Self::EXITED,
            Status::Stopped(_) => Self::STOPPED,
            Status::Continued => Self::CONTINUED,
        })
    }
}

impl Table {
    fn collect(
        &mut self,
        waiter: &Thread,
        children: Children,
        options: WaitOptions,
    ) -> Result<Option<Collected>> {
        let (parent, family) = (&waiter.process, self.member(waiter.process.id)?);
        let covered = |&id: &u32| {
            self.member(id).ok().filter(|child| options.covers(waiter, children, child))
        };
        let with_news = |id| {
            let child = covered(id)?;
            Some((child, child.news.filter(|&status| options.asks_for(status))?))
        };
        let Some((child, status)) = family.children_with_news.iter().find_map(with_news) else {
            let may_have_news =
                |child: &Member| !child.is_zombie() || options.contains(WaitOptions::EXITED);
            let is_any_left = match children {
                Children::One(id) => {
                    family.children.get(&id).and_then(covered).is_some_and(may_have_news)
                }
                _ => family.children.iter().filter_map(covered).any(may_have_news),
            };
            return if is_any_left { Ok(None) } else { Err(Errno::ECHILD) };
        };
        let (id, info) = (child.process().id, status.info(Signal::CHILD, child));
        let usage = child.process().usage().and(child.process().children_usage());
        if !options.contains(WaitOptions::NOWAIT) {
            if status.is_final() {
                let total = &mut parent.state.lock().used_by_children;
                *total = total.and(usage);
                self.reap(id);
            } else {
                self.member_mut(id)?.news = None;
                self.member_mut(parent.id)?.children_with_news.remove(&id);
            }
        }
        Ok(Some(Collected { id, status, info, usage }))
    }
}

fn wait(task: &Task, children: Children, options: WaitOptions) -> Result<Option<Collected>> {
    let process = task.process();
    process.child_changed.wait_for(&task.thread.sleeper, Deadline::NEVER, || match table::lock()
        .collect(&task.thread, children, options)
    {
        Ok(None) if !options.contains(WaitOptions::NOHANG) => None,
        result => Some(result),
    })?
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
