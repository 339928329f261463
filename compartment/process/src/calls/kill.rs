//! Sending signals. See kill(2).

use bulkhead_base::{Errno, Result, UserPointer};
use bulkhead_vfs::Fd;
use linux_raw_sys::general::{CAP_KILL, SI_TKILL};

use crate::signal::Info;
use crate::table::{self, Table};
use crate::{Process, Signal, Task, Thread};

#[derive(Clone, Copy)]
enum Reach {
    Process,
    Thread,
}

impl Task {
    fn own_info(&self, signal: Signal) -> Info {
        Info::sent(signal, self.process().id, self.credentials().user.real)
    }

    fn may_signal(&self, table: &Table, target: &Thread, signal: Option<Signal>) -> bool {
        let (own, theirs) = (self.credentials(), target.credentials().user);
        let session = |process: &Process| table.member(process.id).map(|member| member.session);
        target.process.id == self.process().id
            || [own.user.real, own.user.effective]
                .iter()
                .any(|id| [theirs.real, theirs.saved].contains(id))
            || own.is_capable(CAP_KILL)
            || (signal == Some(Signal::CONTINUE)
                && session(self.process()) == session(&target.process))
    }

    /// Signal zero only asks whether one could be sent.
    fn send(&self, table: &mut Table, id: u32, reach: Reach, info: Info) -> Result<()> {
        let target = table.thread(id)?.clone();
        let signal = info.signal().optional()?;
        if !self.may_signal(table, &target, signal) {
            return Err(Errno::EPERM);
        }
        let thread = matches!(reach, Reach::Thread).then_some(&*target);
        signal.map_or(Ok(()), |_| table.send(&target.process, thread, info))
    }

    fn send_to_thread(&self, process: Option<i32>, id: i32, info: Info) -> Result<()> {
        if id <= 0 || process.is_some_and(|process| process <= 0) {
            return Err(Errno::EINVAL);
        }
        let mut table = table::lock();
        let owner = table.thread(id as u32)?.process.id;
        if process.is_some_and(|process| process as u32 != owner) {
            return Err(Errno::ESRCH);
        }
        self.send(&mut table, id as u32, Reach::Thread, info)
    }

    /// Only to itself may a program pose as the kernel, or as `kill`.
    fn given_info(&self, id: i32, signal: Signal, info: UserPointer<Info>) -> Result<Info> {
        let mut info = info.read()?;
        info.number = signal.0;
        let is_forged = (info.code >= 0 || info.code == SI_TKILL) && id as u32 != self.thread.id();
        if is_forged { Err(Errno::EPERM) } else { Ok(info) }
    }
}

pub fn kill(task: &Task, id: i32, signal: Signal) -> Result<()> {
    let (mut table, own, info) = (table::lock(), task.process().id, task.own_info(signal));
    let targets = match id {
        1.. => return task.send(&mut table, id as u32, Reach::Process, info),
        -1 => table.audience(|member| ![Process::FIRST, own].contains(&member.process().id)),
        _ => {
            let group = if id == 0 { table.member(own)?.group } else { id.unsigned_abs() };
            table.audience(|member| member.group == group)
        }
    };
    let results =
        targets.iter().map(|target| task.send(&mut table, target.id, Reach::Process, info));
    // It succeeds if any gets the signal, and tries them all.
    match results.reduce(Result::or).unwrap_or(Err(Errno::ESRCH)) {
        Err(Errno::EPERM) if id == -1 => Ok(()),
        result => result,
    }
}

pub fn tkill(task: &Task, id: i32, signal: Signal) -> Result<()> {
    task.send_to_thread(None, id, task.own_info(signal).with_code(SI_TKILL))
}

pub fn tgkill(task: &Task, process: i32, id: i32, signal: Signal) -> Result<()> {
    task.send_to_thread(Some(process), id, task.own_info(signal).with_code(SI_TKILL))
}

pub fn rt_sigqueueinfo(
    task: &Task,
    id: i32,
    signal: Signal,
    info: UserPointer<Info>,
) -> Result<()> {
    let info = task.given_info(id, signal, info)?;
    task.send(&mut table::lock(), id as u32, Reach::Process, info)
}

pub fn rt_tgsigqueueinfo(
    task: &Task,
    process: i32,
    id: i32,
    signal: Signal,
    info: UserPointer<Info>,
) -> Result<()> {
    task.send_to_thread(Some(process), id, task.given_info(id, signal, info)?)
}

pub fn pidfd_send_signal(
    task: &Task,
    fd: Fd,
    signal: Signal,
    info: UserPointer<Info>,
    flags: u32,
) -> Result<()> {
    if flags != 0 {
        return Err(Errno::EINVAL);
    }
    let file = task.caller.descriptors.get(fd)?;
    let process = Process::behind(&file).or_else(|_| {
        let id = file.location().process_id()?;
        table::lock().member(id).map(|member| member.process().clone())
    })?;
    let info = match info.read_optional()? {
        None => task.own_info(signal),
        Some(given) if given.signal() != signal => return Err(Errno::EINVAL),
        Some(_) => task.given_info(process.id as i32, signal, info)?,
    };
    let mut table = table::lock();
    table.leader_of(&process)?;
    task.send(&mut table, process.id, Reach::Process, info)
}
