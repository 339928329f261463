//! The calls on futexes. See futex(2), futex_waitv(2) and get_robust_list(2).

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::call::WaitFlags;
use bulkhead_base::clock::Timespec;
use bulkhead_base::{Deadline, Errno, Form, Result, UserAddress, UserPointer, argument, names};
use linux_raw_sys::general::*;
use zerocopy::FromBytes;

use super::clocks::ClockId;
use super::sleep::deadline_at_realtime;
use crate::futexes::{ANY, Futex, RobustHead, wait_for_any};
use crate::{Task, table};

const MODIFIERS: u32 = FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME;

#[derive(Clone, Copy)]
pub struct FutexOperation(u32);

argument!(
    FutexOperation,
    Form::Flags {
        mask: !MODIFIERS as u64,
        choice: names![
            FUTEX_WAIT,
            FUTEX_WAKE,
            FUTEX_REQUEUE,
            FUTEX_CMP_REQUEUE,
            FUTEX_WAKE_OP,
            FUTEX_LOCK_PI,
            FUTEX_UNLOCK_PI,
            FUTEX_TRYLOCK_PI,
            FUTEX_WAIT_REQUEUE_PI,
            FUTEX_CMP_REQUEUE_PI,
            FUTEX_LOCK_PI2,
            FUTEX_WAIT_BITSET,
            FUTEX_WAKE_BITSET
        ],
        flags: names![FUTEX_PRIVATE_FLAG, FUTEX_CLOCK_REALTIME],
    },
    |value| FutexOperation(value as u32)
);

/// A `struct futex_waitv`.
#[repr(C)]
#[derive(FromBytes)]
pub struct Wait {
    expected: u64,
    address: UserAddress,
    flags: u32,
    reserved: u32,
}

fn sharing(flags: u32) -> WaitFlags {
    if flags & FUTEX_PRIVATE_FLAG == 0 { WaitFlags::SHARED } else { WaitFlags::empty() }
}

/// Linux wakes one even when asked for none.
fn at_least_one(count: u32) -> u32 {
    (count as i32).max(1) as u32
}

// GAP: a step of the host's clock does not move a deadline that is being waited for.
fn deadline_at(time: UserPointer<Timespec>, is_realtime: bool) -> Result<Deadline> {
    Ok(match time.read_optional()?.map(Timespec::nanoseconds).transpose()? {
        None => Deadline::NEVER,
        Some(time) if is_realtime => deadline_at_realtime(time),
        Some(time) => Deadline(time),
    })
}

/// The operations on two words pass a second count in place of `timeout`.
pub fn futex(
    task: &Task,
    address: UserAddress,
    operation: FutexOperation,
    value: u32,
    timeout: UserPointer<Timespec>,
    other: UserAddress,
    last: u32,
) -> Result<u32> {
    let (command, is_realtime) =
        (operation.0 & !MODIFIERS, operation.0 & FUTEX_CLOCK_REALTIME != 0);
    let flags = sharing(operation.0);
    let (futex, other) = (Futex::new(address, flags), || Futex::new(other, flags));
    let (deadline, second_count) =
        (|| deadline_at(timeout, is_realtime), timeout.address().0 as u32);
    let has_a_clock = matches!(command, FUTEX_WAIT_BITSET | FUTEX_WAIT_REQUEUE_PI | FUTEX_LOCK_PI2);
    let done = match command {
        _ if is_realtime && !has_a_clock => Err(Errno::ENOSYS),
        FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET if last == 0 => Err(Errno::EINVAL),
        FUTEX_WAIT => {
            let resumed = task.thread.sleeper.take_deadline();
            let time = timeout.read_optional()?.map(Timespec::nanoseconds).transpose()?;
            let deadline = resumed.or(time.map(Deadline::after)).unwrap_or(Deadline::NEVER);
            futex?.wait(task, value, deadline, ANY)
        }
        FUTEX_WAIT_BITSET => futex?.wait(task, value, deadline()?, last),
        FUTEX_WAKE => return futex?.wake(at_least_one(value), ANY),
        FUTEX_WAKE_BITSET => return futex?.wake(at_least_one(value), last),
        FUTEX_REQUEUE => return futex?.requeue(other()?, value, second_count, None),
        FUTEX_CMP_REQUEUE => return futex?.requeue(other()?, value, second_count, Some(last)),
        FUTEX_WAKE_OP => {
            let (futex, other) = (futex?, other()?);
            let also = if other.apply(last)? { at_least_one(second_count) } else { 0 };
            return Ok(futex.wake(at_least_one(value), ANY)? + other.wake(also, ANY)?);
        }
        FUTEX_LOCK_PI => futex?.lock(task, deadline_at(timeout, true)?),
        FUTEX_LOCK_PI2 => futex?.lock(task, deadline()?),
        FUTEX_TRYLOCK_PI => futex?.try_lock(task),
        FUTEX_UNLOCK_PI => futex?.unlock(task),
        FUTEX_WAIT_REQUEUE_PI => futex?.wait_to_lock(task, value, deadline()?, other()?),
        FUTEX_CMP_REQUEUE_PI if value != 1 => Err(Errno::EINVAL),
        FUTEX_CMP_REQUEUE_PI => return futex?.requeue_to_lock(other()?, second_count, last),
        _ => Err(Errno::ENOSYS),
    };
    done.map(|()| 0)
}

pub fn futex_waitv(
    task: &Task,
    waits: UserPointer<Wait>,
    count: u32,
    flags: u32,
    timeout: UserPointer<Timespec>,
    clock: ClockId,
) -> Result<usize> {
    let has_bad_clock =
        timeout.optional().is_some() && !matches!(clock.0 as u32, CLOCK_REALTIME | CLOCK_MONOTONIC);
    if flags != 0
        || !(1..=FUTEX_WAITV_MAX).contains(&count)
        || waits.optional().is_none()
        || has_bad_clock
    {
        return Err(Errno::EINVAL);
    }
    let deadline = deadline_at(timeout, clock.0 as u32 == CLOCK_REALTIME)?;
    let mut futexes = Vec::new();
    futexes.try_reserve_exact(count as usize)?;
    for index in 0..count as usize {
        let Wait { expected, address, flags, reserved } = waits.element(index).read()?;
        if flags & !FUTEX_PRIVATE_FLAG != FUTEX_32 || reserved != 0 {
            return Err(Errno::EINVAL);
        }
        futexes.push((Futex::new(address, sharing(flags))?, expected as u32));
    }
    wait_for_any(task, &futexes, deadline)
}

pub fn set_robust_list(task: &Task, head: UserAddress, size: usize) -> Result<()> {
    if size != size_of::<RobustHead>() {
        return Err(Errno::EINVAL);
    }
    task.thread.robust_list.store(head.0, Relaxed);
    Ok(())
}

pub fn get_robust_list(
    task: &Task,
    id: u32,
    head: UserPointer<u64>,
    size: UserPointer<usize>,
) -> Result<()> {
    let thread = table::thread_or_own(id, &task.thread)?;
    let address = thread.robust_list.load(Relaxed);
    thread.check_access_by(&task.caller)?;
    size.write(&size_of::<RobustHead>())?;
    head.write(&address)
}
