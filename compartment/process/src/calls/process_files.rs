//! Descriptors that stand for a process, whichever comes to have its number. See pidfd_open(2).

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result, WaitQueue};
use bulkhead_vfs::{Caller, Events, Fd, FileOperations, OpenFile, OpenFlags};

use crate::table::{self, Table};
use crate::{Process, Thread};

struct ProcessFile(Arc<Process>);

impl FileOperations for ProcessFile {
    fn poll(&self) -> Events {
        if self.0.has_ended() { Events::READABLE } else { Events::empty() }
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.0.thread_left), None]
    }
}

pub(crate) fn install_pidfd(
    caller: &Caller,
    process: &Arc<Process>,
    flags: OpenFlags,
) -> Result<Fd> {
    let operations = Arc::new(ProcessFile(process.clone()));
    let file = OpenFile::anonymous("anon_inode:[pidfd]", operations, flags | OpenFlags::RDWR);
    caller.install(file, true)
}

impl Process {
    /// The one that a pidfd stands for.
    pub fn behind(file: &OpenFile) -> Result<Arc<Process>> {
        Ok(file.operations_as::<ProcessFile>().ok_or(Errno::EBADF)?.0.clone())
    }
}

impl Table {
    /// Fails once the process has been reaped.
    pub fn leader_of(&self, process: &Arc<Process>) -> Result<&Arc<Thread>> {
        let leader = &self.member(process.id)?.leader;
        if Arc::ptr_eq(&leader.process, process) { Ok(leader) } else { Err(Errno::ESRCH) }
    }
}

pub fn pidfd_open(caller: &Caller, id: i32, flags: OpenFlags) -> Result<Fd> {
    let flags = flags.only(OpenFlags::NONBLOCK)?;
    if id <= 0 {
        return Err(Errno::EINVAL);
    }
    let process = table::lock().thread(id as u32)?.process.clone();
    if process.id == id as u32 {
        install_pidfd(caller, &process, flags)
    } else {
        Err(Errno::EINVAL)
    }
}

pub fn pidfd_getfd(caller: &Caller, pidfd: Fd, fd: Fd, flags: u32) -> Result<Fd> {
    if flags != 0 {
        return Err(Errno::EINVAL);
    }
    let process = Process::behind(&*caller.descriptors.get(pidfd)?)?;
    let leader = table::lock().leader_of(&process)?.clone();
    caller.install(leader.resources_for(caller)?.descriptors.get_any(fd)?, true)
}
