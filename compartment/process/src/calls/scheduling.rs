//! Where threads run, and how they see each other's memory. See sched_setaffinity(2) and
//! membarrier(2).

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result, UserAddress, UserPointer};
use bulkhead_task::thread;

use crate::{Task, table};

/// `MEMBARRIER_CMD_`. The bit above that of an expedited command is the one that registers for it.
const QUERY: u32 = 0;
const GLOBAL: u32 = 1 << 0;
const GLOBAL_EXPEDITED: u32 = 1 << 1;
const PRIVATE_EXPEDITED: u32 = 1 << 3;
const PRIVATE_EXPEDITED_SYNC_CORE: u32 = 1 << 5;
const REGISTRATIONS: u32 =
    (GLOBAL_EXPEDITED | PRIVATE_EXPEDITED | PRIVATE_EXPEDITED_SYNC_CORE) << 1;

pub fn sched_yield(_: &Task) -> Result<()> {
    thread::yield_now();
    Ok(())
}

pub fn getcpu(_: &Task, cpu: UserPointer<u32>, node: UserPointer<u32>) -> Result<()> {
    cpu.write_optional(&thread::current_cpu())?;
    node.write_optional(&0)
}

pub fn sched_getaffinity(task: &Task, id: u32, size: u32, mask: UserPointer<u64>) -> Result<usize> {
    if size == 0 || !size.is_multiple_of(8) {
        return Err(Errno::EINVAL);
    }
    let cpus = table::thread_or_own(id, &task.thread)?.settings().cpus;
    mask.write(&cpus).map(|()| size_of::<u64>())
}

pub fn sched_setaffinity(task: &Task, id: u32, size: u32, mask: UserAddress) -> Result<()> {
    let mut cpus = [0; 8];
    mask.slice(cpus.len().min(size as usize))?.read(&mut cpus)?;
    let thread = table::thread_or_own(id, &task.thread)?;
    task.check_manages(&thread)?;
    thread.bind(u64::from_le_bytes(cpus))
}

/// No program shares memory with another compartment, so one fence serves for every command.
pub fn membarrier(task: &Task, command: u32, flags: u32) -> Result<u32> {
    let registered = &task.process().registered_barriers;
    match command {
        _ if flags != 0 => return Err(Errno::EINVAL),
        QUERY => return Ok(GLOBAL | REGISTRATIONS | REGISTRATIONS >> 1),
        PRIVATE_EXPEDITED | PRIVATE_EXPEDITED_SYNC_CORE
            if registered.load(Relaxed) & command << 1 == 0 =>
        {
            return Err(Errno::EPERM);
        }
        GLOBAL | GLOBAL_EXPEDITED | PRIVATE_EXPEDITED | PRIVATE_EXPEDITED_SYNC_CORE => {
            thread::fence_all()
        }
        _ if command.is_power_of_two() && command & REGISTRATIONS != 0 => {
            registered.fetch_or(command, Relaxed);
        }
        _ => return Err(Errno::EINVAL),
    }
    Ok(0)
}
